"""The time to act on one observation, beside Stable-Baselines3's `predict` on the same network.

Both run on one thread.

acting.py [--rounds N]
"""

import argparse
import statistics
import tempfile
import timeit
from functools import partial

import onnxruntime
import stable_baselines3
import torch
from common import print_machine, table
from threadpoolctl import threadpool_limits

import trimtab

CASES = [
    ("CartPole-v1", "ppo", [64, 64], "tanh"),
    ("Pendulum-v1", "ppo", [64, 64], "tanh"),
    ("CartPole-v1", "dqn", [64, 64], "relu"),
    ("FrozenLake-v1", "dqn", [64, 64], "relu"),
    ("Pendulum-v1", "sac", [256, 256], "relu"),
    ("Pendulum-v1", "td3", [400, 300], "relu"),
    ("ALE/Pong-v5", "ppo", [], "relu"),
]
CALLS = 500


def contenders(env_id, algo, net_arch, activation):
    env = trimtab.make_env(env_id)
    observation = env.reset(seed=0)[0]
    with tempfile.TemporaryDirectory() as folder:
        settings = {"net_arch": net_arch, "activation": activation, "eval_episodes": 0, "n_envs": 1}
        run = trimtab.train(env_id, algo, 1, out=folder, quiet=True, compiled=False, **settings)
        policy, exported = run.policy, {}
        exec(trimtab.export(run).usage, exported)
    model = getattr(stable_baselines3, algo.upper())(
        "CnnPolicy" if env_id.startswith("ALE") else "MlpPolicy",
        env,
        policy_kwargs={"net_arch": net_arch},
        device="cpu",
    )
    calls = policy.act, partial(model.predict, deterministic=True), exported["act"]
    return [partial(call, observation) for call in calls]


def rows(rounds):
    for case in CASES:
        calls = contenders(*case)
        times = [[timeit.timeit(call, number=CALLS) for call in calls] for _ in range(rounds)]
        ours, theirs, onnx = (statistics.median(x) / CALLS * 1e6 for x in zip(*times, strict=True))
        yield *case[:3], f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.1f}", f"{onnx:.1f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    torch.set_num_threads(1)
    threadpool_limits(1, "blas")
    print_machine()
    print(*(f"{x.__name__} {x.__version__}" for x in (stable_baselines3, onnxruntime)), "\n")
    header = ["environment", "algorithm", "layers", "act, µs", "SB3, µs", "ratio", "ONNX, µs"]
    table(header, rows(parser.parse_args().rounds))
