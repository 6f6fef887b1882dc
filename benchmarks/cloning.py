"""Times loading and cloning on an idle machine. With the argument `scores`, scores clones."""

import sys
import tempfile
import time
import tracemalloc
from pathlib import Path
from statistics import median

import gymnasium as gym
import numpy as np
from common import print_machine, table, timed

import trimtab
from trimtab.demos import cloning
from trimtab.demos.loading import DemoSource
from trimtab.envs.interface import Interface
from trimtab.envs.setup import describe_spaces
from trimtab.nets.actor import Actor, Weights
from trimtab.nets.heads import Stochastic

CARTPOLE = Interface(*describe_spaces(gym.make("CartPole-v1")))
UPDATES, REPEATS = 1200, 3


def write_log(path, rows):
    """CartPole's columns, with every digit of each number."""
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        file.write("episode,obs_0,obs_1,obs_2,obs_3,action,reward,terminated,truncated\n")
        for row, (a, b, c, d) in enumerate(rng.uniform(-0.4, 0.4, (rows, 4)).tolist()):
            file.write(f"{row // 500},{a},{b},{c},{d},{c + d > 0:d},1.0,False,{row % 500 == 499}\n")
    return DemoSource.of(path)


def loading(folder):
    for rows in (100_000, 1_000_000):
        source = write_log(folder / f"{rows}.csv", rows)
        seconds, _ = timed(source.load, CARTPOLE)
        tracemalloc.start()
        source.load(CARTPOLE)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        size = source.paths[0].stat().st_size
        yield f"{rows:,}", f"{size / 1e6:.0f}", f"{seconds:.1f}", f"{peak / 1e6:.0f}"


def our_rate(demos, hidden, batch):
    """Gradient steps a second of a whole `clone`, with its held-out checks, once compiled."""
    actor = Actor(CARTPOLE, Stochastic(0, (2,)), hidden, "tanh", normalize=True)
    params = actor.network.init(np.random.default_rng(0), orthogonal=True, output_gain=0.01)
    weights = Weights(params, np.float32([[0] * 4, [1] * 4]))
    recipe = cloning.Recipe(batch_size=batch, most_updates=UPDATES)
    runs = [
        timed(cloning.clone, actor, weights, demos, 0, recipe=recipe) for _ in range(1 + REPEATS)
    ]
    return median(cloned.updates / seconds for seconds, cloned in runs[1:])


def torch_rate(demos, hidden, batch, threads):
    """The plain loop: tensors in memory, random rows, cross-entropy, Adam, and no checks."""
    import torch
    from torch import nn

    torch.set_num_threads(threads)
    observations = torch.tensor(demos.steps.frame.vector)
    actions = torch.tensor(demos.steps.action[:, 0]).long()
    first, second = hidden
    network = nn.Sequential(
        nn.Linear(4, first), nn.Tanh(), nn.Linear(first, second), nn.Tanh(), nn.Linear(second, 2)
    )
    optimiser, rates = torch.optim.Adam(network.parameters(), 3e-3), []
    for _ in range(1 + REPEATS):
        start = time.perf_counter()
        for _ in range(UPDATES // 4):
            rows = torch.randint(len(actions), (batch,))
            loss = nn.functional.cross_entropy(network(observations[rows]), actions[rows])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        rates.append(UPDATES // 4 / (time.perf_counter() - start))
    return median(rates[1:])


def rates(folder):
    demos = write_log(folder / "small.csv", 10_000).load(CARTPOLE)
    for hidden, batch in (((64, 64), 256), ((128, 128), 256), ((256, 256), 256)):
        ours = our_rate(demos, hidden, batch)
        theirs = max(torch_rate(demos, hidden, batch, threads) for threads in (1, 2))
        yield hidden, batch, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}"


def scores(folder):
    """Each seed has its own expert and its own demonstrations. All are scored on 100 episodes."""
    for env, episodes in (("CartPole-v1", 10), ("Pendulum-v1", 50)):
        experts, clones = [], []
        for seed in range(5):
            expert, demos, clone = (folder / f"{env}-{seed}-{name}" for name in "abc")
            experts.append(trimtab.train(env, seed=seed, out=expert, quiet=True))
            trimtab.record(expert, episodes, demos, seed=seed)
            clones.append(trimtab.imitate(env, demos, seed=seed, out=clone, quiet=True))
        means = [[f"{run.evaluate(100).mean:.0f}" for run in runs] for runs in (experts, clones)]
        yield env, episodes, *map(", ".join, means)


if __name__ == "__main__":
    print_machine()
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:] == ["scores"]:
            table(["environment", "episodes", "experts", "clones"], scores(Path(scratch)))
        else:
            table(["CSV rows", "file, MB", "seconds", "peak memory, MB"], loading(Path(scratch)))
            print()
            table(
                ["network", "batch", "trimtab steps/s", "PyTorch steps/s", "ratio"],
                rates(Path(scratch)),
            )
