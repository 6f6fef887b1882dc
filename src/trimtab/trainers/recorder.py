"""Records a hand-written training loop, so that `doctor`, `report` and `watch` can read it."""

import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from math import isfinite
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from trimtab.arrays import Array
from trimtab.diagnosis import doctor, samples, trainers
from trimtab.envs import habits
from trimtab.errors import InputError
from trimtab.runs import files, folder
from trimtab.runs.findings import Diagnosis
from trimtab.runs.record import Record
from trimtab.settings import resolve, spelling
from trimtab.training import tally
from trimtab.views import findings

N_SAMPLES = 128
LEAST_ROW = 500  # steps
LISTED_EPISODES = 20_000  # then every second one for as many again, then every third


def as_array(value: Any) -> Array:
    """Numbers, arrays and PyTorch's tensors alike. It is a copy, as loops reuse their buffers."""
    if isinstance(value, list | tuple):
        return np.array(list(map(as_array, value)))
    return np.array(value.detach().cpu().double() if hasattr(value, "detach") else value, float)


class Recorder:
    """Call `step` after each step of the environment, and `update` after each update.

    Args:
        out: A new folder. The default is one under runs/.
        env: The environment or vector environment. Only its spaces, name and limit are read.
        algo: The one of trimtab's algorithms that the loop is nearest to.
        steps: The budget, if it is known.
        quiet: Print no findings at the end.
        settings: What the loop uses, under trimtab's names, such as `gamma=0.99`.
    """

    trainer = trainers.OWN_LOOP
    _first_step = 0  # a recording that goes on is added to

    def __init__(
        self,
        out: str | PathLike[str] | None = None,
        env: Any = None,
        algo: str | None = None,
        *,
        steps: int | None = None,
        quiet: bool = False,
        **settings: Any,
    ) -> None:
        about = self._described(env, algo, steps, settings)
        place = None if out is None else Path(out).expanduser()
        lengths = {}
        if place and (place / trainers.RECORDING).exists():
            if not self._first_step:
                raise InputError(f"{place} already holds a recording. Choose another folder.")
            tables = filter(Path.is_file, place.rglob("*"))
            lengths = {file.relative_to(place).as_posix(): file.stat().st_size for file in tables}
        elif place:
            folder.check_free(place)
        self.path = folder.create(place, f"{about.label}-recorded")
        with ExitStack() as stack:
            stack.enter_context(folder.locked(self.path))
            self._record = stack.enter_context(closing(Record(self.path, lengths)))
            files.write_json(self.path / trainers.RECORDING, about.model_dump(mode="json"))
            self._resources = stack.pop_all()
        self._quiet, self._began, self._sums = quiet, time.perf_counter(), tally.Tally()
        self._next_step_resets = "NEXT_STEP" in str(_metadata(env).get("autoreset_mode"))
        self._steps, self._updates, self._episodes = self._first_step, 0, 0
        self._running: Array = None  # each environment's return and length so far
        self._resetting: Array = False
        self._ended: list[tuple[int, float, int, bool]] = []
        self._seen: list[tuple[Array, Array]] = []  # observations and actions for the next sample
        self._advantages: Array = None
        self._closed = False

    def _described(
        self, env: Any, algo: str | None, steps: int | None, settings: dict[str, Any]
    ) -> trainers.Recording:
        name = None if algo is None else resolve.check_algo(algo)
        acted = getattr(env, "single_action_space", getattr(env, "action_space", None))
        sizes = getattr(acted, "nvec", [acted.n] if isinstance(acted, spaces.Discrete) else [])
        width = int(np.prod(acted.shape)) if isinstance(acted, spaces.Box) else 0
        plain = {key: spelling.plain(value) for key, value in settings.items()}
        kinds = bool, int, float, str, list, tuple, type(None)
        inner = type(getattr(env, "unwrapped", env)).__name__ if env is not None else "loop"
        return trainers.Recording(
            trainer=self.trainer,
            label=str(getattr(getattr(env, "spec", None), "id", inner)),
            algo=None if name == "auto" else name,
            settings={k: v if isinstance(v, kinds) else repr(v) for k, v in plain.items()},
            n_continuous=width if width or len(sizes) else None,
            choices=tuple(np.ravel(sizes).tolist()),
            longest_episode=habits.declared_limit(env),
            budget=None if steps is None else int(steps),
        )

    def step(
        self, observation: Any, action: Any, reward: Any, terminated: Any, truncated: Any = False
    ) -> None:
        """One step of one environment, or of a batch. `observation` is what the network saw."""
        rewards = as_array(reward).reshape(-1)
        if self._running is None:
            self._running = np.zeros((2, len(rewards)))
        if len(rewards) != self._running.shape[1]:
            raise InputError(
                f"step() got {len(rewards)} rewards, and before that {self._running.shape[1]}:"
                " it takes one for each environment."
            )
        self._running[0] += rewards
        self._running[1] += 1 - self._resetting
        self._steps += len(rewards)
        terminated = as_array(terminated).reshape(-1)
        ended = terminated + as_array(truncated).reshape(-1) > 0
        self._resetting = ended if self._next_step_resets else False
        for place in ended.nonzero()[0]:
            if episode := self._episode(place):
                self._end(*episode, bool(terminated[place]))
            self._running[:, place] = 0
        if self._steps >= self._sums.samples_due and len(self._seen) * len(rewards) < N_SAMPLES:
            self._seen.append((_rows(observation, len(rewards)), _rows(action, len(rewards))))
        if self._steps >= max(self._sums.row_due, LEAST_ROW):
            self._flush()

    def _episode(self, place: int) -> tuple[float, float] | None:
        """The return and length of the episode that has just ended, if it is one to count."""
        total, length = self._running[:, place].tolist()
        return total, length

    def _end(self, total: float, length: float, terminated: bool) -> None:
        if not isfinite(total):
            return self._sums.add("non_finite_reward", 1)
        self._episodes += 1
        self._sums.add("episode_return", total)
        self._sums.add("episode_length", length)
        self._sums.add("episode_terminated", terminated)
        if self._episodes % (1 + self._episodes // LISTED_EPISODES) == 0:
            self._ended.append((self._steps, total, int(length), terminated))

    def update(
        self, *, advantages: Any = None, values: Any = None, returns: Any = None, **metrics: Any
    ) -> None:
        """Metrics under trimtab's names, such as `approx_kl`, `entropy` or `value_loss`.

        `advantages` are those before normalising. `values` are the critic's guesses at `returns`.
        """
        for name in metrics.keys() & {"step", "updates", "episodes", "seconds"}:
            raise InputError(f"The recorder counts `{name}` itself. Give that metric another name.")
        self._updates += 1
        if advantages is not None:
            drawn = as_array(advantages).ravel()
            self._advantages = drawn[tally.evenly(len(drawn), N_SAMPLES)]
            metrics["advantage_std"] = drawn.std()
        if values is not None:
            metrics["value_mean"] = guesses = as_array(values).ravel()
            if returns is not None and (truth := as_array(returns).ravel()).var() > 0:
                metrics["explained_variance"] = 1 - (truth - guesses).var() / truth.var()
        for name, value in metrics.items():
            if value is None:
                continue
            number = float(value if isinstance(value, int | float) else as_array(value).mean())
            self._sums.add(name, number)
            if "loss" in name and not isfinite(number):
                self._sums.add("non_finite_loss", 1)

    def _flush(self) -> None:
        """Rows lie further apart as the run goes on, so its record grows only as a logarithm."""
        counts = {"step": self._steps, "updates": self._updates, "episodes": self._episodes}
        seconds = round(time.perf_counter() - self._began, 3)
        self._record.add_metrics(counts | {"seconds": seconds} | self._sums.take())
        self._record.add_episodes(self._ended)
        self._ended.clear()
        self._sums.row_due = self._steps + max(LEAST_ROW, self._steps // tally.ROWS)
        if self._seen:
            self._record.add_samples({"step": self._steps} | self._sample())
            self._sums.samples_due = self._steps + 10 * self._steps // tally.ROWS

    def _sample(self) -> dict[str, Any]:
        seen, taken = map(np.concatenate, zip(*self._seen, strict=True))
        self._seen.clear()
        row = {"actions": samples.significant(taken[:N_SAMPLES, : samples.MOST_ACTION_ENTRIES])}
        if self._advantages is not None:
            row["advantages"] = samples.significant(self._advantages)
        seen = np.nan_to_num(seen)
        name = "observation[{}]".format
        return row | {"inputs": samples.extreme_inputs(seen.mean(axis=0), seen.std(axis=0), name)}

    def _release(self) -> None:
        if not self._closed:
            self._closed = True
            with self._resources:
                self._flush()

    def close(self) -> Diagnosis:
        """Finish the recording, and print and return the doctor's findings."""
        first = not self._closed
        self._release()
        diagnosis = doctor.diagnose(trainers.read(self.path))
        if first and not self._quiet:
            print(findings.doctor_report(diagnosis), file=sys.stderr)
        return diagnosis

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __fspath__(self) -> str:
        return str(self.path)


def _metadata(env: Any) -> Mapping[str, Any]:
    return getattr(env, "metadata", None) or {}


def _rows(value: Any, count: int) -> Array:
    """One row of numbers for each environment."""
    if isinstance(value, Mapping | tuple):
        parts = value.values() if isinstance(value, Mapping) else value
        return np.hstack([np.zeros((count, 0)), *(_rows(part, count) for part in parts)])
    return as_array(value).reshape(count, -1)
