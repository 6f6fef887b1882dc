"""The standard Atari preprocessing (Machado et al. 2018, arXiv:1709.06009)."""

from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from trimtab.errors import import_extra

LONGEST_GAME = 27_000  # steps: the emulator itself stops after 108,000 frames


def is_atari(spec: EnvSpec) -> bool:
    return str(spec.entry_point).startswith("ale_py")


def make(spec: EnvSpec, args: dict[str, Any]) -> gym.Env[Any, Any]:
    """Four stacked 84 x 84 grey frames. An episode is a whole game, with its true score."""
    ale = import_extra("ale_py", "atari")
    ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
    if (spec.kwargs | args).get("obs_type") == "ram":
        return gym.make(spec, disable_env_checker=True, **args)
    import_extra("cv2", "atari")
    env = gym.make(spec, disable_env_checker=True, **args | {"frameskip": 1})
    env = gym.wrappers.AtariPreprocessing(env, frame_skip=args.get("frameskip", 4))
    return gym.wrappers.FrameStackObservation(env, 4)
