"""What commands.py times, as Stable-Baselines3 does it: commands_sb3.py FUNCTION ARGUMENTS

ARGUMENTS is a JSON list. Each function takes a world of commands.py and the saved model's path.
"""

import json
import sys
from functools import partial

import gymnasium as gym
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import trimtab


def environments(world, count, **args):
    def build():
        env = trimtab.make_env(world["env"], **args)
        limit = world["settings"].get("max_episode_steps")
        return gym.wrappers.TimeLimit(env, limit) if limit else env

    return make_vec_env(build, count)


def loaded(world, path, env=None):
    torch.set_num_threads(world["threads"])
    return getattr(sb3, world["algo"].upper()).load(path, env, device="cpu")


def prepare(world, path):
    settings = dict(world["settings"])
    settings.pop("max_episode_steps", None)
    shape = {"net_arch": settings.pop("net_arch")}
    policy = "CnnPolicy" if world["env"].startswith("ALE") else "MlpPolicy"
    envs = environments(world, settings.pop("n_envs"))
    model = getattr(sb3, world["algo"].upper())(policy, envs, policy_kwargs=shape, **settings)
    save(model.learn(world["steps"]), path)


def save(model, path):
    model.save(path)
    if hasattr(model, "replay_buffer"):
        model.save_replay_buffer(f"{path}.buffer")


def load(world, path):
    model = loaded(world, path)
    model.predict(model.observation_space.sample(), deterministic=True)


def score(world, model, episodes, **args):
    """Several environments share each call of the network, which is far faster than one."""
    evaluate_policy(model, environments(world, min(episodes, world["lanes"]), **args), episodes)


def evaluate(world, path, episodes):
    score(world, loaded(world, path), episodes)


def robustness(world, path, episodes, name, values):
    at = partial(score, world, loaded(world, path), episodes)
    for args in ({}, *({name: value} for value in values)):
        at(**args)


def resume(world, path, steps, episodes):
    model = loaded(world, path, environments(world, world["settings"]["n_envs"]))
    if hasattr(model, "replay_buffer"):
        model.load_replay_buffer(f"{path}.buffer")
    save(model.learn(steps, reset_num_timesteps=False), f"{path}-resumed")
    score(world, model, episodes)


if __name__ == "__main__":
    globals()[sys.argv[1]](*json.loads(sys.argv[2]))
