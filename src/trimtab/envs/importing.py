"""Imports the user's own files and modules."""

import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from trimtab.envs.faults import summary, user_traceback
from trimtab.errors import InputError, did_you_mean


def load(place: str) -> ModuleType:
    """Import `path/to/file.py` or `package.module`."""
    try:
        if place.endswith(".py"):
            return _load_file(Path(place))
        with _searching(Path.cwd()):
            return importlib.import_module(place)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        message = f"Importing {place} raised {summary(error)}."
        raise InputError(message, user_traceback(error)) from error


def _load_file(path: Path) -> ModuleType:
    if not path.is_file():
        nearest = did_you_mean(path.name, (file.name for file in path.parent.glob("*.py")))
        raise InputError(f"The file {path} does not exist.{nearest}")
    root = path.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    package = ".".join(path.parent.relative_to(root).parts)
    # A name from the path and the text: it hides no other module, and an edit loads afresh.
    code = path.read_bytes()
    digest = hashlib.sha256(bytes(path) + code).hexdigest()[:12]
    name = f"{package}._env_{digest}".lstrip(".")
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            with _searching(root), _searching(path.parent):
                exec(compile(code, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


@contextmanager
def _searching(folder: Path) -> Iterator[None]:
    """Look in a folder first during an import, and last afterwards for late imports."""
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        if str(folder) not in sys.path:
            sys.path.append(str(folder))


def name_of(creator: Any) -> str | None:
    """`file.py:Name` or `package.module:Name` for a class or function, if importing finds it."""
    module = sys.modules.get(getattr(creator, "__module__", ""))
    name, file = getattr(creator, "__qualname__", ""), getattr(module, "__file__", None)
    # Importing a script would run it, and with it perhaps the training itself.
    if not module or not file or module.__name__ == "__main__":
        return None
    if getattr(module, name, None) is not creator:
        return None
    installed = "site-packages" in Path(file).parts or not file.endswith(".py")
    return f"{module.__name__ if installed else Path(file).resolve()}:{name}"


@dataclass(frozen=True, eq=False)  # it may read what changes, so no two runs share its programs
class Function:
    label: str
    name: str | None  # how a later session finds it again, if it can
    target: Any


def function(given: Any, role: str, or_method: str = "__call__") -> Function:
    """From `file.py:function`, `package.module:function`, or the callable itself."""
    if isinstance(given, Function):
        return given
    if callable(given) or hasattr(given, or_method):
        label = getattr(given, "__name__", type(given).__name__).strip("<>")
        return Function(label, name_of(given), given)
    place, name = split(str(given) if isinstance(given, str | Path) else "")
    if not place:
        raise InputError(
            f"{role} is file.py:function, package.module:function, or in Python a callable, not"
            f" {given!r:.80}."
        )
    place = resolved(place)
    module = load(place)
    target = getattr(module, name, None)
    if not (callable(target) or hasattr(target, or_method)):
        own = defined_in(module)
        problem = f"has no function named {name!r}" if name else "needs a name, as file.py:function"
        raise InputError(
            f"{place} {problem}.{did_you_mean(name, own)} It defines: {', '.join(own) or 'none'}."
        )
    return Function(name, f"{place}:{name}", target)


def split(text: str) -> tuple[str, str]:
    """The file or module that the text names, if any, and the name within it."""
    text = text.strip()
    place, _, name = (text, "", "") if text.endswith(".py") else text.rpartition(":")
    return place, name


def resolved(place: str) -> str:
    return str(Path(place).expanduser().resolve()) if place.endswith(".py") else place


def defined_in(module: ModuleType) -> list[str]:
    """The names of a module's own classes and functions."""
    return [
        key
        for key, value in vars(module).items()
        if callable(value) and getattr(value, "__module__", "").startswith(module.__name__)
    ]
