"""Returns, losses and schedules that several algorithms share. Time is the first axis."""

import jax
import jax.numpy as jnp
import numpy as np

from trimtab.arrays import Array
from trimtab.settings.schema import EpsilonSettings


def discounted_sum(term: Array, decay: Array) -> Array:
    """`total[t] = term[t] + decay[t] * total[t + 1]`, with nothing after the last step."""

    def step_back(later: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        total = now[0] + now[1] * later
        return total, total

    return jax.lax.scan(step_back, jnp.zeros_like(term[0]), (term, decay), reverse=True)[1]


def gae(
    reward: Array,
    value: Array,
    next_value: Array,
    terminated: Array,
    ended: Array,
    *,
    gamma: Array,
    lam: Array,
) -> Array:
    """Generalised advantage estimation (Schulman et al. 2016, arXiv:1506.02438).

    `next_value[t]` is the value of what step `t` led to, before any reset.
    """
    # A time limit stops the episode, not the future: only termination drops the bootstrap.
    surprise = reward + jnp.where(terminated, 0, gamma * next_value) - value
    return discounted_sum(surprise, jnp.where(ended, 0, gamma * lam))


def returns_until_cut(
    reward: Array, terminated: Array, ended: Array, gamma: Array, at_cut: Array
) -> tuple[Array, Array]:
    """The discounted rewards that were really obtained, and the discounted `at_cut` beyond them.

    A cut is a time limit or the end of the segment, where the rest of the return is unknown.
    """
    cut = jnp.asarray(ended).at[-1].set(True) & ~terminated
    terms = jnp.stack([reward, jnp.where(cut, gamma * at_cut, 0)], axis=1)
    totals = discounted_sum(terms, jnp.where(ended, 0, gamma)[:, None])
    return totals[:, 0], totals[:, 1]


def n_step_return(
    reward: Array, terminated: Array, goes_on: Array, gamma: Array
) -> tuple[Array, Array, Array]:
    """Sums up to n rewards. `goes_on[k]` says that step k + 1 follows step k in one episode.

    Returns the sum, the discount of the value to bootstrap from, and the last step taken.
    """
    alive, discount = jnp.ones_like(terminated[0]), jnp.ones_like(reward[0])
    total, last = jnp.zeros_like(discount), jnp.zeros(discount.shape, jnp.int32)
    for k in range(len(reward)):
        total += jnp.where(alive, discount * reward[k], 0)
        discount = jnp.where(alive, jnp.where(terminated[k], 0, gamma * discount), discount)
        last = jnp.where(alive, k, last)
        alive &= goes_on[k]
    return total, discount, last


def weighted_mean(x: Array, weight: Array) -> Array:
    return jnp.vdot(x, weight) / jnp.maximum(weight.sum(), 1)


def clamp(target: Array, bound: Array | None) -> tuple[Array, Array]:
    """Value targets within the bound, and which of them it cut."""
    if bound is None:
        return target, jnp.zeros_like(target)
    return target.clip(-bound, bound), (jnp.abs(target) > bound).astype(target.dtype)


def epsilon(settings: EpsilonSettings, progress: Array) -> Array:
    first, last = settings.exploration_initial_eps, settings.exploration_final_eps
    if not settings.exploration_fraction:
        return np.full_like(progress, last)
    return first + (last - first) * np.minimum(progress / settings.exploration_fraction, 1)
