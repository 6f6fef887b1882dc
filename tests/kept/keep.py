"""Writes the runs of the current format beside this file: `python tests/kept/keep.py`.

Run it once, for the release that brings a new format. It never replaces a kept run.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import trimtab
from trimtab.runs import files, folder

SHORT = {"max_episode_steps": 25, "probe_steps": 200, "eval_episodes": 3, "eval_every": 1024}
ON_POLICY = {"net_arch": [8, 8], "n_envs": 2, "n_steps": 16, "learning_rate": 0.01}
OFF_POLICY = {"net_arch": [8, 8], "batch_size": 16, "learning_starts": 64, "train_freq": 8}
STEPPED = {"compiled": False}
# Each has a budget of 4,096 steps. Those in STOPPED are kept before its end.
RUNS = {
    "q-learning": ("FrozenLake-v1", "q-learning", {"env_args": {"reward_schedule": (1, -1, -0.1)}}),
    "dqn": (
        "CartPole-v1",
        "dqn",
        OFF_POLICY
        | {"buffer_size": 200, "target_update_interval": 48, "gamma": 0.8, "gradient_steps": 8},
    ),
    "reinforce": ("CartPole-v1", "reinforce", ON_POLICY | STEPPED),
    "a2c": ("Blackjack-v1", "a2c", ON_POLICY | {"history": 2}),
    "ppo": ("Pendulum-v1", "ppo", ON_POLICY | {"batch_size": 16, "n_epochs": 2}),
    "ppo-pixels": ("corridor:Corridor", "ppo", ON_POLICY | {"batch_size": 16, "n_epochs": 2}),
    "sac": ("Pendulum-v1", "sac", OFF_POLICY | STEPPED | {"buffer_size": 200}),
    "td3": ("Pendulum-v1", "td3", OFF_POLICY | {"buffer_size": 300}),
}
STOPPED = ("q-learning", "dqn", "a2c", "ppo", "sac")


def decisions(run, env_name, which):
    """What a policy does along random play, in which observations vary more than in its own."""
    policy, env, steps = trimtab.load(run, which), trimtab.make_env(env_name), []
    env.action_space.seed(0)
    for seed in range(6):
        (observation, info), starts = env.reset(seed=seed), True
        policy.reset()
        for _ in range(4):
            mask = info.get("action_mask")
            steps.append(
                {
                    "starts": starts,
                    "observation": env.observation_space.to_jsonable([observation]),
                    "mask": None if mask is None else mask.tolist(),
                    "action": env.action_space.to_jsonable([policy.act(observation, mask)])[0],
                }
            )
            legal = () if mask is None else (mask.astype("int8"),)
            observation, _, ended, _, info = env.step(env.action_space.sample(*legal))
            starts = False
            if ended:
                break
    return steps


def keep(name, env, algo, settings):
    run = trimtab.train(
        env,
        algo,
        4096,
        out=name,
        callback=lambda row: name not in STOPPED or row["step"] < 2000,
        preset=False,
        workers=1,
        quiet=True,
        **SHORT | settings,
    )
    (run.path / folder.LOCK).unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(run.path, Path(scratch, name))
        resumed = trimtab.resume(copy, run.steps + 64, workers=1, quiet=True)
        params = trimtab.load(resumed, "last").weights.params
    expected = {
        "steps": run.steps,
        "decisions": {which: decisions(run, env, which) for which in ("best", "last")},
        "evaluation": run.evaluate(5, seed=0).mean,
        "resumed": {"steps": resumed.steps, "updates": resumed.updates, "params": params.tolist()},
    }
    Path(f"{name}.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    place = Path(__file__).parent / f"format-{files.FORMAT}"
    place.mkdir()
    os.chdir(place)
    for name, case in RUNS.items():
        keep(name, *case)
