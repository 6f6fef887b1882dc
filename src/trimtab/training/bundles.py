"""The user's files that an environment needs, packed for a machine that shares no disk."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from gymnasium.envs.registration import EnvSpec

from trimtab.envs import mirror
from trimtab.envs.mirror import local_path
from trimtab.envs.source import EnvSource
from trimtab.errors import InputError

MAX_BYTES = 500_000_000
_watchers: list[set[str]] = []


@cache
def _start_watching() -> None:
    def hook(event: str, args: tuple[Any, ...]) -> None:
        if _watchers and event == "open" and isinstance(args[0], str | Path):
            reads = args[2] & (os.O_WRONLY | os.O_RDWR) == 0
            _watchers[-1].update([os.path.abspath(args[0])] if reads else [])

    sys.addaudithook(hook)


@contextmanager
def files_read(wanted: bool) -> Iterator[set[str]]:
    """Notes each file that Python code opens for reading meanwhile."""
    if wanted:  # an audit hook stays for the life of the process
        _start_watching()
    _watchers.append(set())
    try:
        yield _watchers[-1]
    finally:
        _watchers.pop()


@dataclass(frozen=True)
class Bundle:
    """Files by their absolute path, with the working folder and search path that go with them."""

    files: dict[str, bytes]
    cwd: str
    search_path: list[str]

    @staticmethod
    def of(sources: Iterable[EnvSource], read: Iterable[str], extra: Iterable[Any]) -> "Bundle":
        """Only what the environment's code was seen to import or read, and the `extra` paths."""
        homes = {home for source in sources if (home := _home(source))}
        modules = {getattr(module, "__file__", None) or "" for module in list(sys.modules.values())}
        script = getattr(sys.modules["__main__"], "__file__", None)
        paths = {Path(file) for file in modules - {script} if _is_users(Path(file), homes)}
        paths |= {Path(file) for file in read if _is_users(Path(file), homes | {Path.cwd()})}
        for given in map(Path, extra):
            if not given.exists():
                raise InputError(f"{given} cannot be sent to the cluster: it does not exist.")
            paths |= {
                Path(os.path.abspath(file)) for file in (given, *_visible(given)) if file.is_file()
            }
        if (size := sum(path.stat().st_size for path in paths)) > MAX_BYTES:
            raise InputError(
                f"The environment's files take {size / 1e6:,.0f} MB, and at most"
                f" {MAX_BYTES / 1e6:,.0f} MB are sent to a cluster. Keep large data on the nodes."
            )
        files = {str(path): path.read_bytes() for path in sorted(paths)}
        return Bundle(files, str(Path.cwd()), sorted(map(str, homes)))

    def install(self) -> None:
        """Make this process see the files as the sender did."""
        mirror.begin()
        for name, data in self.files.items():
            local_path(name).parent.mkdir(parents=True, exist_ok=True)
            local_path(name).write_bytes(data)
        local_path(self.cwd).mkdir(parents=True, exist_ok=True)
        os.chdir(local_path(self.cwd))
        sys.path[:0] = [str(local_path(folder)) for folder in self.search_path]


def _visible(folder: Path) -> list[Path]:
    found = folder.rglob("*")
    return [f for f in found if not any(part[0] == "." for part in f.relative_to(folder).parts)]


def _home(source: EnvSource) -> Path | None:
    """The folder from which the environment's own modules are imported."""
    creator = source.target.entry_point if isinstance(source.target, EnvSpec) else source.target
    creator = getattr(creator, "func", creator)
    name = (
        creator.partition(":")[0]
        if isinstance(creator, str)
        else getattr(creator, "__module__", "")
    )
    file = getattr(sys.modules.get(name), "__file__", None)
    if source.from_file and source.name:
        file = source.name.rpartition(":")[0]
    if source.is_shipped:
        return None
    home = Path(file).absolute().parent if file else Path.cwd()
    while (home / "__init__.py").is_file() and home != home.parent:
        home = home.parent
    return home


def _is_users(path: Path, homes: set[Path]) -> bool:
    ours = (Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[1])
    if not path.is_absolute() or "site-packages" in path.parts or "__pycache__" in path.parts:
        return False
    inside = [path.relative_to(home) for home in homes if path.is_relative_to(home)]
    # Hidden files are credentials and caches far more often than an environment's data.
    visible = any(not any(part.startswith(".") for part in within.parts) for within in inside)
    return visible and not any(map(path.is_relative_to, ours)) and path.is_file()
