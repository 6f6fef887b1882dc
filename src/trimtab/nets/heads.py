"""From a network's outputs to actions.

Each head draws its noise ahead of time, so that acting is a pure function. Without noise it
gives its best action. `explore` is the chance of a random action: epsilon, 1 in a warm-up, or None.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from math import log, pi, prod
from typing import TypeAlias

import numpy as np

from trimtab.arrays import Array, namespace
from trimtab.nets.table import digits_of, mixed_radix

FORBIDDEN = -1e30  # finite, so that 0 times it is still 0
_HALF_LOG_TAU = 0.5 * log(2 * pi)


def gaussian_log_density(standardised: Array, log_std: Array) -> Array:
    return (-0.5 * standardised**2 - log_std - _HALF_LOG_TAU).sum(axis=-1)


def _normal(rng: np.random.Generator, shape: tuple[int, ...], width: int) -> Array:
    return rng.standard_normal((*shape, width), np.float32)


@dataclass(frozen=True)
class Stochastic:
    """A Gaussian over the continuous entries, and a softmax for each choice."""

    n_continuous: int
    choices: tuple[int, ...]
    tanh_mean: bool = False
    state_sigma: bool = False
    min_sigma: float = 0.001

    @property
    def n_outputs(self) -> int:
        return sum(self.choices) + self.n_continuous * (1 + self.state_sigma)

    @property
    def n_free(self) -> int:
        return 0 if self.state_sigma else self.n_continuous

    @cached_property
    def _groups(self) -> list[slice]:
        return [slice(*span) for span in pairwise(accumulate(self.choices, initial=0))]

    def gaussian(self, outputs: Array, free: Array) -> tuple[Array, Array]:
        """The mean and the log deviation. The outputs hold means, logits, then deviations."""
        xp, n = namespace(outputs), self.n_continuous
        mean = xp.tanh(outputs[:, :n]) if self.tanh_mean else outputs[:, :n]
        if self.state_sigma:
            return mean, xp.log(xp.logaddexp(outputs[:, -n:], 0) + self.min_sigma)
        return mean, xp.maximum(free, log(self.min_sigma))

    def logits(self, outputs: Array, mask: Array | None) -> Array:
        logits = outputs[:, self.n_continuous : self.n_continuous + sum(self.choices)]
        return logits if mask is None else namespace(outputs).where(mask > 0, logits, FORBIDDEN)

    def noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        normal = _normal(rng, shape, self.n_continuous)
        if not self.choices:
            return normal
        gumbel = -np.log(rng.standard_exponential((*shape, sum(self.choices)), np.float32) + 1e-20)
        return np.concatenate([normal, gumbel], axis=-1)

    def act(
        self, outputs: Array, free: Array, mask: Array | None, noise: Array | None, explore: Array
    ) -> Array:
        xp, n, parts = namespace(outputs), self.n_continuous, []
        if explore is not None:
            outputs, free = outputs * (1 - explore), free * (1 - explore)
        if n:
            mean, log_std = self.gaussian(outputs, free)
            parts.append(mean if noise is None else mean + xp.exp(log_std) * noise[:, :n])
        if self.choices:
            scores = self.logits(outputs, mask)
            scores = scores if noise is None else scores + noise[:, n:]
            parts += [scores[:, group].argmax(axis=1, keepdims=True) for group in self._groups]
        if len(parts) == 1:
            return parts[0].astype(np.float32, copy=False)
        return xp.concatenate(parts, axis=1, dtype=np.float32)

    def judge(
        self, outputs: Array, free: Array, mask: Array | None, action: Array
    ) -> tuple[Array, Array]:
        """The log probability of each action, and the entropy of its distribution."""
        xp, n = namespace(outputs), self.n_continuous
        log_prob = entropy = xp.zeros(len(outputs), np.float32)
        if n:
            mean, log_std = self.gaussian(outputs, free)
            log_prob = gaussian_log_density((action[:, :n] - mean) * xp.exp(-log_std), log_std)
            entropy = entropy + (log_std + 0.5 + _HALF_LOG_TAU).sum(axis=-1)
        logits = self.logits(outputs, mask)
        for column, group in enumerate(self._groups, n):
            shifted = logits[:, group] - logits[:, group].max(axis=1, keepdims=True)
            log_p = shifted - xp.log(xp.exp(shifted).sum(axis=1, keepdims=True))
            taken = action[:, column, None] == np.arange(log_p.shape[1], dtype=np.float32)
            log_prob = log_prob + xp.where(taken, log_p, 0).sum(axis=1)
            entropy = entropy - (xp.exp(log_p) * log_p).sum(axis=1)
        return log_prob, entropy


@dataclass(frozen=True)
class Greedy:
    """Epsilon-greedy over one value for each combination of choices."""

    choices: tuple[int, ...]
    n_free = 0

    @property
    def n_outputs(self) -> int:
        return prod(self.choices)

    @cached_property
    def combinations(self) -> Array:
        return digits_of(np.arange(self.n_outputs), self.choices)

    def index(self, action: Array) -> Array:
        return mixed_radix(action, self.choices)

    def allowed(self, mask: Array) -> Array:
        if len(self.choices) == 1:
            return mask > 0
        offsets = np.cumsum([0, *self.choices[:-1]])
        return (mask[..., self.combinations + offsets] > 0).all(axis=-1)

    def legal(self, values: Array, mask: Array | None) -> Array:
        """The values, with every masked action below all others."""
        return (
            values if mask is None else namespace(values).where(self.allowed(mask), values, -np.inf)
        )

    def noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.random((*shape, 1 + self.n_outputs), np.float32)

    def act(
        self, outputs: Array, free: Array, mask: Array | None, noise: Array | None, explore: Array
    ) -> Array:
        xp, scores = namespace(outputs), self.legal(outputs, mask)
        if noise is not None:
            # A lottery among the best actions, or among all legal ones. Without it, ties would
            # go to the first action, and an agent with a blank table would never move.
            bar = scores.max(axis=1, keepdims=True)
            if explore is not None:
                bar = xp.where(noise[:, :1] < explore, 3 * FORBIDDEN, bar)
            scores = xp.where(scores >= bar, noise[:, 1:], -1)
        return digits_of(scores.argmax(axis=1), self.choices).astype(np.float32)


def _or_uniform(action: Array, noise: Array, explore: Array) -> Array:
    if explore is None:
        return action
    return namespace(action).where(explore > 0, noise[:, action.shape[1] :], action)


@dataclass(frozen=True)
class _Bounded:
    n_continuous: int
    n_free = 0

    def noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        uniform = 2 * rng.random((*shape, self.n_continuous), np.float32) - 1
        return np.concatenate([_normal(rng, shape, self.n_continuous), uniform], axis=-1)


@dataclass(frozen=True)
class Squashed(_Bounded):
    """The tanh of a Gaussian (Haarnoja et al. 2018, arXiv:1801.01290, appendix C)."""

    @property
    def n_outputs(self) -> int:
        return 2 * self.n_continuous

    def _draw(self, outputs: Array, normal: Array) -> tuple[Array, Array]:
        xp, n = namespace(outputs), self.n_continuous
        log_std = outputs[:, n:].clip(-10, 2)
        return outputs[:, :n] + xp.exp(log_std) * normal, log_std

    def sample(self, outputs: Array, normal: Array) -> tuple[Array, Array]:
        """Actions and their log probabilities."""
        xp = namespace(outputs)
        raw, log_std = self._draw(outputs, normal)
        # log(1 - tanh(x)^2), in a form that holds for large x
        log_slope = 2 * (log(2) - xp.abs(raw) - xp.log1p(xp.exp(-2 * xp.abs(raw))))
        return xp.tanh(raw), gaussian_log_density(normal, log_std + log_slope)

    def act(
        self, outputs: Array, free: Array, mask: Array | None, noise: Array | None, explore: Array
    ) -> Array:
        xp, n = namespace(outputs), self.n_continuous
        if noise is None:
            return xp.tanh(outputs[:, :n])
        return _or_uniform(xp.tanh(self._draw(outputs, noise[:, :n])[0]), noise, explore)


@dataclass(frozen=True)
class Deterministic(_Bounded):
    """One action, with Gaussian noise added to explore."""

    action_noise: float

    @property
    def n_outputs(self) -> int:
        return self.n_continuous

    def act(
        self, outputs: Array, free: Array, mask: Array | None, noise: Array | None, explore: Array
    ) -> Array:
        xp = namespace(outputs)
        action = xp.tanh(outputs)
        if noise is None:
            return action
        action = action + self.action_noise * noise[:, : self.n_continuous]
        return _or_uniform(action.clip(-1, 1), noise, explore)


Head: TypeAlias = Stochastic | Greedy | Squashed | Deterministic
