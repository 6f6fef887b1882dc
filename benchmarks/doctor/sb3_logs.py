"""Trains Stable-Baselines3 with and without faults, and keeps only its own TensorBoard logs."""

import json
from pathlib import Path

import gymnasium as gym
import worlds

DQN = {"learning_rate": 1e-3, "target_update_interval": 250, "learning_starts": 500}
LARGE, SMALL = ["updates-too-large", "entropy-collapse"], ["updates-too-small"]
PPO_INJECTIONS = [
    ({}, []),
    ({"learning_rate": 1e-3, "gamma": 0.95}, []),
    ({"learning_rate": 0.1}, LARGE),
    ({"learning_rate": 3e-3, "clip_range": 10.0}, LARGE),
    ({"learning_rate": 1e-6}, SMALL),
    ({"ent_coef": 5.0}, ["too-random"]),
]
OTHER_INJECTIONS = [({}, []), ({"learning_rate": 0.3}, LARGE), ({"learning_rate": 1e-7}, SMALL)]


BUDGETS = {
    "CartPole-v1": {"PPO": 30_000, "A2C": 25_000},
    "Acrobot-v1": {"PPO": 40_000},
    "Puck": {"PPO": 40_000, "SAC": 4000},
    "Broom": {"PPO": 30_000},
    "Kiln": {"DQN": 15_000},
    "Bakery": {"DQN": 15_000},
}


def cases():
    """Number, environment, algorithm, steps, settings and right codes. Number 0 has no fault."""
    for env, algos in BUDGETS.items():
        for algo, steps in algos.items():
            injections = PPO_INJECTIONS if algo == "PPO" else OTHER_INJECTIONS
            for number, (settings, codes) in enumerate(injections):
                yield number, env, algo, steps, (DQN if algo == "DQN" else {}) | settings, codes


def logged(root, number, env, algo, steps, settings):
    """The folder of the log. Beside it lie the scores of the policy and of random play."""
    path = Path(root, f"sb3-{env}-{algo}-{number}")
    if not (path / "scores.json").exists():
        import stable_baselines3 as sb3
        import torch
        from stable_baselines3.common.evaluation import evaluate_policy
        from stable_baselines3.common.monitor import Monitor

        torch.set_num_threads(1)
        made = Monitor(gym.make(env) if "-v" in env else getattr(worlds, env)())
        small = {"policy_kwargs": {"net_arch": [64, 64]}} if algo == "SAC" else {}
        model = getattr(sb3, algo)(
            "MlpPolicy", made, seed=0, tensorboard_log=str(path), **small | settings
        )
        try:
            score = evaluate_policy(model.learn(steps), made, 20)[0]
        except ValueError:  # its weights became NaN
            score = None
        model.logger.close()
        model.predict = lambda *_, **__: ([made.action_space.sample()], None)
        scores = {"policy": score, "random": evaluate_policy(model, made, 20)[0]}
        (path / "scores.json").write_text(json.dumps(scores))
    return path
