"""The collector for ordinary Python environments."""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache, partial, wraps
from typing import Any

import jax
import numpy as np

from trimtab import compiling
from trimtab.algorithms.learner import Context, Learner, Report
from trimtab.arrays import Array, Tree
from trimtab.envs.faults import Fault
from trimtab.envs.segment import Segment
from trimtab.envs.steering import Steering
from trimtab.native.machine import Built
from trimtab.native.program import Program
from trimtab.nets.actor import Weights
from trimtab.training.acting import Choice, choose
from trimtab.training.collector import Gathered, Round, learner_programs
from trimtab.training.host import Host
from trimtab.training.workers import Workers


class Stepped:
    def __init__(
        self, learner: Learner, hosts: Host | Workers, replayable: bool, steering: Steering | None
    ) -> None:
        self._steering, self.most_segments = steering, learner.segments_per_round
        self._learner, self._hosts, self._replayable = learner, hosts, replayable

    def begin(self, saved: dict[str, Array] | None, returns: Array) -> bool:
        if saved is None:
            self._hosts.begin([0] * returns.shape[1])
            return True
        episode, lengths = saved["episode"].tolist(), saved["lengths"]
        if self._replayable:
            taken = np.split(saved["actions"], np.cumsum(lengths)[:-1])
            frame, replayed = self._hosts.replay(
                episode, taken[: len(episode)], taken[len(episode) :]
            )
            same = [x is None or np.array_equal(x, saved[n]) for n, x in frame._asdict().items()]
            if all(same) and np.allclose(replayed, returns * (lengths > 0), 1e-6, 0):
                return True
        self._hosts.begin([number + 1 for number in episode])
        return False

    def saved(self) -> dict[str, Array]:
        episode, actions, previous, frame = self._hosts.position()
        return {
            "episode": np.array(episode),
            "actions": np.concatenate(actions + previous),
            "lengths": np.array([list(map(len, each)) for each in (actions, previous)]),
            **{name: part for name, part in frame._asdict().items() if part is not None},
        }

    def programs(self, state: Tree, work: Round) -> list[Any]:
        return learner_programs(self._learner, state, work)

    def anticipate(self, state: Tree, work: Round) -> None:
        """A real step cannot be taken back."""

    def run(self, state: Tree, work: Round) -> tuple[Tree, Gathered]:
        learner = self._learner
        segments: list[Segment] = []
        taught: list[Segment] = []
        infos: dict[str, list[float]] = defaultdict(list)

        def collect(index: int, params: Array) -> Segment:
            weights = Weights(np.asarray(params), work.scaling)
            try:
                segment, finals, levels = self._hosts.collect(
                    weights, work.noise[index], explore[index]
                )
            except Fault as fault:
                fault.steps_into_segment += index * learner.segment_size
                raise
            for _, _, info in finals:
                for key, value in info.items():
                    infos[key].append(value)
            segments.append(segment)
            if self._steering:
                segment = self._steering.taught(
                    learner.interface, segment, levels, learner.settings
                )
                taught.append(segment)
            return segment

        explore = work.numbers[:, 0].tolist()
        if learner.drives_itself:
            segment = collect(0, learner.acting_params(state))
            context, given, draws = learner.at_hand((work.context(), segment, work.draws[0]))
            state, report = learner.update(context, state, given, draws)
        else:
            state, report = self._interleaved(state, work, collect)
        finals = {key: np.array(values) for key, values in infos.items()}
        return state, Gathered(
            _joined(segments), finals, report, _joined(taught) if taught else None
        )

    def _interleaved(
        self, state: Tree, work: Round, collect: Callable[[int, Array], Segment]
    ) -> tuple[Tree, Report]:
        learner = self._learner
        inputs = work.numbers, work.scaling, work.guidance, work.draws
        report, index = learner.empty_report(), np.int32(0)
        if not learner.is_native:
            inputs, report, index = compiling.on_device((inputs, report, index))
        shape = learner.segment_length, learner.settings.n_envs
        staged = learner.at_hand(Segment.blank(learner.interface, *shape))
        carry = state, report, index
        update = compiling.bound(_update_program(learner), carry, inputs, staged)
        for number in range(work.segments):
            staged.put(..., collect(number, learner.acting_params(carry[0])))
            carry = update()
        return jax.block_until_ready(carry[:2])  # type: ignore[no-any-return]


def acting_program(learner: Learner, weights: Weights) -> Built | None:
    """Machine code for `Job.acting`, if the learner is native."""
    if not learner.is_native:
        return None
    interface, length = learner.interface, learner.segment_length
    program = _choose_program(learner)
    assert isinstance(program, Program)
    last = Choice(np.zeros(interface.actions.width), 0, True)
    noise = learner.actor.head.noise(np.random.default_rng(0), (length,))
    return program.built(last, weights, 0.0, np.zeros(interface.width), noise)


@lru_cache(maxsize=16)
def _choose_program(learner: Learner) -> Callable[..., Any]:
    return learner.jit(wraps(choose)(partial(choose, learner.actor)), donate=(0,))


def _joined(segments: list[Segment]) -> Segment:
    if len(segments) == 1:
        return segments[0]
    parts = zip(*segments, strict=True)
    return Segment(*(None if x[0] is None else np.concatenate(x) for x in parts))


@lru_cache(maxsize=16)
def _update_program(learner: Learner) -> Callable[..., Any]:
    def update(carry: Tree, inputs: Tree, segment: Segment) -> Tree:
        (state, report, index), (numbers, scaling, guidance, draws) = carry, inputs
        own_draws = jax.tree.map(lambda x: x[index], draws)
        state, new = learner.update(
            Context(numbers[index], scaling, guidance), state, segment, own_draws
        )
        return state, new._replace(totals=report.totals + new.totals), index + 1

    return learner.jit(update, donate=(0,))
