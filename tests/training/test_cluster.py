import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support import ROOT, cli

from trimtab.envs import source
from trimtab.training import bundles

LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
ISOLATED = [
    "unshare",
    "--net",
    "--map-root-user",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "-",
]


def on_a_cluster(trial):
    """A cluster is only ever started in a network namespace that has nothing but loopback."""
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        assert not os.environ.get("CI"), "CI must be able to make a network namespace"
        pytest.skip("needs unshare and ip, to keep Ray off the network")
    words = [*ISOLATED, sys.executable, "-m", "support.cluster_trial", trial]
    paths = os.pathsep.join(str(ROOT / folder) for folder in ("src", "tests"))
    with tempfile.TemporaryDirectory() as scratch:  # short, since Ray's sockets lie in it
        env = os.environ | {"PYTHONPATH": paths, "TMPDIR": scratch}
        done = subprocess.run(words, capture_output=True, text=True, timeout=400, env=env)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1]), done.stderr


@pytest.mark.extras
def test_two_nodes_give_the_local_results_even_if_one_is_lost(tmp_path):
    seen, _ = on_a_cluster("two_nodes")
    assert (seen["same_seeds"], seen["same_with_workers"], seen["failed"]) == (True, True, {})
    assert (seen["same_from_sent_files"], seen["names_the_originals"]) == (True, True)
    assert seen["left_on_nodes"] == []
    assert 0 < seen["finished_before_the_loss"] < 6
    assert {"127.0.0.1"} <= set(seen["listening"]) <= LOOPBACK
    assert seen["env"] == f"{tmp_path}/plant/env.py:make"


@pytest.mark.extras
def test_ray_local_listens_on_loopback_only():
    seen, told = on_a_cluster("ray_local")
    assert {"127.0.0.1"} <= set(seen["listening"]) <= LOOPBACK
    assert (seen["steps"], seen["trials"]) == (4000, ["complete"] * 3)
    assert (seen["kept_sigterm"], seen["uv_uploads"]) == (True, False)
    assert "Sending to the cluster: env.py, plant_parts.py, table.csv\n" in told


def test_an_address_that_does_not_answer_is_refused_at_once(tmp_path):
    with socket.socket() as ours:  # bound but not listening, so it refuses
        ours.bind(("127.0.0.1", 0))
        done = cli(
            "train", "CartPole-v1", "--seeds", 2, "--ray", f"127.0.0.1:{ours.getsockname()[1]}"
        )
    assert (done.returncode, "No Ray cluster answers" in done.stderr) == (2, True)
    assert "HOST:PORT" in cli("train", "CartPole-v1", "--ray", "nonsense").stderr
    assert not list(tmp_path.iterdir())


def test_a_bundle_holds_what_the_environment_uses_and_what_is_named(tmp_path):
    for name in ("data.csv", "unused.csv", ".token", "model.xml"):
        (tmp_path / name).write_text(name)
    code = "from support.envs import Walk\ndef make():\n"
    code += " open('data.csv').close(); open('.token').close(); return Walk()"
    (tmp_path / "env.py").write_text(code)
    found = source.find("env.py:make")
    with bundles.files_read(True) as read:
        found.build()
    bundle = bundles.Bundle.of([found], read, ["model.xml"])
    assert [Path(name).name for name in bundle.files] == ["data.csv", "env.py", "model.xml"]
