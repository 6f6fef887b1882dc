"""Trains on a real Ray cluster and prints what happened. test_cluster.py runs and judges it."""

import json
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path
from unittest import mock

import psutil

import trimtab
from support import stop_at, weights
from trimtab.training import cluster
from trimtab.training.bundles import Bundle

ENV = """
from pathlib import Path
from plant_parts import Walk
def make(delay=0.0):
    if Path("travelled").exists() != (__file__ == {original!r}):
        raise RuntimeError("a node used the sender's disk")
    assert (Path(__file__).parent / "table.csv").read_text() == "1,2"
    assert {home!r} in (None, str(Path.home()))
    return Walk(delay=delay)
"""
SEEDS = {"algo": "q-learning", "steps": 4000, "env_args": {"delay": 0.0002}, "quiet": True}


def write_project(home):
    plant = Path("plant").absolute()
    plant.mkdir()
    (plant / "env.py").write_text(ENV.format(original=str(plant / "env.py"), home=home))
    (plant / "plant_parts.py").write_text(Path(__file__).with_name("envs.py").read_text())
    (plant / "table.csv").write_text("1,2")
    (plant / "secret.txt").write_text("never read, so never sent")
    Path("travelled").touch()
    return f"{plant}/env.py:make"


def listening():
    return sorted({c.laddr.ip for c in psutil.net_connections("inet") if c.status == "LISTEN"})


def with_sent_files(address):
    """Begin from a run and demonstrations, on a map. The nodes cannot see any of the originals."""
    Path("given").mkdir()
    Path("given/map.txt").write_text("S..\n.#G\n")
    maze = {"env": "trimtab/Maze-v0", "env_args": {"map": "given/map.txt"}}
    options = SEEDS | maze | {"steps": 500, "compiled": False}
    demos = trimtab.record(maze["env"], 2, "given/demos", env_args=maze["env_args"])
    options |= {"init": trimtab.train(out="given/first", **options), "demos": demos, "seeds": 1}
    local, pack = trimtab.train(out="local-started", **options), Bundle.of

    def pack_and_hide(*args):
        bundle = pack(*args)
        Path("given").rename("hidden")
        return bundle

    with mock.patch.object(Bundle, "of", pack_and_hide):
        remote = trimtab.train(out="remote-started", ray=address, **options)
    Path("hidden").rename("given")
    ours, theirs = (study.runs[0] for study in (local, remote))
    return {
        "same_from_sent_files": weights(theirs) == weights(ours),
        "names_the_originals": "trimtab-sent-" not in (theirs.path / "run.json").read_text(),
        "left_on_nodes": [*map(str, Path(tempfile.gettempdir()).glob("trimtab-sent-*"))],
    }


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

            seen |= with_sent_files(nodes.address)
            workers = {"workers": 2, "ray": nodes.address}
            trimtab.train(env, out="workers", callback=stop_at(1000), **workers, **SEEDS)
            shared = trimtab.resume("workers", quiet=True, **workers)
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
        "kept_sigterm": signal.getsignal(signal.SIGTERM) == signal.SIG_DFL,
        "uv_uploads": sys.modules["ray"]._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV,
        "trials": [t.state for t in tuned.trials],
    }


if __name__ == "__main__":
    trial = globals()[sys.argv[1]]
    print(json.dumps(trial(write_project(str(Path.home()) if trial is ray_local else None))))
