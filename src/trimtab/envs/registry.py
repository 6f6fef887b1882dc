"""Looks an id up in Gymnasium's registry, and finds the installed package that registers it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from trimtab.envs import building, importing
from trimtab.errors import InputError, did_you_mean, import_extra

VERSION = re.compile(r"-v\d+$")
_NEEDS_GYMNASIUM = re.compile(r"gymnasium(?![\w.-])(?!.*\bextra\b)", re.IGNORECASE)


def spec_of(env_id: str) -> EnvSpec:
    """An id without a version stands for the newest."""
    newest = _newest(env_id)
    spec = gym.registry.get(env_id) or (None if VERSION.search(env_id) else newest)
    # Gymnasium keeps some retired ids as stubs, whose entry point only raises.
    if spec and getattr(spec.entry_point, "__module__", "") != "gymnasium.envs":
        return spec
    if newest and newest is not spec:
        asked = int(env_id.rpartition("-v")[2])
        state = "is retired" if asked < (newest.version or 0) else "does not exist"
        raise InputError(f"{env_id} {state}. Use {newest.id}.")
    if spec:
        building.built(env_id, spec, {})  # a stub says what it needs
        return spec
    raise InputError(
        f"No environment is registered as {env_id!r}.{did_you_mean(env_id, gym.registry)}"
        " For your own, write file.py:Name; for an id that a module registers, module:Id."
    )


def _newest(env_id: str) -> EnvSpec | None:
    is_atari = env_id.startswith("ALE/") or "NoFrameskip" in env_id
    if env_id not in gym.registry and (is_atari or find_spec("ale_py")):
        import_extra("ale_py", "atari")
    stem = VERSION.sub("", env_id)
    versions = [spec for spec in gym.registry.values() if VERSION.sub("", spec.id) == stem]
    return max(versions, key=lambda spec: spec.version or 0, default=None)


def import_owner(env_id: str) -> str | None:
    """For an unknown id: import the installed package that registers it, and give its name."""
    if _newest(env_id):
        return None
    failures = []
    for package in _candidates(env_id):
        try:
            importing.load(package)
        except InputError as error:  # a broken package must not hide a sound one
            failures.append(error)
        if _newest(env_id):
            return package
    if failures:
        problem = f"No environment is registered as {env_id!r}. {failures[0]}"
        raise InputError(problem, failures[0].user_traceback)
    return None


def _candidates(env_id: str) -> Iterator[str]:
    """Packages built on Gymnasium that register ids, and spell this one's first word in quotes.

    Their text is read first, since importing every such package would take many seconds.
    """
    word = re.split(r"[-/]", env_id)[0]
    spelled = re.compile(rf"""["']{re.escape(word)}["'/-]""".encode(), re.IGNORECASE)
    for package in sorted(_built_on_gymnasium()):
        texts = (file.read_bytes() for file in _sources(package))
        if any(b"register" in text and spelled.search(text) for text in texts):
            yield package


def _built_on_gymnasium() -> set[str]:
    packages: set[str] = set()
    for each in metadata.distributions():
        if any(map(_NEEDS_GYMNASIUM.match, each.requires or ())):
            # An editable install lists none of its files, and seldom differs from its name.
            packages |= {file.parts[0].removesuffix(".py") for file in each.files or ()}
            packages |= {*(each.read_text("top_level.txt") or "").split()}
            packages.add(each.name.lower().replace("-", "_"))
    return {name for name in packages if name.isidentifier()} - {"trimtab", "test", "tests"}


def _sources(package: str) -> list[Path]:
    with suppress(ImportError, ValueError):
        if (found := find_spec(package)) and (found.origin or "").endswith(".py"):
            file = Path(str(found.origin))
            return list(file.parent.rglob("*.py")) if file.stem == "__init__" else [file]
    return []
