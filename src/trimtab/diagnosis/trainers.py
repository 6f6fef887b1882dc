"""What other trainers call their metrics and settings, and their logs as histories."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from trimtab.diagnosis import events, folders
from trimtab.diagnosis.history import ON_POLICY, Episodes, History, Series
from trimtab.errors import InputError
from trimtab.runs import files
from trimtab.runs.manifest import Data
from trimtab.settings.spelling import parse_value

SB3, CLEANRL, OWN_LOOP = "Stable-Baselines3", "CleanRL", "a recorded loop"
RECORDING = "recording.json"
BESIDE_SB3 = "trimtab"  # the callback's folder, within Stable-Baselines3's own

# their tag: our metric, and the sign that makes it so
TAGS: dict[str, dict[str, tuple[str, int]]] = {
    SB3: {
        "rollout/ep_rew_mean": ("episode_return", 1),
        "rollout/ep_len_mean": ("episode_length", 1),
        "rollout/success_rate": ("info/is_success", 1),
        "rollout/exploration_rate": ("epsilon", 1),
        "eval/mean_reward": ("eval_return", 1),
        "train/approx_kl": ("approx_kl", 1),
        "train/clip_fraction": ("clip_fraction", 1),
        "train/clip_range": ("clip_range", 1),
        "train/entropy_loss": ("entropy", -1),
        "train/explained_variance": ("explained_variance", 1),
        "train/learning_rate": ("learning_rate", 1),
        "train/std": ("action_std", 1),
        "train/ent_coef": ("temperature", 1),
        "train/loss": ("value_loss", 1),  # DQN's. PPO's is a sum, which the next one replaces.
        "train/value_loss": ("value_loss", 1),
        "train/critic_loss": ("value_loss", 1),
        "train/policy_gradient_loss": ("policy_loss", 1),
        "train/policy_loss": ("policy_loss", 1),
        "train/actor_loss": ("policy_loss", 1),
    },
    CLEANRL: {
        "charts/episodic_return": ("episode_return", 1),
        "charts/episodic_length": ("episode_length", 1),
        "charts/learning_rate": ("learning_rate", 1),
        "charts/epsilon": ("epsilon", 1),
        "losses/approx_kl": ("approx_kl", 1),
        "losses/clipfrac": ("clip_fraction", 1),
        "losses/entropy": ("entropy", 1),
        "losses/explained_variance": ("explained_variance", 1),
        "losses/alpha": ("temperature", 1),
        "losses/value_loss": ("value_loss", 1),
        "losses/td_loss": ("value_loss", 1),
        "losses/qf1_loss": ("value_loss", 1),
        "losses/policy_loss": ("policy_loss", 1),
        "losses/actor_loss": ("policy_loss", 1),
        "losses/q_values": ("q_mean", 1),
        "losses/qf1_values": ("q_mean", 1),
    },
}
# our setting: CleanRL's name. Stable-Baselines3's names are ours.
CLEANRL_SETTINGS = {
    "n_envs": "num_envs",
    "n_steps": "num_steps",
    "n_epochs": "update_epochs",
    "clip_range": "clip_coef",
    "normalize_advantage": "norm_adv",
    "critic_learning_rate": "q_lr",
    "target_update_interval": "target_network_frequency",
    "exploration_initial_eps": "start_e",
    "exploration_final_eps": "end_e",
    "action_noise": "exploration_noise",
}
MOST_POINTS = 2000


class Recording(Data):
    """What recording.json holds."""

    format: int = files.FORMAT
    trainer: str
    label: str
    algo: str | None
    settings: dict[str, Any]
    n_continuous: int | None
    choices: tuple[int, ...]
    longest_episode: int | None
    budget: int | None = None
    action_unit: float = 1.0


def holds_log(path: Path) -> bool:
    return (path / RECORDING).exists() or any(map(Path.is_file, path.glob(events.PATTERN)))


def read(path: Path) -> History:
    """A folder of TensorBoard's events, a recorder's folder, or the first with the second in it."""
    history = History(path, OWN_LOOP, path.absolute().name, None, {})
    if logs := sorted(filter(Path.is_file, path.glob(events.PATTERN))):
        _add_events(history, sorted(map(events.Events, logs), key=lambda log: log.began))
    for place in (path, path / BESIDE_SB3):
        if (place / RECORDING).exists():
            _add_recording(history, place)
    history.algo = history.algo or _algorithm(history)
    # Its on-policy algorithms log their noise wherever actions are continuous.
    if history.trainer == SB3 and history.algo in ON_POLICY and "action_std" not in history:
        history.n_continuous = history.n_continuous or 0
    if "learning_rate" in history:
        rate = float(f"{history['learning_rate'].values.max():.4g}")
        history.settings.setdefault("learning_rate", rate)
    return history


def _add_events(history: History, logs: list[events.Events]) -> None:
    for trainer, tags in TAGS.items():
        found = {tag: events.joined(logs, tag) for tag in tags}
        for tag, (steps, values) in found.items():
            name, sign = tags[tag]
            history.add(name, steps, sign * values)
            if name.endswith("_loss") and not np.isfinite(values).all():
                history.diverged_at = int(steps[np.argmin(np.isfinite(values))])
        if history.series:
            history.trainer = trainer
            break
    else:
        raise InputError(
            f"The TensorBoard log in {history.path} has no scalar that Stable-Baselines3 or CleanRL"
            " writes, such as rollout/ep_rew_mean or charts/episodic_return. If the run has only"
            " just begun, try again later. For a loop of your own, use trimtab.Recorder."
        )
    if history.trainer == CLEANRL:
        _add_cleanrl(history, logs[0].table())
    history.series = {name: each.binned(MOST_POINTS) for name, each in history.series.items()}


def _add_cleanrl(history: History, table: dict[str, str]) -> None:
    ours = {theirs: name for name, theirs in CLEANRL_SETTINGS.items()}
    ours["policy_lr"] = "learning_rate"
    history.settings = {ours.get(name, name): parse_value(text) for name, text in table.items()}
    history.label = table.get("env_id", history.label)
    if isinstance(budget := history.settings.get("total_timesteps"), int):
        history.budget = budget
    if "episode_return" in history:  # it logs each episode
        steps, returns = history["episode_return"]
        unknown = np.full(len(steps), np.nan)
        lengths = history["episode_length"].values if "episode_length" in history else unknown
        history.episodes = Episodes(
            steps, returns, lengths if len(lengths) == len(steps) else unknown, unknown
        )


def _add_recording(history: History, path: Path) -> None:
    try:
        data = json.loads((path / RECORDING).read_bytes())
        version = data["format"]
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise files.Damaged(path / RECORDING, error) from None
    files.check_format(path / RECORDING, version)
    try:
        recording = Recording(**data)
    except ValueError as error:
        raise files.Damaged(path / RECORDING, type(error).__name__) from None
    for name, value in recording:
        if name != "format":
            setattr(history, name, value)
    logged = dict(history.series)
    folders.add_tables(history, path)
    history.drop_replaced()
    if (returns := logged.get("episode_return")) and not _covers(
        history["episode_return"], returns
    ):
        history.series, history.episodes = history.series | logged, None
    # What Stable-Baselines3 then logs is the noise on a layer's weights.
    if (noise := history.series.pop("action_std", None)) and not history.settings.get("use_sde"):
        history.add("action_std", noise.steps, noise.values / history.action_unit)
    if "non_finite_loss" in history:
        history.diverged_at = int(history["non_finite_loss"].steps[0])
    if "non_finite_reward" in history:
        step = history["non_finite_reward"].steps[0]
        history.fault = {"problem": f"before step {step:,.0f}, a reward is not finite"}


def _covers(recorded: Series, logged: Series) -> bool:
    """A callback may have been given to only one of several calls of `learn`."""
    slack = 0.1 * logged.steps[-1]
    return bool(
        recorded.steps[0] < logged.steps[0] + slack
        and recorded.steps[-1] > logged.steps[-1] - slack
    )


def _algorithm(history: History) -> str | None:
    """Each algorithm logs something that no other does."""
    if "clip_fraction" in history:
        return "ppo"
    if "explained_variance" in history or "approx_kl" in history:
        return "a2c"
    if "temperature" in history:
        return "sac"
    if "epsilon" in history or ("q_mean" in history and "policy_loss" not in history):
        return "dqn"
    if "entropy" in history:
        return "a2c" if "value_loss" in history else "reinforce"
    return "td3" if "policy_loss" in history and history.trainer != OWN_LOOP else None
