"""A callback that adds to a Stable-Baselines3 run what its logs lack."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from trimtab.diagnosis import trainers
from trimtab.errors import InputError
from trimtab.runs.findings import Diagnosis
from trimtab.settings.schema import ALGORITHMS
from trimtab.trainers.recorder import Recorder

try:
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.preprocessing import is_image_space
except ImportError:
    raise InputError("SB3Callback needs Stable-Baselines3: pip install stable-baselines3") from None

_NEAREST = {"MaskablePPO": "ppo", "RecurrentPPO": "ppo", "DDPG": "td3", "TQC": "sac"}
_LEARNED = {
    tag: meaning for tag, meaning in trainers.TAGS[trainers.SB3].items() if "/ep_" not in tag
}


class _Recorder(Recorder):
    trainer = trainers.SB3

    def __init__(self, first_step: int, *args: Any, **options: Any) -> None:
        self._first_step = first_step
        super().__init__(*args, **options)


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
        model, kind = self.model, type(self.model).__name__
        algo = _NEAREST.get(kind, kind.lower())
        known = ALGORITHMS[algo].model_fields if algo in ALGORITHMS else {}
        settings = {name: getattr(model, name) for name in known if hasattr(model, name)}
        # A schedule takes the share of the budget that is left.
        settings = {name: x(1.0) if callable(x) else x for name, x in settings.items()}
        self._scaler = model.get_vec_normalize_env()
        if self._scaler:
            scales = self._scaler.norm_obs, self._scaler.norm_reward
            settings |= dict(zip(("normalize_obs", "normalize_reward"), scales, strict=True))
        # It scales pictures itself.
        parts = getattr(model.observation_space, "spaces", {None: model.observation_space})
        self._unscaled = [key for key, space in parts.items() if not is_image_space(space)]
        beside = model.tensorboard_log and Path(self.logger.get_dir(), trainers.BESIDE_SB3)
        out = self._out or beside or (self.path if self.diagnosis and model.num_timesteps else None)
        self._recorder = _Recorder(
            model.num_timesteps,
            out,
            getattr(self.training_env.unwrapped, "envs", [self.training_env])[0],
            algo if known else None,
            steps=self.locals["total_timesteps"],
            quiet=self._quiet,
            **settings,
        )

    def _on_step(self) -> bool:
        now = self.locals
        rewards = self._scaler.get_original_reward() if self._scaler else now["rewards"]
        truncated = terminated = now["dones"]
        if terminated.any():
            truncated = np.array([info.get("TimeLimit.truncated", False) for info in now["infos"]])
            terminated = terminated & ~truncated
        seen = {key: now["new_obs"][... if key is None else key] for key in self._unscaled}
        taken = now.get("clipped_actions", now["actions"])
        self._recorder.step(seen, taken, rewards, terminated, truncated)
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
