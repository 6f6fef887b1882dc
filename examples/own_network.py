"""Train with a network of your own, and load it again."""

import equinox as eqx
import jax

import trimtab


class Residual(eqx.Module):
    """Maps one scaled observation to features. trimtab adds the layers of `net_arch`."""

    widen: eqx.nn.Linear
    block: eqx.nn.MLP

    def __init__(self, shape, key):
        first, second = jax.random.split(key)
        self.widen = eqx.nn.Linear(shape[0], 32, key=first)
        self.block = eqx.nn.MLP(32, 32, 32, depth=1, key=second)

    def __call__(self, observation):
        x = jax.nn.relu(self.widen(observation))
        return x + self.block(x)


run = trimtab.train("CartPole-v1", algo="ppo", steps=30_000, network=Residual, net_arch=[])
policy = trimtab.load(run.path, network=Residual)
print(policy.act([0.0, 0.0, 0.1, 0.0]))
