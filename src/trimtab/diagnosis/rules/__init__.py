"""The rules, causes before their effects. Each sees behaviour only, never an environment's name."""

from trimtab.diagnosis.history import NETWORKS, ON_POLICY, REPLAY
from trimtab.diagnosis.rule import Rule
from trimtab.diagnosis.rules import exploration, returns, scales, task, updates, values

_STOCHASTIC, _CONTINUOUS = (*ON_POLICY, "sac"), (*ON_POLICY, "sac", "td3")
_RETURNS = ("performance-collapse", "eval-gap")
_POLICY = ("entropy-collapse", "action-saturation", *_RETURNS)
_CRITIC = ("critic-unstable", "q-overestimation", "critic-not-learning")
_ALL = ("updates-too-large", "too-random", "advantage-scale", *_CRITIC, *_POLICY)

RULES = (
    Rule(
        "exploration-too-low", exploration.too_low, (*ON_POLICY, "td3", "dqn", "q-learning"), _ALL
    ),
    Rule("observation-scale", scales.observations, NETWORKS, _ALL),
    Rule("updates-too-small", updates.too_small, None, ("too-random", *_CRITIC, *_RETURNS)),
    Rule("reward-scale", scales.rewards, NETWORKS, _ALL),
    Rule("advantage-scale", scales.advantages, ON_POLICY, _ALL),
    Rule("value-target-clipped", values.clipped, NETWORKS, (*_CRITIC, *_POLICY)),
    Rule("short-horizon", values.short_horizon, None, ("updates-too-large", *_POLICY)),
    Rule("updates-too-large", updates.too_large, None, _ALL),
    Rule("too-random", exploration.too_random, None, (*_CRITIC, *_POLICY)),
    Rule("q-overestimation", values.overestimation, REPLAY, ("critic-not-learning", *_POLICY)),
    Rule("critic-unstable", values.unstable, NETWORKS, (*_CRITIC, *_POLICY)),
    Rule("critic-not-learning", values.not_learning, NETWORKS, _POLICY),
    Rule("sparse-reward", task.sparse_reward, None, _ALL),
    Rule("entropy-collapse", exploration.collapse, _STOCHASTIC, _POLICY),
    Rule("performance-collapse", returns.collapse, None, ("eval-gap", "action-saturation")),
    Rule("eval-gap", returns.eval_gap),
    Rule("action-saturation", exploration.saturation, _CONTINUOUS),
    Rule("timeout-as-terminal", task.timeout_as_terminal),
)
