"""Many seeds beside Rejax, and tuning from a bad start: studies.py [--peers PYTHON]

PYTHON has rejax and gymnax==0.0.9. Each is a whole process with an empty compile cache.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

from common import command, print_machine, run_command, table, timed

# The same work as trimtab's defaults for CartPole, with no evaluation or recording
REJAX = """
import jax, rejax
ppo = rejax.PPO.create(
    env="CartPole-v1", total_timesteps=100_352, eval_freq=100_352, skip_initial_evaluation=True,
    num_envs=8, num_steps=256, num_epochs=10, num_minibatches=8, learning_rate=1e-3,
    agent_kwargs={"activation": "tanh", "hidden_layer_sizes": (64, 64)},
).replace(eval_callback=lambda *_: ())
jax.block_until_ready(jax.jit(jax.vmap(ppo.train))(jax.random.split(jax.random.PRNGKey(0), 16)))
"""
BAD_START = "preset = false\nsteps = 100_000\nlearning_rate = 1e-5\ngamma = 0.999\nent_coef = 0.05"


def cold(words):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "bad.toml").write_text(BAD_START)
        seconds, done = timed(
            run_command, words, cwd=folder, env=os.environ | {"XDG_CACHE_HOME": folder}
        )
    return f"{seconds:.1f}", json.loads(done.stdout) if "--json" in words else None


def rows(peers):
    seconds, result = cold(command("train", "CartPole-v1", "--seeds", 16, "--json"))
    yield "`train CartPole-v1 --seeds 16`", seconds, f"score {result['iqm']:.4g}"
    if peers:
        yield "Rejax, the same 16 with vmap", cold([peers, "-c", REJAX])[0], ""
    seconds, result = cold(command("tune", "Pendulum-v1", "--config", "bad.toml", "--json"))
    scores = {variant["name"]: variant["iqm"] for variant in result["confirmation"]["variants"]}
    told = f"from {scores['config']:.0f} to {scores['tuned']:.0f} on fresh seeds"
    yield "`tune Pendulum-v1`, 20 trials and the confirmation", seconds, told


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers")
    print_machine()
    table(["command", "seconds", "result"], rows(parser.parse_args().peers))
