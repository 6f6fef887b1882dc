"""What PPO, A2C and REINFORCE share: a stochastic actor, a critic, and passes over a rollout."""

from abc import abstractmethod
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from trimtab import compiling
from trimtab.algorithms import formulas, guidance
from trimtab.algorithms.learner import (
    N_SAMPLES,
    Context,
    Cues,
    Learner,
    Report,
    learned_reward,
    program_of,
    stage,
)
from trimtab.algorithms.optimiser import Trainee
from trimtab.arrays import Array, Tree
from trimtab.envs.interface import Frame
from trimtab.envs.segment import Columns, Segment
from trimtab.nets.heads import Stochastic
from trimtab.nets.network import Network
from trimtab.nets.scaling import Moments
from trimtab.settings.schema import OnPolicySettings

LEAST_PLATEAU_FACTOR = 1 / 32  # a value loss moves with the policy, so the critic must not stop
CHUNK = 256
SURE = 0.9  # the most that a clone's chance of its best action may be, on average


class ActorState(NamedTuple):
    trainee: Trainee
    clip_factor: Array  # PPO's adaptive clip range, as a multiple of the setting


class CriticState(NamedTuple):
    trainee: Trainee
    plateau: Array  # the lowest loss, the rollouts since, and the factor on the step size


class State(NamedTuple):
    actor: ActorState
    critic: CriticState
    returns: Array  # their count, mean and variance: the critic predicts in these units


class Minibatch(NamedTuple):
    frame: Frame
    weight: Array  # sums to 1, and is 0 for padding
    action: Array
    extras: tuple[Array, ...]


