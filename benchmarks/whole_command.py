"""Time and peak memory of whole commands: whole_command.py [--peers PYTHON]

PYTHON has stable-baselines3. Run it on an idle Linux machine.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time

from common import command, print_machine, table

# RL Zoo's tuned settings for Pendulum
SB3 = """
import torch; torch.set_num_threads(1)
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
PPO("MlpPolicy", make_vec_env("Pendulum-v1", 4), n_steps=1024, gamma=0.9, learning_rate=1e-3,
    use_sde=True, sde_sample_freq=4).learn(100_000)
"""


def measure(words, cache=None):
    with tempfile.TemporaryDirectory() as folder:
        env, start = os.environ | {"XDG_CACHE_HOME": cache or folder}, time.perf_counter()
        process = subprocess.Popen(
            words, cwd=folder, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, words
        return time.perf_counter() - start, usage.ru_maxrss / 1000


def row(name, words, cache=None, rounds=3):
    seconds, memory = zip(*(measure(words, cache) for _ in range(rounds)), strict=True)
    return name, f"{statistics.median(seconds):.2f}", f"{max(memory):.0f}"


def rows(peers, warm):
    pendulum = command("train", "Pendulum-v1")
    real = [*command("train", "CartPole-v1", "--workers", 1), "--set", "compiled=false"]
    yield row("`trimtab --help`", command("--help"))
    yield row("`trimtab train Pendulum-v1`, empty compile cache", pendulum)
    for words in (pendulum, [*real, "--steps", "10000"]):
        measure(words, warm)
    yield row("the same, warm cache", pendulum, warm)
    yield row("the same, 10 times the steps", [*pendulum, "--steps", "1e6"], warm, 1)
    yield row("Gymnasium's own CartPole, 100,000 steps", real, warm, 1)
    yield row("the same, 10 times the steps", [*real, "--steps", "1e6"], warm, 1)
    if peers:
        yield row("Stable-Baselines3, tuned for Pendulum", [peers, "-c", SB3], rounds=1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers")
    print_machine()
    with tempfile.TemporaryDirectory() as cache:
        table(["command", "seconds", "peak MB"], rows(parser.parse_args().peers, cache))
