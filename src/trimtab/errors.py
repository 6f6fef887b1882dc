"""The ways a command can fail, each with its exit status."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class TrimtabError(Exception):
    """A failure whose message names the cause and the way out."""

    exit_status = 1

    def __init__(self, message: str, user_traceback: str = "") -> None:
        super().__init__(message)
        self.user_traceback = user_traceback


class InputError(TrimtabError, ValueError):
    """Bad input, refused before any work."""

    exit_status = 2


class RunError(TrimtabError, RuntimeError):
    """The work began and could not be finished."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped a run, which can be resumed."""

    exit_status = 130


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest known word, or nothing."""
    spelled = {name.lower(): name for name in known}
    nearest = get_close_matches(word.lower(), spelled, n=1)
    return f" Did you mean {spelled[nearest[0]]}?" if nearest else ""


def install_hint(extra: str) -> str:
    from trimtab.installing import command_for

    return f"Install it with: {command_for(extra)}"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        message = f"This needs the '{extra}' extra, trimtab[{extra}] ({error})."
        raise InputError(f"{message} {install_hint(extra)}") from None
