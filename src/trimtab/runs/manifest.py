"""What run.json holds."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from trimtab.runs.files import FORMAT


class Data(BaseModel):
    model_config = ConfigDict(defer_build=True)


@cache
def _student(freedom: int) -> float:
    """Student's 97.5 % quantile, by Newton's method. Importing SciPy's takes a fifth of `eval`."""
    logs = math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2)
    peak, t = math.exp(logs) / math.sqrt(freedom * math.pi), 1.96
    for _ in range(9):
        density = peak * (1 + np.linspace(0, t, 4001) ** 2 / freedom) ** (-(freedom + 1) / 2)
        t += float((0.475 - np.trapezoid(density, dx=t / 4000)) / density[-1])
    return t


class Interval(Data):
    """A mean over episodes, and its 95 % interval."""

    mean: float
    std: float
    low: float
    high: float
    episodes: int

    @staticmethod
    def of(values: Sequence[float]) -> "Interval":
        n, mean = len(values), float(np.mean(values))
        std = float(np.std(values, ddof=1)) if n > 1 else 0.0
        margin = _student(n - 1) * std / n**0.5 if n > 1 else 0.0
        return Interval(mean=mean, std=std, low=mean - margin, high=mean + margin, episodes=n)


class ObjectiveScore(Interval):
    """The objective, over the episodes whose last `info` held it."""

    key: str
    lower_is_better: bool


class Baseline(Data):
    """A controller on the policy's episodes. A difference is the policy's less the controller's."""

    name: str
    evaluation: "Evaluation"
    difference: Interval
    objective_difference: Interval | None = None


class Evaluation(Interval):
    """Returns in the environment's own units. `low` to `high` is the mean's 95 % interval."""

    mean_length: float
    cut_short: int = 0  # episodes that trimtab's own time limit ended
    info: dict[str, float] = {}  # the mean of each numeric entry at an episode's end
    objective: ObjectiveScore | None = None
    baselines: list[Baseline] = []

    @staticmethod
    def of(  # type: ignore[override]
        returns: Sequence[float],
        lengths: Sequence[float],
        infos: Sequence[dict[str, float]] = (),
        cut_short: int = 0,
    ) -> "Evaluation":
        entries = defaultdict(list)
        for info in infos:
            for key, value in info.items():
                entries[key].append(value)
        means = {key: float(np.mean(values)) for key, values in entries.items()}
        return Evaluation(
            **dict(Interval.of(returns)),
            mean_length=float(np.mean(lengths)),
            cut_short=cut_short,
            info={key: value for key, value in means.items() if np.isfinite(value)},
        )

    @staticmethod
    def over_runs(each: Sequence["Evaluation"]) -> "Evaluation":
        """The mean of several runs' evaluations, with every interval taken over the runs."""

        def pooled(parts: Sequence[Interval]) -> Interval:
            total = {"episodes": sum(part.episodes for part in parts)}
            return Interval.of([part.mean for part in parts]).model_copy(update=total)

        whole = Evaluation.of(
            [e.mean for e in each], [e.mean_length for e in each], [e.info for e in each]
        )
        whole.episodes = pooled(each).episodes
        if objectives := [e.objective for e in each if e.objective]:
            whole.objective = objectives[0].model_copy(update=dict(pooled(objectives)))
        for same in zip(*(e.baselines for e in each), strict=False):
            if len({baseline.name for baseline in same}) > 1:  # one run had to leave one out
                break
            gains = [b.objective_difference for b in same if b.objective_difference]
            whole.baselines.append(
                Baseline(
                    name=same[0].name,
                    evaluation=Evaluation.over_runs([baseline.evaluation for baseline in same]),
                    difference=pooled([baseline.difference for baseline in same]),
                    objective_difference=pooled(gains) if gains else None,
                )
            )
        return whole


class Named(Data):
    """A function that a run was given."""

    label: str
    name: str | None  # None where only the Python session that trained it has it


class EnvRecord(Data):
    label: str
    name: str | None  # None where only the Python session that trained it could build it
    args: str  # a Python literal, which unlike JSON keeps tuples
    unsaved_args: list[str]  # the names of those that are no literals
    limit: int
    global_random: tuple[str, ...]
    single: bool
    vector: bool
    masks: Literal["read", "ignored", "none seen"]
    seed: int
    ranges: dict[str, tuple[int | float, int | float]] = {}  # drawn for each episode
    potential: Named | None = None
    baselines: list[Named] | None = None  # None stands for those that a task brings


class Outcome(Data):
    steps: int
    updates: int
    seconds: float
    evaluation: Evaluation | None  # of the best policy
    last_evaluation: Evaluation | None
    best_step: int
    probe_steps: int
    evaluation_steps: int  # on the real environment
    compiled_evaluation_steps: int


class Manifest(Data):
    format: int = FORMAT
    id: str
    status: Literal["training", "finished", "stopped"] = "training"
    env: EnvRecord
    eval_env: EnvRecord | None
    algo: str
    seed: int
    steps: int  # the budget
    settings: dict[str, Any]
    preset: dict[str, Any]  # the settings that came from one
    compiled: bool
    can_draw: bool
    notes: list[str]  # what was decided for the user, and why
    policy: dict[str, Any]  # spaces, network and action head
    random_play: Evaluation | None
    probe_steps: int
    step_seconds: tuple[float, float]  # one probed step, by the clock and on the processor
    versions: dict[str, str]
    outcome: Outcome | None = None
    objective: str | None = None  # a key of `info`, or min:KEY
    features: list[str] | None = None  # as the user wrote them
    init: str | None = None  # the run whose policy it began with
    demos: str | None = None  # the demonstrations that it began with
    columns: dict[str, list[str]] | None = None  # how those were read
    clip_actions: bool | None = None
    device: Literal["cpu", "gpu"] = "cpu"  # where the learner computed
