"""Behaviour cloning (Pomerleau 1988): fits a policy to the demonstrated actions.

Whole episodes are held out, and training stops once the loss on them no longer falls. A short
last stretch then takes in every episode, while the step size falls to 0.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from trimtab import compiling, devices, seeds
from trimtab.algorithms.cloning import cloning_loss
from trimtab.algorithms.learner import suits_native
from trimtab.algorithms.optimiser import Trainee
from trimtab.arrays import Array, all_finite
from trimtab.demos.demonstrations import Demonstrations
from trimtab.envs.interface import Frame
from trimtab.nets.actor import Actor, Diverged, Weights
from trimtab.nets.heads import FORBIDDEN, Greedy, Squashed
from trimtab.nets.network import Network
from trimtab.nets.table import Table

HUBER = 0.3  # wider than in RL: rare actions then count for more against common ones
FEWEST_EPISODES = 3  # with fewer, stretches of steps are held out instead
STRETCHES = 20
CHECKED_SHARE = 1 / 8  # the most rows in a check, against those trained on since the last
PATIENCE = 10  # checks without progress
PROGRESS, NO_LOSS = 0.01, 1e-4  # the least fall of the loss that counts: as a share, and at all
MAX_NORM = 1.0


@dataclass(frozen=True)
class Recipe:
    learning_rate: float = 3e-3
    batch_size: int = 256
    held_out: float = 0.2  # the share of episodes
    most_updates: int = 50_000
    check_every: int = 250

    @staticmethod
    def usual(actor: Actor, **changes: Any) -> "Recipe":
        for_images = Recipe(1e-3, 64, most_updates=20_000, check_every=50)
        return replace(for_images if actor.interface.n_pixels else Recipe(), **changes)


class Cloned(NamedTuple):
    params: Array
    updates: int
    held_out_loss: float  # when training stopped; NaN if nothing was held out
    held_out_error: float  # see `_errors`


class Check(NamedTuple):
    params: Array
    updates: int
    loss: float
    held_out_loss: float
    held_out_error: float


def _losses(
    actor: Actor, params: list[Array], scaling: Array, frame: Frame, action: Array
) -> Array:
    outputs = actor.outputs(params, scaling, frame)
    return cloning_loss(actor, outputs, params[-1], actor.interface.mask(frame), action, HUBER)


def _errors(
    actor: Actor, params: list[Array], scaling: Array, frame: Frame, action: Array
) -> Array:
    """For each row, the mean of each error as a share of its range, and 1 for a wrong choice."""
    codec, best = actor.interface.actions, actor.act(params, scaling, frame, None, None)[0]
    n = codec.n_continuous
    errors = jnp.abs(best[:, :n].clip(-codec.reach, codec.reach) - action[:, :n]) / 2
    return jnp.concatenate([errors, best[:, n:] != action[:, n:]], axis=1).mean(axis=1)


def held_out_rows(demos: Demonstrations, share: float, seed: int) -> Array:
    """Flags the held-out steps. Whether an episode is among them does not depend on later ones."""
    if demos.n_episodes >= FEWEST_EPISODES:
        groups = np.cumsum(demos.steps.first, dtype=int) - 1
    else:
        groups = np.arange(len(demos)) * min(STRETCHES, len(demos)) // len(demos)
    count = groups[-1] + 1
    # Every so many, from a place that the seed picks.
    offset = seeds.generator(seed, seeds.Purpose.SELECTION).random()
    held = np.diff(np.floor(offset + share * np.arange(count + 1))) > 0
    if share and count > 1 and (held.all() or not held.any()):
        held[int(offset * count)] ^= True
    return held[groups] & (count > 1)


def clone(
    actor: Actor,
    weights: Weights,
    demos: Demonstrations,
    seed: int,
    on_check: Callable[[Check], Any] | None = None,
    recipe: Recipe | None = None,
) -> Cloned:
    """Train `weights.params` on the demonstrations. The same inputs give the same result."""
    recipe = recipe or Recipe.usual(actor)
    held = held_out_rows(demos, recipe.held_out, seed)
    if isinstance(actor.network, Table):
        return _tabulate(actor, demos, held)
    recipe = replace(recipe, batch_size=min(recipe.batch_size, max(len(demos), Recipe.batch_size)))
    fit = _Fitting(actor, weights, demos, recipe, seed)
    most = max(512, int(CHECKED_SHARE * recipe.check_every * recipe.batch_size))
    kept, checked = np.flatnonzero(~held), fit.rng.permutation(np.flatnonzero(held))[:most]
    best: Check | None = None
    waited, bar = 0, np.inf
    while waited < PATIENCE and fit.updates < recipe.most_updates * 0.8:
        loss = fit.train(kept, min(recipe.check_every, recipe.most_updates - fit.updates))
        check = Check(fit.params(), fit.updates, loss, *fit.check(checked))
        if on_check:
            on_check(check)
        watched = check.held_out_loss if len(checked) else loss
        if best is None or not check.held_out_loss > best.held_out_loss:
            best = check
        waited, bar = (
            (0, watched * (1 - PROGRESS) - NO_LOSS) if watched < bar else (waited + 1, bar)
        )
    assert best is not None
    fit.restart(best.params)
    remaining = min(
        max(best.updates // 2, 2 * recipe.check_every), recipe.most_updates - fit.updates
    )
    for done in range(0, remaining, recipe.check_every):
        count = min(recipe.check_every, remaining - done)
        loss = fit.train(
            np.arange(len(demos)), count, 1 - done / remaining, 1 - (done + count) / remaining
        )
        if on_check:
            on_check(Check(fit.params(), fit.updates, loss, np.nan, np.nan))
    return Cloned(_with_modest_noise(actor, fit.params()), fit.updates, *best[-2:])


class _Fitting:
    """Gradient steps on rows of the demonstrations, which stay on the device."""

    def __init__(
        self, actor: Actor, weights: Weights, demos: Demonstrations, recipe: Recipe, seed: int
    ) -> None:
        self.recipe, self.updates = recipe, 0
        self.rng = seeds.generator(seed, seeds.Purpose.WEIGHTS, len(demos))
        self._train, self._check = _programs(
            actor, suits_native(actor, recipe.batch_size), devices.current()
        )
        steps = demos.steps
        table = np.concatenate([steps.frame.vector, steps.action], axis=1)
        self._data = compiling.on_device((weights.scaling, table, steps.frame.pixels))
        self.restart(weights.params)

    def restart(self, params: Array) -> None:
        self._trainee = Trainee.of(np.array(params))

    def params(self) -> Array:
        return np.array(self._trainee.params)

    def train(self, rows: Array, count: int, first: float = 1.0, last: float = 1.0) -> float:
        """The mean loss of `count` steps, whose size goes from one share to another."""
        most = self.recipe.check_every
        picks = rows[self.rng.integers(len(rows), size=(most, self.recipe.batch_size))]
        rates = np.resize(
            self.recipe.learning_rate * np.linspace(first, last, count, endpoint=False), most
        )
        work = compiling.at_hand(
            (picks.astype(np.int32), rates.astype(np.float32), np.int32(count))
        )
        self._trainee, total = self._train(self._trainee, self._data, *work)
        self.updates += count
        if not all_finite(np.asarray(self._trainee.params)):
            raise Diverged("the cloned weights are not finite (NaN or infinity)")
        return float(total) / count

    def check(self, rows: Array) -> tuple[float, float]:
        if not len(rows):
            return np.nan, np.nan
        size = self.recipe.batch_size
        batches = np.resize(rows.astype(np.int32), (-(-len(rows) // size), size))
        found = [self._check(self._trainee.params, self._data, batch) for batch in batches]
        loss, miss = np.concatenate(found, axis=1)[:, : len(rows)].mean(axis=1).tolist()
        return loss, miss


@lru_cache(maxsize=16)
def _programs(
    actor: Actor, native: bool, device: Any
) -> tuple[Callable[..., Any], Callable[..., Any]]:
    network, width = actor.network, actor.interface.width

    def batch(data: Any, rows: Array) -> tuple[Array, Frame, Array]:
        scaling, arrays = data[0], data[1:]
        table, pixels = jax.tree.map(
            lambda x: x.at[rows].get(mode="clip", wrap_negative_indices=False), arrays
        )
        return scaling, Frame(table[:, :width], pixels), table[:, width:]

    def train_clone(trainee: Trainee, data: Any, picks: Array, rates: Array, count: Array) -> Any:
        def step(index: Array, carry: tuple[Trainee, Array]) -> tuple[Trainee, Array]:
            trainee, total = carry
            rows = batch(data, picks[index])
            loss, gradient = jax.value_and_grad(lambda p: _losses(actor, p, *rows).mean())(
                network.unpack(trainee.params)
            )
            return trainee.descend(gradient, rates[index], MAX_NORM)[0], total + loss

        return jax.lax.fori_loop(0, count, step, (trainee, jnp.zeros(())))

    def check_clone(flat: Array, data: Any, rows: Array) -> Array:
        inputs = actor, network.unpack(flat), *batch(data, rows)
        return jnp.stack([_losses(*inputs), _errors(*inputs)])

    return (
        compiling.jit(train_clone, (0,), native=native, identity=("train_clone", actor)),
        compiling.jit(check_clone, light=True, native=native, identity=("check_clone", actor)),
    )


def _with_modest_noise(actor: Actor, params: Array) -> Array:
    """SAC's deviations were not trained, but the features that they are made from have grown."""
    if isinstance(actor.head, Squashed) and isinstance(actor.network, Network):
        weight, bias = actor.network.output_layer(actor.network.unpack(params))
        weight[:, actor.head.n_continuous :], bias[actor.head.n_continuous :] = 0, -1
    return params


def _tabulate(actor: Actor, demos: Demonstrations, held: Array) -> Cloned:
    """A table holds how often each action was taken in a state, as a share of its visits."""
    table, head, steps = actor.network, actor.head, demos.steps
    assert isinstance(table, Table) and isinstance(head, Greedy)
    states, actions = table.row(steps.frame.vector), head.index(steps.action)

    def counts(rows: Any) -> Array:
        cells = states[rows] * table.outputs + actions[rows]
        return table.unpack(np.bincount(cells, minlength=table.size))[0]

    missed = counts(~held).argmax(axis=1)[states[held]] != actions[held]
    visits = counts(...)
    shares = np.where(
        visits > 0, visits / np.maximum(visits.sum(axis=1, keepdims=True), 1), FORBIDDEN
    )
    return Cloned(
        shares.astype(np.float32).ravel(), 0, np.nan, float(missed.mean()) if held.any() else np.nan
    )
