"""A callback that adds to a Stable-Baselines3 run what its logs lack."""

from os import PathLike
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from gymnasium import spaces

from trimtab.diagnosis import trainers
from trimtab.errors import InputError
from trimtab.runs.findings import Diagnosis
from trimtab.settings.schema import ALGORITHMS
from trimtab.trainers.recorder import Recorder

try:
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.logger import TensorBoardOutputFormat
    from stable_baselines3.common.preprocessing import is_image_space
except ImportError:
    raise InputError("SB3Callback needs Stable-Baselines3: pip install stable-baselines3") from None

_NEAREST = {"MaskablePPO": "ppo", "RecurrentPPO": "ppo", "DDPG": "td3", "TQC": "sac"}
_LEARNED = {
    tag: meaning for tag, meaning in trainers.TAGS[trainers.SB3].items() if "/ep_" not in tag
}


def _settings(model: Any, algo: str) -> dict[str, Any]:
    known = ALGORITHMS[algo].model_fields if algo in ALGORITHMS else {}
    found = {name: getattr(model, name) for name in (*known, "use_sde") if hasattr(model, name)}
    if noise := found.get("action_noise"):
        sigma = getattr(getattr(noise, "base_noise", noise), "_sigma", None)
        found["action_noise"] = repr(noise) if sigma is None else float(np.mean(sigma))
    if "train_freq" in found:
        count, unit = found["train_freq"]
        found["train_freq"] = count if unit.value == "step" else f"{count} {unit.value}"
    if scaler := model.get_vec_normalize_env():
        found |= {"normalize_obs": scaler.norm_obs, "normalize_reward": scaler.norm_reward}
    # A schedule takes the share of the budget that is left.
    return {name: x(1.0) if callable(x) else x for name, x in found.items()}


def _unscaled(model: Any) -> list[str | None]:
    """The parts of an observation that reach the network as they are. Choices become one-hot."""
    parts = getattr(model.observation_space, "spaces", {None: model.observation_space})
    return [
        key
        for key, space in parts.items()
        if isinstance(space, spaces.Box)
        and not (is_image_space(space) and model.policy.normalize_images)
    ]


class _Recorder(Recorder):
    trainer = trainers.SB3

    def __init__(self, model: Any, out: Any, steps: int, quiet: bool) -> None:
        self._first_step, self._squashes = model.num_timesteps, model.policy.squash_output
        self._scaler, self._unscaled = model.get_vec_normalize_env(), _unscaled(model)
        self._monitored = False
        self._infos: list[dict[str, Any]] = []
        self._squares = self._count = 0.0
        kind = type(model).__name__
        algo = _NEAREST.get(kind, kind.lower())
        env = getattr(model.env.unwrapped, "envs", [model.env])[0]
        named = algo if algo in ALGORITHMS else None
        super().__init__(out, env, named, steps=steps, quiet=quiet, **_settings(model, algo))
        # A later call of `learn` finds its environments in the middle of their episodes.
        self._whole = np.full(model.n_envs, not model.num_timesteps)

    def _described(self, env: Any, *about: Any) -> trainers.Recording:
        recording, acted = super()._described(env, *about), env.action_space
        if not isinstance(acted, spaces.Box) or self._squashes:
            return recording
        # PPO and A2C keep their noise in the units of the environment.
        unit = float(np.mean(acted.high.astype(float) - acted.low) / 2)
        return recording.model_copy(update={"action_unit": unit or 1.0})

    def stepped(self, now: dict[str, Any]) -> None:
        """`now` holds the local variables of the model's `collect_rollouts`."""
        rewards = self._scaler.get_original_reward() if self._scaler else now["rewards"]
        self._squares += float(np.square(rewards, dtype=float).sum())
        self._count += len(rewards)
        truncated = terminated = now["dones"]
        if terminated.any():
            self._infos = infos = now["infos"]
            self._monitored |= any("episode" in info for info in infos)
            truncated = np.array([info.get("TimeLimit.truncated", False) for info in infos])
            terminated = terminated & ~truncated
            self._sums.add("reward_size", (self._squares / self._count) ** 0.5 or 1.0)
        seen = {key: now["new_obs"][... if key is None else key] for key in self._unscaled}
        self.step(seen, now.get("clipped_actions", now["actions"]), rewards, terminated, truncated)

    def _episode(self, place: int) -> tuple[float, float] | None:
        """A Monitor knows the real episode, where wrappers clip rewards or end one at each life."""
        if self._monitored:
            episode = self._infos[place].get("episode")
            return episode and (float(episode["r"]), float(episode["l"]))
        is_whole, self._whole[place] = self._whole[place], True
        return super()._episode(place) if is_whole else None


# When `learn` raises it tells no callback, so the model's next call has to release the folder.
_latest: WeakKeyDictionary[Any, _Recorder] = WeakKeyDictionary()


class SB3Callback(BaseCallback):  # type: ignore[misc]
    """`model.learn(steps, callback=SB3Callback())` records settings, episodes and samples.

    They go to `out`, or else beside the model's TensorBoard log, or else under runs/. The findings
    are printed when `learn` ends, and kept in `diagnosis`.
    """

    def __init__(self, out: str | PathLike[str] | None = None, quiet: bool = False) -> None:
        super().__init__()
        self._out, self._quiet = out, quiet
        self.diagnosis: Diagnosis | None = None

    @property
    def path(self) -> Path:
        return self._recorder.path

    def _on_training_start(self) -> None:
        model, out, formats = self.model, self._out, self.logger.output_formats
        if model in _latest:
            _latest[model]._release()
        if not out and any(isinstance(x, TensorBoardOutputFormat) for x in formats):
            out = Path(self.logger.get_dir(), trainers.BESIDE_SB3)
        elif not out and model.num_timesteps and model in _latest:
            out = _latest[model].path
        budget = self.locals["total_timesteps"]
        self._recorder = _latest[model] = _Recorder(model, out, budget, self._quiet)

    def _on_step(self) -> bool:
        self._recorder.stepped(self.locals)
        return True

    def _on_rollout_end(self) -> None:
        if (buffer := getattr(self.model, "rollout_buffer", None)) is not None:
            self._recorder.update(advantages=buffer.advantages, values=buffer.values)

    def _on_rollout_start(self) -> None:
        """The update before has just logged its metrics."""
        logged = self.logger.name_to_value
        found = {
            name: sign * logged[tag] for tag, (name, sign) in _LEARNED.items() if tag in logged
        }
        if not np.isfinite(found.get("explained_variance", 0)):  # returns that do not vary
            del found["explained_variance"]
        if found:
            self._recorder.update(**found)

    def _on_training_end(self) -> None:
        self._on_rollout_start()
        self.diagnosis = self._recorder.close()
