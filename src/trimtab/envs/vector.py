"""A pool over the user's own vector environment, in any autoreset mode."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers.vector import DictInfoToList, NormalizeObservation

from trimtab.arrays import Array
from trimtab.envs import habits
from trimtab.envs.faults import BadValue, Fault
from trimtab.envs.interface import Interface
from trimtab.envs.pool import Pool
from trimtab.envs.spaces import read_row, row_of


def is_vector(env: Any) -> bool:
    return isinstance(env, gym.vector.VectorEnv) or (
        hasattr(env, "num_envs") and hasattr(env, "single_action_space")
    )


class Vectorised(Pool):
    """The environment starts its own episodes, so only its first ones are seeded."""

    def __init__(self, env: Any, interface: Interface, limit: int) -> None:
        super().__init__(interface, int(env.num_envs), limit)
        self._env = env.env if isinstance(env, DictInfoToList) else env
        # Other kinds cannot reset one environment, so there our limit ends only the tally.
        self._resets_one = _is_gymnasiums(env) and not any(
            isinstance(each, NormalizeObservation) for each in habits.layers(env)
        )
        # The attribute comes first: some classes share one metadata dict between instances.
        mode = getattr(getattr(env, "unwrapped", env), "autoreset_mode", None)
        declared = getattr(env, "metadata", {}).get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(mode or declared)
        self._mask_source = _mask_source(env)
        self._latest: tuple[Any, Any, Any] = (None, {}, None)  # observations, infos, masks
        self._resetting = np.zeros(self.size, bool)
        self._done = np.zeros(self.size, bool)
        self._late, self._seed = np.zeros(self.size, bool), 0

    def start(self, seeds: Sequence[int]) -> None:
        self._seed = seeds[0]
        self._resetting[...] = self._done[...] = False
        seed = {"seed": self._seed} if habits.takes_seed(self._env) else {}
        self._keep(*self._call("reset", **seed))
        super().start([self._seed] * self.size)
        self.active = self.active[: len(seeds)]

    def _call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        try:
            return getattr(self._env, method)(*args, **kwargs)
        except (Exception, SystemExit) as error:
            raise Fault.of(error, f"the vector environment's {method}()") from error

    def _keep(self, observations: Any, infos: Any) -> None:
        if not isinstance(infos, dict):
            problem = f"is a {type(infos).__name__}, not one dict for all the environments"
            raise Fault.of(BadValue("info", problem), "the vector environment")
        masks = None
        if self._masks is not None:
            masks = self._mask_source() if self._mask_source else infos.get("action_mask")
        if masks is not None:
            masks = self.interface.actions.mask_rows(masks, self.size)
        self._latest = observations, infos, masks

    def _reset(self, index: int, seed: int) -> None:
        self._show(index, "reset()")

    def _show(self, index: int, during: str) -> None:
        observations, infos, masks = self._latest
        try:
            self._write(index, observation := self._row(observations, index))
            if self._masks is not None:
                given = masks is not None and (
                    self._mask_source or _has(infos, "action_mask", index)
                )
                over = during == "step()" and self._done[index]
                self._write_mask(index, masks[index] if given else None, over)
        except BadValue as error:
            raise self.fault(index, error, during) from error
        # Under same-step autoreset this already belongs to the next episode.
        is_next = self._mode is AutoresetMode.SAME_STEP and self._done[index] and during == "step()"
        if self.watcher and not is_next:
            self.watcher(index, observation, _info_row(infos, index), during == "reset()")

    def _row(self, observations: Any, index: int) -> Any:
        if self.interface.kept is None:
            return row_of(observations, index)
        return read_row(self.interface.observation_space, observations, index)

    def fault(self, index: int, error: BaseException, during: str) -> Fault:
        # Its own resets draw from a stream that we cannot name, so there is no short recipe.
        return Fault.of(error, f"{during} of environment {index} (first seeded with {self._seed})")

    def _step(self, action: Array) -> list[int]:
        now = self.now
        result = self._call("step", self.interface.actions.batch(action))
        try:
            observations, reward, terminated, truncated, infos = result
            now.reward[...] = np.reshape(reward, self.size)
            terminated = np.reshape(terminated, self.size).astype(bool)
            self._done = terminated | np.reshape(truncated, self.size).astype(bool)
        except (TypeError, ValueError) as error:
            problem = f"must be five values with one row for each environment ({error})"
            raise Fault.of(BadValue("the result", problem), "step()") from error
        self._keep(observations, infos)
        plain = not self.watcher and self.interface.observations.plain_shape
        if plain and self._masks is None and getattr(observations, "shape", ())[1:] == plain:
            self._values[...] = observations
        else:
            for index in range(self.size):
                self._show(index, "step()")
        late = (self._tick - np.array(self._began) >= self.limit) & ~self._done & ~self._resetting
        now.terminated[...], now.truncated[...] = terminated, (self._done & ~terminated) | late
        now.reward[self._resetting], self._late = 0, late
        ended = np.flatnonzero(self._done | late).tolist()
        for index in ended:
            self._note_end(index, infos)
        self.n_cut += int(late[self.active].sum())
        return [index for index in ended if index in self.active]

    def _note_end(self, index: int, infos: Any) -> None:
        if self._mode is AutoresetMode.SAME_STEP and self._done[index]:
            if "final_obs" not in infos:
                problem = "lacks 'final_obs', which same-step autoreset must give"
                raise self.fault(index, BadValue("info", problem), "step()")
            self._write(index, last := row_of(infos["final_obs"], index))
            infos = infos.get("final_info", infos)
            if self.watcher:
                self.watcher(index, last, _info_row(infos, index), False)
            if self._masks is not None:
                given = _has(infos, "action_mask", index)
                # `action_masks()` is already the next episode's, so the mask before stands in.
                before = self.interface.mask(self.now.frame)[index]  # type: ignore[index]
                self._write_mask(
                    index, row_of(infos["action_mask"], index) if given else before, True
                )
        self.final_info[index] = habits.numeric_entries(_info_row(infos, index))

    def proceed(self, ended: list[int], seeds: Sequence[int] | None) -> None:
        arrived = np.flatnonzero(self._resetting).tolist()
        if self._mode is AutoresetMode.DISABLED and self._done.any():
            self._keep(*self._call("reset", options={"reset_mask": self._done.copy()}))
        super().proceed(ended, None if seeds is None else [self._seed] * len(ended))
        if arrived and seeds is not None:
            self._begin(arrived, [self._seed] * len(arrived))
        if seeds is not None and self._late.any() and self._resets_one:
            self._keep(*self._call("reset", options={"reset_mask": self._late.copy()}))
            self._begin(np.flatnonzero(self._late).tolist(), [self._seed] * self._late.sum())
        if self._mode is AutoresetMode.NEXT_STEP:
            self._resetting = self._done.copy()
            self.now.real[...] = ~self._resetting

    def _begin(self, indices: list[int], seeds: Sequence[int]) -> None:
        # Under next-step autoreset an ended environment still shows its last observation.
        waiting = self._done & (self._mode is AutoresetMode.NEXT_STEP)
        super()._begin([i for i in indices if not waiting[i]], seeds[: sum(~waiting[indices])])
        self._show_first([i for i in indices if waiting[i]])


def _is_gymnasiums(env: Any) -> bool:
    kinds = gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv
    return isinstance(getattr(env, "unwrapped", env), kinds)


def _mask_source(env: Any) -> Any:
    own = habits.mask_source(env)
    if (
        not own
        and _is_gymnasiums(env)
        and all(env.unwrapped.call("has_wrapper_attr", "action_masks"))
    ):
        return lambda: list(env.unwrapped.call("action_masks"))
    return own


def _has(infos: Any, key: str, index: int) -> bool:
    present = infos.get(f"_{key}")
    return key in infos and (present is None or bool(present[index]))


def _info_row(infos: Any, index: int) -> dict[str, Any]:
    row = {}
    for key, part in infos.items():
        if str(key).startswith("_") or key == "final_obs" or not _has(infos, key, index):
            continue
        if isinstance(part, dict):
            row[key] = _info_row(part, index)
        elif isinstance(part, np.ndarray) and part.ndim == 1 and index < len(part):
            row[key] = part[index]
    return row
