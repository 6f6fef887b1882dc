"""Trains on a real Ray cluster and prints what happened. test_cluster.py runs and judges it."""

import json
import sys
import threading
import time
from pathlib import Path

import psutil

import trimtab
from support import weights
from trimtab.training import cluster

ENV = """
from pathlib import Path
from plant_parts import Walk
def make(delay=0.0):
    if Path("travelled").exists() != (__file__ == {original!r}):
        raise RuntimeError("a node used the sender's disk")
    assert (Path(__file__).parent / "table.csv").read_text() == "1,2"
    return Walk(delay=delay)
"""
SEEDS = {"algo": "q-learning", "steps": 4000, "env_args": {"delay": 0.0002}, "quiet": True}


def write_project():
    plant = Path("plant").absolute()
    plant.mkdir()
    (plant / "env.py").write_text(ENV.format(original=str(plant / "env.py")))
    (plant / "plant_parts.py").write_text(Path(__file__).with_name("envs.py").read_text())
    (plant / "table.csv").write_text("1,2")
    (plant / "secret.txt").write_text("never read, so never sent")
    Path("travelled").touch()
    return f"{plant}/env.py:make"


def listening():
    return sorted({c.laddr.ip for c in psutil.net_connections("inet") if c.status == "LISTEN"})


def two_nodes(env):
    local = trimtab.train(env, seeds=6, out="local", **SEEDS)
    with cluster.kept_to_this_machine():
        from ray.cluster_utils import Cluster

        # Short health checks, so that the loss is noticed in seconds.
        checks = {
            "health_check_period_ms": 300,
            "health_check_initial_delay_ms": 0,
            "health_check_failure_threshold": 5,
        }
        node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 10**8}
        nodes = Cluster(
            True, head_node_args=node | {"include_dashboard": False, "_system_config": checks}
        )
        try:
            second, seen = nodes.add_node(**node), {}

            def lose_a_node():
                while not Path("remote/seed-1/run.json").exists():
                    time.sleep(0.05)
                time.sleep(0.3)
                seen["finished_before_the_loss"] = len(list(Path("remote").glob("*/run.json")))
                seen["listening"] = listening()
                nodes.remove_node(second, allow_graceful=False)

            shared = trimtab.train(env, workers=2, ray=nodes.address, out="workers", **SEEDS)
            threading.Thread(target=lose_a_node, daemon=True).start()
            remote = trimtab.train(env, seeds=6, ray=nodes.address, out="remote", **SEEDS)
        finally:
            nodes.shutdown()
    return seen | {
        "same_seeds": list(map(weights, remote.runs)) == list(map(weights, local.runs)),
        "same_with_workers": weights(shared) == weights(local.runs[0]),
        "failed": remote.failed,
        "env": remote.runs[0].manifest.env.name,
    }


def ray_local(env):
    seen = []
    run = trimtab.train(
        env, ray="local", callback=lambda _: seen.extend(listening()), **SEEDS | {"quiet": False}
    )
    tuned = trimtab.tune(env, 3, seeds=1, ray="local", **SEEDS)
    return {
        "listening": sorted(set(seen)),
        "steps": run.steps,
        "trials": [t.state for t in tuned.trials],
    }


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](write_project())))
