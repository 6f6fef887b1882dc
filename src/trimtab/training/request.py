"""What the user asked to have trained, checked but not yet tried."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trimtab.envs.controllers import Controller
from trimtab.envs.importing import Function
from trimtab.envs.source import EnvSource
from trimtab.envs.steering import Objective
from trimtab.runs import trust

if TYPE_CHECKING:
    from trimtab.demos.loading import DemoSource


@dataclass(frozen=True)
class Request:
    env: EnvSource
    algo: str
    steps: int | None
    seed: int
    given: dict[str, Any]
    eval_env: EnvSource | None = None
    network: Callable[..., Any] | None = None
    workers: int | None = None
    searched: tuple[str, ...] = ()  # settings that `auto` must allow for, though not yet given
    objective: Objective | None = None
    features: list[str] | None = None
    potential: Function | None = None
    baselines: tuple[Controller, ...] | None = ()  # None stands for those that a task brings
    init: Path | None = None
    demos: "DemoSource | None" = None

    @property
    def named(self) -> dict[str, Any]:
        """The options that are plain data and were given, as `train` takes them."""
        options: dict[str, Any] = {"objective": self.objective and str(self.objective)}
        options |= {"features": self.features, "init": self.init and str(self.init)}
        if demos := self.demos:
            place = Path(demos.label)  # or the id of a Minari data set
            options["demos"] = str(place.absolute()) if place.exists() else demos.label
            options["columns"] = {role: list(names) for role, names in demos.columns.items()}
            options["clip_actions"] = demos.clip_actions
        return {name: value for name, value in options.items() if value}

    @property
    def objects(self) -> trust.Objects:
        env = self.env.limited(self.given.get("max_episode_steps", "auto"))
        return trust.Objects(env, self.eval_env, self.network, self.potential, self.baselines)