class OnPolicy(Learner):
    settings: OnPolicySettings
    on_policy = True
    _actor_metrics: tuple[str, ...] = ("policy_loss", "entropy", "approx_kl", "actor_grad_norm")
    _critic_metrics = ("value_loss", "critic_grad_norm", "critic_learning_rate")
    _rollout_metrics = ("explained_variance", "advantage_std", "value_mean", "value_clip_fraction")

    @property
    def metrics(self) -> tuple[str, ...]:  # type: ignore[override]
        spread = ("action_std",) if self.policy.n_continuous else ()
        critic = self._critic_metrics if self.has_critic else ()
        return self._actor_metrics + spread + critic + self._rollout_metrics

    @property
    def has_critic(self) -> bool:
        return True

    @property
    def n_epochs(self) -> int:
        return 1

    @property
    def segment_length(self) -> int:
        return self.settings.n_steps

    @property
    def drives_itself(self) -> bool:
        return self.segments_per_round == 1

    def head(self) -> Stochastic:
        s, actions = self.settings, self.interface.actions
        return Stochastic(
            actions.n_continuous, actions.choices, s.tanh_mean, s.state_sigma, s.min_sigma
        )

    @property
    def policy(self) -> Stochastic:
        assert isinstance(self.actor.head, Stochastic)
        return self.actor.head

    @cached_property
    def critic(self) -> Network:
        own = self.settings.critic_net_arch
        return self.actor.plan(self.settings.net_arch if own is None else own, 1)

    def init(self, rng: np.random.Generator) -> State:
        s, network, n = self.settings, self.actor.network, self.policy.n_continuous
        assert isinstance(network, Network)
        actor = network.init(rng, orthogonal=True, output_gain=0.01)
        weight, bias = network.output_layer(network.unpack(actor))
        if n and s.small_sigma_start:
            weight[:, -n:], bias[-n:] = rng.uniform(-0.1, 0.1, (len(weight), n)), -1
        else:
            self._set_first_sigma(actor, bias)
        critic = self.critic.init(rng, orthogonal=True, output_gain=0.1)
        return State(
            ActorState(Trainee.of(actor), np.ones((), np.float32)),
            CriticState(Trainee.of(critic), np.array([np.inf, 0, 1], np.float32)),
            np.zeros(3, np.float32),
        )

    def _set_first_sigma(self, actor: Array, bias: Array) -> None:
        s, n = self.settings, self.policy.n_continuous
        if n and s.state_sigma:
            bias[-n:] = np.log(np.expm1(np.exp(np.clip(s.log_std_init, -20, 5))))
        elif n:
            actor[-n:] = max(s.log_std_init, np.log(s.min_sigma) + 1e-3)

    def _output_layer(self, actor: Array) -> list[Array]:
        assert isinstance(self.actor.network, Network)
        return self.actor.network.output_layer(self.actor.network.unpack(actor))

    def with_policy(self, state: State, params: Array) -> State:
        return state._replace(actor=state.actor._replace(trainee=Trainee.of(params)))

    def renewed(self, params: Array, given: Collection[str]) -> Array:
        params, n = params.copy(), self.policy.n_continuous
        if n and "log_std_init" in given:
            weight, bias = self._output_layer(params)
            weight[:, -n:] *= not self.settings.state_sigma
            self._set_first_sigma(params, bias)
        return params

    def primed(self, state: State, scaling: Array, shown: Columns, rewarded: bool) -> State:
        """A clone may be sure of every choice, and would never try another. Make it less so."""
        params, n = self.deployed_params(state), self.policy.n_continuous
        if not self.policy.choices:
            return state
        rows = np.linspace(0, len(shown.reward) - 1, min(len(shown.reward), 1024), dtype=int)
        frame = Frame(*(x if x is None else x[rows] for x in shown.frame))
        outputs = self.actor.outputs(self.actor.network.unpack(params), scaling, frame)
        head, mask = Stochastic(0, self.policy.choices), self.interface.mask(frame)
        logits = self.policy.logits(outputs, None)
        best = head.act(logits, None, mask, None, None)
        for factor in 0.8 ** np.arange(30, dtype=np.float32):
            if np.exp(head.judge(factor * logits, None, mask, best)[0]).mean() <= SURE:
                break
        for part in self._output_layer(params):
            part[..., n : n + logits.shape[1]] *= factor
        return self.with_policy(state, params)

    def acting_params(self, state: State) -> Array:
        return state.actor.trainee.params

    def schedule(self, step: Array, progress: Array) -> Cues:
        pretraining = step < self.settings.critic_pretrain_steps
        return super().schedule(step, progress)._replace(explore=pretraining, learning=~pretraining)

    def draws(self, rng: np.random.Generator, segments: int) -> Array:
        """The rows of each minibatch. The last of an epoch is padded with rows out of range."""
        size, batch = self.segment_size, self.batch_size
        order = np.empty((segments * self.n_epochs, -(-size // batch) * batch), np.int32)
        order[:] = np.arange(order.shape[1])
        if batch < size:
            rng.permuted(order[:, :size], axis=1, out=order[:, :size])
        return order.reshape(segments, -1, batch)

    def update(
        self, context: Context, state: State, segment: Segment, draws: Array
    ) -> tuple[State, Report]:
        if self.is_native or isinstance(context.numbers, jax.core.Tracer):
            return self.run(OnPolicy._whole_update, context, state, segment, draws)  # type: ignore[no-any-return]
        return self._update(compiling.side_by_side, context, state, segment, draws)

    @stage(replaces=True)
    def _whole_update(self, state: State, segment: Segment, draws: Array) -> tuple[State, Report]:
        return self._update(_in_turn, self.context, state, segment, draws)

    def _update(
        self, both: Any, context: Context, state: State, segment: Segment, draws: Array
    ) -> tuple[State, Report]:
        kind = type(self)

        def estimate() -> Tree:
            values = self.run(kind.values_of, context, state.critic.trainee.params, segment)
            return self.run(kind.estimate, context, values, state.returns, segment)

        (advantage, target, returns, found), old_log_prob = both(
            estimate, lambda: self.run(kind.log_probs, context, state.actor.trainee.params, segment)
        )

        def train_actor() -> Tree:
            rollout = segment, draws, advantage, old_log_prob
            return self.run(kind.train_actor, context, state.actor, *rollout)

        def train_critic(updates: Array = None) -> Tree:
            if not self.has_critic:
                return state.critic, np.zeros(0, np.float32)
            return self.run(
                kind.train_critic, context, state.critic, segment, draws, target, updates
            )

        if self.stops_early:
            actor, updates, acted = train_actor()
            critic, rated = train_critic(updates)
        else:
            (actor, updates, acted), (critic, rated) = both(train_actor, train_critic)
        xp = jnp if both is _in_turn else np
        summary, samples = found
        totals = xp.concatenate([xp.ones(1, np.float32), *map(xp.asarray, (acted, rated, summary))])
        return State(actor, critic, returns), Report(totals * xp.asarray(updates), samples)

    def programs(self, context: Context, state: State, segment: Segment, draws: Array) -> list[Any]:
        if self.is_native:
            return [(program_of(self, OnPolicy._whole_update), context, state, segment, draws)]
        kind, rows = type(self), np.zeros(self.segment_size, np.float32)
        updates = np.float32(0) if self.stops_early else None
        stages: list[tuple[Any, ...]] = [  # the slowest to compile come first
            (kind.train_actor, state.actor, segment, draws, rows, rows),
            (kind.values_of, state.critic.trainee.params, segment),
            (kind.estimate, (rows, rows), state.returns, segment),
            (kind.train_critic, state.critic, segment, draws, rows, updates),
            (kind.log_probs, state.actor.trainee.params, segment),
        ]
        return [(program_of(self, method), context, *args) for method, *args in stages]

    @property
    def stops_early(self) -> bool:
        return False

    # What each algorithm decides

    @property
    @abstractmethod
    def gae_lambda(self) -> float: ...

    def advantages(self, steps: Columns, reward: Array, value: Array, next_value: Array) -> Array:
        ends, gamma = (steps.terminated > 0, steps.ended), self.settings.gamma
        return formulas.gae(reward, value, next_value, *ends, gamma=gamma, lam=self.gae_lambda)

    def objective(
        self, state: ActorState, log_prob: Array, old_log_prob: Array, advantage: Array
    ) -> tuple[Array, dict[str, Array]]:
        """What to maximise, and metrics, for each transition. This is the policy gradient."""
        return log_prob * advantage, {}

    def goes_on(self, metrics: dict[str, Array]) -> Array:
        """Whether the minibatch with these metrics should still be learned from."""
        return True

    def adapted(self, state: ActorState, metrics: dict[str, Array]) -> ActorState:
        return state

    # The stages, each a program

    def _steps(self, segment: Segment) -> Columns:
        flat = Segment(*(x if x is None else x.reshape(self.segment_size, -1) for x in segment))
        return Columns.of(self.interface, flat)

    def _value(self, params: list[Array], frame: Frame) -> Array:
        return self.critic(params, self.actor.features(self.scaling, frame))[:, 0]

    def _judge(self, params: list[Array], frame: Frame, action: Array) -> tuple[Array, ...]:
        outputs = self.actor.outputs(params, self.scaling, frame)
        judged = self.policy.judge(outputs, params[-1], self.interface.mask(frame), action)
        if not self.policy.n_continuous:
            return *judged, jnp.zeros(len(outputs))
        spread = jnp.exp(self.policy.gaussian(outputs, params[-1])[1]).mean(axis=-1)
        return *judged, jnp.broadcast_to(spread, len(outputs))

    def _in_chunks(self, function: Callable[..., Array], *columns: Tree) -> Array:
        """Apply to a whole rollout, in pieces that fit in the cache (or, for images, in memory)."""
        size = self.segment_size
        if size <= CHUNK:
            return function(*columns)

        def one(index: Array, results: Array) -> Array:
            start = jnp.minimum(index * CHUNK, size - CHUNK)
            piece = jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, start, CHUNK), columns)
            return jax.lax.dynamic_update_slice_in_dim(results, function(*piece), start, 0)

        return jax.lax.fori_loop(0, -(-size // CHUNK), one, jnp.zeros(size))

    @stage()
    def log_probs(self, flat: Array, segment: Segment) -> Array:
        params, steps = self.actor.network.unpack(flat), self._steps(segment)
        return self._in_chunks(lambda *x: self._judge(params, *x)[0], steps.frame, steps.action)

    @stage()
    def values_of(self, flat: Array, segment: Segment) -> tuple[Array, Array]:
        """The value of each frame and of each next frame, in the critic's own units."""
        if not self.has_critic:
            return jnp.zeros(self.segment_size), jnp.zeros(self.segment_size)
        steps = self._steps(segment)
        params, size, n_envs = self.critic.unpack(flat), self.segment_size, self.settings.n_envs
        value = self._in_chunks(lambda frame: self._value(params, frame), steps.frame)
        # A next frame is the following step's frame, except at a time limit and at the end.
        apart = (steps.truncated > 0) | (jnp.arange(size) >= size - n_envs)
        chunk = min(size, max(32, 2 * n_envs))

        count, rows = apart.sum(), jnp.zeros(size + chunk, np.int32)
        rows = rows.at[jnp.where(apart, apart.cumsum(), 0) - 1].set(np.arange(size))

        def fill(index: Array, next_value: Array) -> Array:
            picked = jax.lax.dynamic_slice_in_dim(rows, index * chunk, chunk)
            found = self._value(params, jax.tree.map(lambda x: x[picked], steps.next_frame))
            return next_value.at[picked].set(found)

        return value, jax.lax.fori_loop(0, -(-count // chunk), fill, jnp.roll(value, -n_envs))

    @stage(light=True)
    def estimate(self, values: tuple[Array, Array], returns: Array, segment: Segment) -> Tree:
        """Advantages for the actor, and targets for the critic."""
        s, steps, seen = self.settings, self._steps(segment), Moments(*returns)
        value, next_value = values
        if self.has_critic and s.normalize_reward:
            # Before any return is known the spread is 0, so the reward's unit never matters.
            value, next_value = (seen.mean + jnp.sqrt(seen.variance) * x for x in values)
        shape = segment.table.shape[:2]
        advantage = self.advantages(
            Columns.of(self.interface, segment),
            *(x.reshape(shape) for x in (learned_reward(s, steps.reward), value, next_value)),
        ).ravel()
        target, clipped = formulas.clamp(advantage + value, s.value_target_clip)

        rows = jnp.stack([target, advantage, target - value, value, clipped])
        weight = steps.real / jnp.maximum(steps.real.sum(), 1)
        means = rows @ weight
        variances = (rows - means[:, None]) ** 2 @ weight
        seen = seen.merged(Moments(steps.real.sum(), means[0], variances[0]))
        if s.normalize_reward:
            spread = _safe_root(seen.variance, seen.mean)
            target, advantage = (target - seen.mean) / spread, advantage / spread
        else:
            spread = jnp.ones(())
        samples = advantage[np.linspace(0, len(target) - 1, min(N_SAMPLES, len(target)), dtype=int)]
        if s.normalize_advantage and self.segment_size > 1:
            advantage = (spread * advantage - means[1]) / _safe_root(variances[1], means[1])
        explained = jnp.where(variances[0] > 0, 1 - variances[2] / variances[0], 0).clip(-100)
        summary = jnp.stack([explained, jnp.sqrt(variances[1]) / spread, means[3], means[4]])
        return advantage, target, jnp.stack(seen), (summary, samples)

    def _minibatches(
        self, segment: Segment, order: Array, *extras: Array
    ) -> Callable[[Array], Minibatch]:
        steps, width, size = self._steps(segment), self.interface.width, self.segment_size
        columns = jnp.stack([steps.real, *extras], axis=1)
        table = jnp.concatenate([steps.frame.vector, steps.action, columns], axis=1)

        def minibatch(index: Array) -> Minibatch:
            rows, pixels, inside = table, steps.frame.pixels, True
            if self.batch_size < size:
                picked = order[index]
                inside = picked < size
                rows = table.at[picked].get(mode="clip", wrap_negative_indices=False)
                pixels = None if pixels is None else pixels.at[picked].get(mode="clip")
            first = width + self.interface.actions.width
            real, *extras = (rows[:, column] for column in range(first, rows.shape[1]))
            weight = real * inside
            weight /= jnp.maximum(weight.sum(), 1)
            return Minibatch(
                Frame(rows[:, :width], pixels), weight, rows[:, width:first], tuple(extras)
            )

        return minibatch

    def _distance(self, params: list[Array], index: Array) -> Array:
        """The cloning loss, on demonstrations that differ for each minibatch of each segment."""
        size = min(self.batch_size, CHUNK)
        first = self.cues.draw.astype(np.int32) * self.n_epochs + index * size
        picks = guidance.scattered(first + np.arange(size, dtype=np.int32))
        shown = self.guidance.sample(self.interface, picks, self.settings, 1)
        return guidance.distance(self.actor, params, self.scaling, shown)

    @stage(replaces=True)
    def train_actor(
        self,
        state: ActorState,
        segment: Segment,
        order: Array,
        advantage: Array,
        old_log_prob: Array,
    ) -> tuple[ActorState, Array, Array]:
        s, network = self.settings, self.actor.network
        minibatch = self._minibatches(segment, order, advantage, old_log_prob)
        names = self.metrics[: len(self._actor_metrics) + bool(self.policy.n_continuous)]
        per_row = [name for name in names if name != "actor_grad_norm"]

        def loss(params: list[Array], batch: Minibatch, index: Array) -> tuple[Array, Array]:
            advantage, old_log_prob = batch.extras
            log_prob, entropy, spread = self._judge(params, batch.frame, batch.action)
            gain, rows = self.objective(state, log_prob, old_log_prob, advantage)
            rows |= {"policy_loss": -gain, "entropy": entropy, "action_std": spread}
            rows["approx_kl"] = _approx_kl(log_prob, old_log_prob)
            means = jnp.stack([rows[name] for name in per_row]) @ batch.weight
            total = -jnp.vdot(gain + s.ent_coef * entropy, batch.weight)
            if self.guidance:
                total += self.cues.cloning * self._distance(params, index)
            return total, means

        # The counts and sums travel as one array. With more than eight small set-up operations,
        # XLA hands the program to a thread pool, where it often shares a core with the critic.
        def step(carry: Tree) -> Tree:
            trainee, sums = carry
            index, params = sums[0].astype(np.int32), network.unpack(trainee.params)
            gradient, means = jax.grad(loss, has_aux=True)(params, minibatch(index), index)
            rate = s.learning_rate * self.cues.lr_factor * self.cues.learning * self.cues.acting
            moved, norm = trainee.descend(gradient, rate, s.max_grad_norm)
            taken = (index == 0) | self.goes_on(dict(zip(per_row, means, strict=True)))
            if self.stops_early:
                moved = jax.tree.map(lambda new, old: jnp.where(taken, new, old), moved, trainee)
            return moved, sums + jnp.concatenate([jnp.stack([1.0, taken, norm]), means])

        trainee, (tried, updates, *sums) = jax.lax.while_loop(
            lambda carry: (carry[1][0] < len(order)) & (carry[1][0] == carry[1][1]),
            step,
            (state.trainee, jnp.zeros(3 + len(per_row))),
        )
        metrics = {n: x / tried for n, x in zip(["actor_grad_norm", *per_row], sums, strict=True)}
        if len(order) == 1:  # before its only step the policy had not moved
            moved = _approx_kl(self.log_probs(trainee.params, segment), old_log_prob)
            metrics["approx_kl"] = formulas.weighted_mean(moved, self._steps(segment).real)
        state = self.adapted(state._replace(trainee=trainee), metrics)
        return state, updates, jnp.stack([metrics[name] for name in names])

    @stage(replaces=True)
    def train_critic(
        self,
        state: CriticState,
        segment: Segment,
        order: Array,
        target: Array,
        updates: Array | None,
    ) -> tuple[CriticState, Array]:
        s, minibatch = self.settings, self._minibatches(segment, order, target)
        lowest, waited, factor = state.plateau
        rate = s.critic_learning_rate * self.cues.lr_factor * factor

        def loss(params: list[Array], batch: Minibatch) -> Array:
            return jnp.vdot((self._value(params, batch.frame) - batch.extras[0]) ** 2, batch.weight)

        def step(index: Array, carry: Tree) -> Tree:
            trainee, losses, norms = carry
            value, gradient = jax.value_and_grad(loss)(
                self.critic.unpack(trainee.params), minibatch(index)
            )
            trainee, norm = trainee.descend(gradient, rate, s.max_grad_norm)
            return trainee, losses + value, norms + norm

        count = len(order) if updates is None else updates.astype(np.int32)
        trainee, losses, norms = jax.lax.fori_loop(0, count, step, (state.trainee, 0.0, 0.0))
        mean_loss, plateau = losses / count, state.plateau
        if s.critic_plateau_patience is not None:
            waited = jnp.where(mean_loss < lowest, 0, waited + 1)
            stuck = waited > s.critic_plateau_patience
            factor = jnp.maximum(jnp.where(stuck, factor / 2, factor), LEAST_PLATEAU_FACTOR)
            plateau = jnp.stack(
                [jnp.minimum(lowest, mean_loss), jnp.where(stuck, 0, waited), factor]
            )
        return CriticState(trainee, plateau), jnp.stack([mean_loss, norms / count, rate])


def _in_turn(first: Callable[[], Tree], second: Callable[[], Tree]) -> tuple[Tree, Tree]:
    return first(), second()


def _safe_root(variance: Array, mean: Array) -> Array:
    """A deviation to divide by, in any unit: rounding errors must not be blown up to size 1."""
    return jnp.sqrt(variance) + 1e-5 * jnp.abs(mean) + 1e-18


def _approx_kl(log_prob: Array, old_log_prob: Array) -> Array:
    """Schulman's estimator (r - 1) - log r, which is never negative."""
    log_ratio = log_ratio_of(log_prob, old_log_prob)
    return jnp.exp(log_ratio) - 1 - log_ratio


def log_ratio_of(log_prob: Array, old_log_prob: Array) -> Array:
    # Far beyond any clip range, and short of where exp overflows.
    return jnp.minimum(log_prob - old_log_prob, 20)
