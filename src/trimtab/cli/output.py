"""Keeps standard output for the result, and turns failures into messages and exit statuses."""

import json
import os
import re
import shutil
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from trimtab.errors import Interrupted, TrimtabError


def run(command: Callable[[], Any], as_json: bool, live: bool = False) -> Any:
    """Call a command. With a `live` display, what the environment prints goes to a file."""
    from trimtab.views.summary import plain

    def complain(kind: str, message: object) -> None:
        print(f"{kind}: {plain(message)}", file=sys.stderr)

    def warn(message: object, *_: Any, **__: Any) -> None:
        # Gymnasium colours its warnings, and labels them itself.
        complain("warning", re.sub(r"(?s)^\x1b\[\d+m(?:WARN: )?(.*)\x1b\[0m$", r"\1", str(message)))

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.showwarning = warn
    result = None
    with tempfile.TemporaryFile() as printed:
        try:
            with _diverted(printed.fileno() if live and sys.stderr.isatty() else 2):
                result = command()
        except TrimtabError as error:
            _show_printed(printed, None)
            print(plain(error.user_traceback), end="", file=sys.stderr)
            complain("error", error)
            raise SystemExit(error.exit_status) from None
        except KeyboardInterrupt as interrupt:
            print(plain(interrupt) or "Interrupted.", file=sys.stderr)
            raise SystemExit(Interrupted.exit_status) from None
        _show_printed(printed, getattr(result, "path", None))
    if as_json:
        print(json.dumps(result.as_json(), indent=2))
        # An environment may still print as the interpreter shuts down.
        sys.stdout.flush()
        os.dup2(2, 1)
    return result


@contextmanager
def _diverted(descriptor: int) -> Iterator[None]:
    """Divert the descriptor itself, so that C code and child processes follow."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(descriptor, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        _flush_c_output()
        os.dup2(original, 1)
        os.close(original)


def _flush_c_output() -> None:
    import ctypes

    ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)


def _show_printed(printed: IO[bytes], run: Path | None) -> None:
    from trimtab.runs import folder
    from trimtab.views.summary import plain

    size = printed.seek(0, os.SEEK_END)
    if size and run:
        printed.seek(0)
        with suppress(OSError), (run / folder.OUTPUT).open("ab") as log:
            shutil.copyfileobj(printed, log)
            print(f"What the environment printed is in {plain(log.name)}.", file=sys.stderr)
    elif size:
        printed.seek(max(0, size - 2000))
        last = printed.read().decode(errors="replace").splitlines()[-10:]
        print("The environment last printed:", *map(plain, last), sep="\n  ", file=sys.stderr)
