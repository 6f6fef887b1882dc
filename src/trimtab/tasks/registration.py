"""Registers the tasks as soon as Gymnasium is there, without being the one to import it.

Gymnasium brings NumPy, which `trimtab --help` should not wait for.
"""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each id's entry point and time limit. The scheduler ends its own episodes.
TASKS = {
    "trimtab/Maze-v0": ("trimtab.tasks.maze:Maze", 1000),
    "trimtab/RobotNav-v0": ("trimtab.tasks.robot:RobotNav", 300),
    "trimtab/Scheduler-v0": ("trimtab.tasks.scheduler:Scheduler", None),
}


def register_tasks() -> None:
    if "gymnasium" in sys.modules:
        _register(sys.modules["gymnasium"])
    else:
        sys.meta_path.insert(0, _AfterImport())


def _register(gymnasium: ModuleType) -> None:
    for name, (entry_point, limit) in TASKS.items():
        if name not in gymnasium.registry:
            gymnasium.register(name, entry_point, max_episode_steps=limit)


class _AfterImport:
    """Lets the usual finders find Gymnasium, and has their loader register the tasks after it."""

    def find_spec(self, name: str, *where: Any) -> ModuleSpec | None:
        if name != "gymnasium":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, *where) for finder in later)), None)
        if spec is not None:
            spec.loader = _Registering(spec.loader)  # type: ignore[assignment]
        return spec


class _Registering:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _register(module)
