"""All that is measured on a GPU: gpu.py --peers PYTHON [--envs N] [--seeds N] [--minutes M]

PYTHON has rejax and gymnax==0.0.9, and both Pythons have JAX's build for the card. Pong needs the
atari extra. Without a GPU it runs on the CPU, for which lower all three numbers.
"""

import argparse
import json
import math
import statistics
import sys
import tempfile
from pathlib import Path

import contenders

SEED_STEPS, BUDGET = 100_000, 10_000_000
PPO = {"n_epochs": 4, "net_arch": [64, 64], "activation": "tanh"}
PPO |= {"gamma": 0.99, "learning_rate": 3e-4}


def cartpole(n_envs, n_steps, minibatches):
    sizes = {"n_envs": n_envs, "n_steps": n_steps, "batch_size": n_envs * n_steps // minibatches}
    return {"env": "CartPole-v1", "algo": "ppo", "settings": PPO | sizes}


def contender(library, work, **more):
    contenders.WORKLOADS["given"] = work | {"settings": work["settings"] | more}
    return getattr(contenders, library)("given", "compiled")


# These four run each in a process of its own, which has the card to itself.


def rate(library, work, more):
    return contender(library, work, **more).rate()


def rejax_seeds(work, seeds):
    import jax

    train = jax.jit(jax.vmap(contender("Rejax", work).algorithm(SEED_STEPS).train))
    jax.block_until_ready(train(jax.random.split(jax.random.PRNGKey(0), seeds)))


def trimtab_run(work, steps, seconds):
    """The device that `auto` takes, and the episodes of that many seconds."""
    from common import train

    options = dict(work.get("settings", {}))
    options["callback"] = lambda row: row["seconds"] < seconds
    run = train(work["env"], algo=work["algo"], steps=steps, eval_episodes=0, **options)
    columns = (run.metrics.get(name, []) for name in ("seconds", "step", "episode_return"))
    return run.manifest.device, [list(map(float, row)) for row in zip(*columns, strict=False)]


def card():
    import jax

    return jax.default_backend(), jax.devices()[0].device_kind, jax.__version__


def apart(python, function, *args):
    done = common.run_command([python, __file__, "--one", function.__name__, json.dumps(args)])
    return json.loads(done.stdout.splitlines()[-1])


def single_runs(args, kinds):
    """The wide run is the goal. The other two show whether `auto` chooses well."""
    works = {f"PPO, {args.envs:,} CartPoles": cartpole(args.envs, 64, 8)}
    works |= {name: contenders.WORKLOADS[name] for name in args.workloads}
    for name, work in works.items():
        ours = {k: apart(sys.executable, rate, "Trimtab", work, {"device": k}) for k in kinds}
        theirs = apart(args.peers, rate, "Rejax", work, {})
        chosen = apart(sys.executable, trimtab_run, work, BUDGET, 0)[0]
        shown = [f"{x:,.0f}" if x else "" for x in (ours["cpu"], ours.get("gpu"), theirs)]
        yield name, *shown, chosen, f"{ours[chosen] / theirs:.2f}"


def many_seeds(args):
    work = cartpole(4, 128, 4)
    options = work["settings"] | {"algo": "ppo", "steps": SEED_STEPS, "seeds": args.seeds}
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "config.json")
        config.write_text(json.dumps(options))
        words = common.command("train", work["env"], "--config", config)
        ours = common.timed(common.run_command, words, cwd=folder)[0]
    theirs = common.timed(apart, args.peers, rejax_seeds, work, args.seeds)[0]
    yield args.seeds, f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.2f}"


def pong(minutes):
    work = {"env": "ALE/Pong-v5", "algo": "ppo"}
    device, rows = apart(sys.executable, trimtab_run, work, None, 60 * minutes)
    print(f"\nPong, with its preset, on the {device.upper()}: the games in each tenth of the run\n")
    ended = [row for row in rows if math.isfinite(row[2])]
    size = math.ceil(len(ended) / 10) or 1
    parts = (ended[start : start + size] for start in range(0, len(ended), size))
    curve = [(*part[-1][:2], statistics.mean(row[2] for row in part)) for part in parts]
    shown = ((f"{seconds / 60:.1f}", f"{step:,.0f}", f"{x:.1f}") for seconds, step, x in curve)
    common.table(["minutes", "steps", "return"], shown)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True)
    parser.add_argument("--envs", type=int, default=4096)
    parser.add_argument("--seeds", type=int, default=1024)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--workloads", nargs="*", default=["ppo-wide", "sac-large"])
    args = parser.parse_args()
    common.print_machine()
    cards = [apart(python, card) for python in (sys.executable, args.peers)]
    if cards[0][0] != cards[1][0]:
        parser.error(f"trimtab's JAX has a {cards[0][0]}, and that of --peers a {cards[1][0]}")
    print(f"Device: {cards[0][1]}. Rejax runs on it, with jax {cards[1][2]}.\n")
    header = ["steps per second", "trimtab, CPU", "trimtab, GPU", "Rejax", "auto takes", "ratio"]
    common.table(header, single_runs(args, {"cpu", cards[0][0]}))
    print(f"\nWhole processes, each seed with {SEED_STEPS:,} steps of PPO on CartPole\n")
    common.table(["seeds", "trimtab, s", "Rejax, s", "ratio"], many_seeds(args))
    pong(args.minutes)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print("\n", json.dumps(globals()[sys.argv[2]](*json.loads(sys.argv[3]))))
    else:
        import common  # it imports trimtab, which the peers' Python lacks

        main()
