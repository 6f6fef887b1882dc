"""A pool of separate environment instances, stepped one after another."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from trimtab.arrays import Array
from trimtab.envs import habits
from trimtab.envs.faults import BadValue
from trimtab.envs.interface import Interface
from trimtab.envs.pool import Pool

_LATE_MASK = "has an action_mask that probing did not see. Train with --set action_masks=true"
_BOOLS = (bool, np.bool_)
_NUMBERS = (float, int, np.float32, np.int64)


class Instances(Pool):
    def __init__(
        self,
        envs: list[Any],
        interface: Interface,
        limit: int,
        global_random: tuple[str, ...],
        refuses_masks: bool,
    ) -> None:
        super().__init__(interface, len(envs), limit)
        self._decode = interface.actions.decoder(self.now.action)
        self._plain = interface.observations.plain_shape
        self._one_number = interface.observations.is_one_number
        self._steps = [env.step for env in envs]
        self._resets = [habits.resetter(env) for env in envs]
        self._mask_sources = list(map(habits.mask_source, envs))
        self._refuses_masks = refuses_masks
        for index in range(len(envs)) if global_random else ():
            own = habits.OwnRandomness(global_random)
            self._steps[index] = partial(own.call, self._steps[index])
            self._resets[index] = partial(own.reset, self._resets[index])

    def _reset(self, index: int, seed: int) -> None:
        try:
            observation, info = self._resets[index](seed)
            self._write(index, observation)
            if self._masks is not None:
                self._write_mask(index, self._mask(index, info))
            if self.watcher:
                self.watcher(index, observation, info, True)
        except (Exception, SystemExit) as error:
            raise self.fault(index, error, "reset()") from error

    def _step(self, action: Array) -> list[int]:
        # This loop is the hot path for Python environments: the usual case calls nothing extra.
        actions = self._decode()
        steps, values, rewards, began = self._steps, self._values, self.now.reward, self._began
        plain, masked, watcher = self._plain, self._masks is not None, self.watcher
        oldest = self._tick - self.limit
        ended = []
        try:
            for index in self.active:
                result = steps[index](actions[index])
                if type(result) is not tuple or len(result) != 5:
                    result = habits.five_values(result)
                observation, reward, terminated, truncated, info = result
                if type(observation) is np.ndarray and observation.shape == plain:
                    values[index] = observation
                elif isinstance(observation, _NUMBERS) and self._one_number:
                    values[index, 0] = observation
                else:
                    self._write(index, observation)
                if not isinstance(reward, _NUMBERS):
                    reward = habits.one_number(reward, "the reward")
                rewards[index] = reward
                if watcher:
                    watcher(index, observation, info, False)
                over = False
                if terminated is not False or truncated is not False or began[index] <= oldest:
                    over = self._note_end(index, terminated, truncated, info)
                    if over:
                        ended.append(index)
                if masked:
                    last = over and self.now.terminated[index]
                    self._write_mask(index, None if last else self._mask(index, info), over)
                elif info and self._refuses_masks and "action_mask" in info:
                    raise BadValue("info", _LATE_MASK)
        except (Exception, SystemExit) as error:
            raise self.fault(index, error, "step()") from error
        return ended

    def _note_end(self, index: int, terminated: Any, truncated: Any, info: Any) -> bool:
        if not isinstance(terminated, _BOOLS):
            terminated = bool(habits.one_number(terminated, "terminated"))
        if not isinstance(truncated, _BOOLS):
            truncated = truncated is not None and bool(habits.one_number(truncated, "truncated"))
        if not (terminated or truncated):
            if self._tick - self._began[index] < self.limit:
                return False
            self.n_cut += 1
        self.now.terminated[index], self.now.truncated[index] = terminated, not terminated
        self.final_info[index] = habits.numeric_entries(info)
        return True

    def _mask(self, index: int, info: Any) -> Any:
        return habits.mask_in(self._mask_sources[index], info)

    def replay(self, seeds: list[int], actions: list[Array], each_step: Callable[[], Any]) -> Array:
        """Bring each environment to where its seed and actions lead. Gives the returns so far."""
        self.start(seeds)
        returns = np.zeros(self.size)
        longest = max(map(len, actions))
        self._began = [self._tick + longest - len(taken) for taken in actions]
        starts = copy.deepcopy(self.now.frame)
        for remaining in range(longest, 0, -1):
            # Episodes join in so that all arrive together, as they stood when saved.
            self.active = [i for i, taken in enumerate(actions) if len(taken) >= remaining]
            batch = np.zeros_like(self.now.action)
            for index in self.active:
                batch[index] = actions[index][-remaining]
            ended = self.step(batch)
            each_step()
            returns[self.active] += self.now.reward[self.active]
            waiting = [i for i in range(self.size) if i not in self.active]
            self.proceed(ended, None)
            if ended and remaining > 1:
                return np.full(self.size, np.nan)
            self.now.frame.fill(starts, waiting)
        self.now.first[...] = [not len(taken) for taken in actions]
        self._flags_set = True
        self.active = list(range(self.size))
        return returns
