"""Advantage actor-critic (Mnih et al. 2016, arXiv:1602.01783).

One policy-gradient step on each short rollout, weighted by advantages from a critic.
"""

from trimtab.algorithms.on_policy import OnPolicy
from trimtab.settings.schema import A2CSettings


class A2C(OnPolicy):
    """The shared on-policy learner as it stands: GAE, and one step on the whole rollout."""

    settings: A2CSettings

    @property
    def gae_lambda(self) -> float:
        return self.settings.gae_lambda
