"""Words a fix for the trainer that wrote the log."""

from typing import Any

from trimtab.diagnosis.history import History
from trimtab.diagnosis.trainers import CLEANRL, CLEANRL_SETTINGS, OWN_LOOP, SB3

# What they do instead of those of our settings that they lack
_INSTEAD = {
    SB3: {
        "normalize_obs": "wrap the environment in VecNormalize",
        "normalize_reward": "wrap the environment in VecNormalize",
        "log_std_init": "give log_std_init={} in policy_kwargs",
        "action_noise": "give a NormalActionNoise with a sigma of {}",
    },
    CLEANRL: {
        "normalize_obs": "wrap the environment in NormalizeObservation",
        "normalize_reward": "wrap the environment in NormalizeReward",
        "log_std_init": "start actor_logstd at {}",
    },
}


def translated(history: History, advice: str, fix: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """A fix's text, with how to carry it out in the run's own trainer, and its settings."""
    if history.is_own or not fix:
        return advice, fix
    instead, ways = _INSTEAD.get(history.trainer, {}), []
    if "log_std_init" in fix and history.action_unit != 1:
        ways.append("wrap the environment in RescaleAction(env, -1, 1)")
    for name, value in fix.items():
        if name in instead:
            ways.append(instead[name].format(value))
        elif history.trainer == CLEANRL:
            ways.append(_cleanrl_flag(history, name, value))
        else:
            ways.append(f"{name}={value!r}")
    where = "your loop" if history.trainer == OWN_LOOP else history.trainer
    return f"{advice} In {where}: {', '.join(dict.fromkeys(ways))}", fix


def _cleanrl_flag(history: History, name: str, value: Any) -> str:
    if value == "auto":
        return "--autotune"
    theirs = CLEANRL_SETTINGS.get(name, name)
    theirs = "policy_lr" if name == "learning_rate" and history.algo == "sac" else theirs
    return f"--{theirs.replace('_', '-')}" + ("" if value is True else f" {value}")
