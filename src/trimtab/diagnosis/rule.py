"""What a rule is given, what it answers, and how it arrives at a fix."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from trimtab.diagnosis.history import History, Lacking
from trimtab.diagnosis.outcome import Outcome
from trimtab.settings.schema import ALGORITHMS


@dataclass
class Suspicion:
    """Behaviour that is off. It becomes a finding only if the run has come to harm."""

    seen: str
    evidence: dict[str, Any]
    advice: str
    settings: dict[str, Any] = field(default_factory=dict)
    metric: str = "episode_return"
    step: int | None = None
    # Far beyond any healthy run. A weak one counts only where the harm is large.
    is_strong: bool = True


@dataclass
class Patient:
    history: History

    @cached_property
    def outcome(self) -> Outcome:
        return Outcome(self.history)

    @cached_property
    def step_reward(self) -> float:
        """The size of one reward, as the algorithm sees it."""
        history = self.history
        if "reward_size" in history:
            return float(history["reward_size"].values[-1])
        per_episode = np.abs(history["episode_return"].values).mean()
        return float(per_episode / history["episode_length"].mean()) or 1.0

    @property
    def horizon(self) -> float:
        return 1 / max(1 - self.number("gamma"), 1e-9)

    def value(self, name: str, otherwise: Any = None) -> Any:
        """A setting's number, if it is known and is one."""
        value = self.history.settings.get(name)
        return value if type(value) in (int, float) else otherwise

    def number(self, name: str) -> float:
        if (value := self.value(name)) is None:
            raise Lacking(name)
        return float(value)

    def usual(self, name: str) -> Any:
        known = ALGORITHMS.get(self.history.algo or "", ALGORITHMS["ppo"]).model_fields.get(name)
        if name == "learning_rate" and not self.history.is_own:
            return 3e-4  # without trimtab's scaling and schedule, its own is too bold
        return known and known.default

    def lowered(self, *names: str, far: float = 2.5) -> dict[str, Any]:
        """Those of these settings that lie far above their defaults, put back."""
        return self._put_back(names, lambda value, usual: value > far * usual)

    def raised(self, *names: str, far: float = 2.5) -> dict[str, Any]:
        return self._put_back(names, lambda value, usual: far * value < usual)

    def _put_back(
        self, names: tuple[str, ...], is_far: Callable[[float, float], bool]
    ) -> dict[str, Any]:
        pairs = {name: (self.value(name), self.usual(name)) for name in names}
        return {
            name: usual
            for name, (value, usual) in pairs.items()
            if value is not None and type(usual) in (int, float) and is_far(value, usual)
        }

    def times(self, factor: float, *names: str) -> dict[str, Any]:
        return {name: float(f"{factor * x:.2g}") for name in names if (x := self.value(name))}


Examine = Callable[[Patient], Suspicion | None]


class Rule(NamedTuple):
    code: str
    examine: Examine
    algorithms: tuple[str, ...] | None = None  # None for all
    explains: tuple[str, ...] = ()  # what it is known to bring about
