"""Train reinforcement-learning agents on any Gymnasium environment, in seconds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from trimtab.tasks.registration import register_tasks as _register_tasks

if TYPE_CHECKING:
    from trimtab.commands.auditing import audit
    from trimtab.commands.checking import check, explain
    from trimtab.commands.comparing import compare
    from trimtab.commands.diagnosing import doctor
    from trimtab.commands.evaluation import Score, evaluate, play
    from trimtab.commands.exporting import export
    from trimtab.commands.imitating import imitate
    from trimtab.commands.recording import record
    from trimtab.commands.reporting import report, watch
    from trimtab.commands.results import Run
    from trimtab.commands.robustness import robustness
    from trimtab.commands.seeds import Seeds
    from trimtab.commands.training import resume, train
    from trimtab.commands.tuning import tune
    from trimtab.envs.compiled.protocol import CompiledEnv
    from trimtab.envs.source import make_env
    from trimtab.errors import InputError, Interrupted, RunError
    from trimtab.runs.manifest import Evaluation
    from trimtab.runs.policy import Policy, load
    from trimtab.trainers.recorder import Recorder
    from trimtab.trainers.sb3 import SB3Callback as SB3Callback

__version__ = "0.1.0"
__all__ = [
    "CompiledEnv",
    "Evaluation",
    "InputError",
    "Interrupted",
    "Policy",
    "Recorder",
    "Run",
    "RunError",
    "Score",
    "Seeds",
    "audit",
    "check",
    "compare",
    "doctor",
    "evaluate",
    "explain",
    "export",
    "imitate",
    "load",
    "make_env",
    "play",
    "record",
    "report",
    "resume",
    "robustness",
    "train",
    "tune",
    "watch",
]

# Names are imported on first use, so that `trimtab --help` and workers start quickly.
_HOMES = {
    "commands.evaluation": ("Score", "evaluate", "play"),
    "commands.results": ("Run",),
    "commands.seeds": ("Seeds",),
    "commands.checking": ("check", "explain"),
    "commands.diagnosing": ("doctor",),
    "commands.reporting": ("report", "watch"),
    "commands.auditing": ("audit",),
    "commands.robustness": ("robustness",),
    "commands.recording": ("record",),
    "commands.imitating": ("imitate",),
    "commands.exporting": ("export",),
    "trainers.recorder": ("Recorder",),
    "trainers.sb3": ("SB3Callback",),
    "commands.comparing": ("compare",),
    "commands.tuning": ("tune",),
    "commands.training": ("resume", "train"),
    "envs.compiled.protocol": ("CompiledEnv",),
    "envs.source": ("make_env",),
    "errors": ("InputError", "Interrupted", "RunError"),
    "runs.manifest": ("Evaluation",),
    "runs.policy": ("Policy", "load"),
}

_register_tasks()


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"trimtab.{module}"), name)
    raise AttributeError(f"module 'trimtab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
