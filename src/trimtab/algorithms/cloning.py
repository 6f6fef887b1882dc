"""The loss that draws a policy towards demonstrated actions, for every kind of head."""

import jax.numpy as jnp
import optax

from trimtab.arrays import Array
from trimtab.nets.actor import Actor
from trimtab.nets.heads import Greedy, Stochastic

# Errors above this count in proportion, so that where a demonstrator turns either left or right,
# the clone takes one of the two and not their mean. The action's bounds are -1 and 1.
HUBER = 0.05
TEMPERATURE = 0.2  # makes logits of Q-values: a demonstrated action leads by a few times this


def cloning_loss(
    actor: Actor,
    outputs: Array,
    free: Array,
    mask: Array | None,
    action: Array,
    huber: float = HUBER,
) -> Array:
    """For each row, how far the policy is from the action. Exploration noise plays no part."""
    head, codec = actor.head, actor.interface.actions
    if isinstance(head, Greedy):
        legal = None if mask is None else head.allowed(mask)
        taken = head.index(action)[:, None]
        return _cross_entropy((head.n_outputs,), outputs / TEMPERATURE, legal, taken)
    loss, n = jnp.zeros(len(outputs)), codec.n_continuous
    if n:
        best, shown = head.act(outputs, free, mask, None, None)[:, :n], action[:, :n]
        # Actions are clipped, so beyond a bound is as good as on it.
        on_bound = jnp.abs(shown) >= codec.reach * (1 - 1e-6)
        beyond = on_bound & (best * jnp.sign(shown) > codec.reach)
        errors = optax.huber_loss(best, shown, delta=huber) / huber
        loss += jnp.where(beyond, 0, errors).sum(axis=1)
    if codec.choices:
        loss += _cross_entropy(codec.choices, outputs[:, n:], mask, action[:, n:])
    return loss


def _cross_entropy(
    choices: tuple[int, ...], logits: Array, mask: Array | None, taken: Array
) -> Array:
    return -Stochastic(0, choices).judge(logits, None, mask, taken)[0]
