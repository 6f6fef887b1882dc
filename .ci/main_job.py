"""Uses an installed trimtab as a new user would. `.ci/wheel` runs it, in an empty folder."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import trimtab

ENV = "my_env.py:Heater"
# For each extra: a command that needs it, and a package that its install command must name.
NEEDS = {
    "render": ("play run --gif policy.gif", "pygame-ce"),
    "box2d": ("check LunarLander-v3", "gymnasium[box2d]"),
    "mujoco": ("check Hopper-v5", "gymnasium[mujoco]"),
    "atari": ("check ALE/Pong-v5", "ale-py"),
    "ray": (f"train {ENV} --ray local", "ray"),
    "minari": ("record run --out demos", "minari"),
    "torch": ("export run --format torch", "torch"),
    "tune": (f"tune {ENV}", "optuna"),
    "onnx": ("export run --format onnx", "onnxruntime"),
}


def run(line: str, status: int = 0) -> subprocess.CompletedProcess[str]:
    program = Path(sys.executable).with_name("trimtab")
    done = subprocess.run([program, *line.split()], capture_output=True, text=True)
    assert done.returncode == status, f"trimtab {line} exited {done.returncode}:\n{done.stderr}"
    return done


def main_job() -> None:
    assert json.loads(run(f"check {ENV} --json").stdout)["findings"] == []
    trained = json.loads(run(f"train {ENV} --steps 30000 --out run --json").stdout)
    assert trained["evaluation"]["low"] > trained["random_play"]["high"]
    assert json.loads(run("doctor run --json").stdout)["steps"] == trained["steps"]
    assert "hidden-state" in run("explain hidden-state").stdout
    run("report run --out report.html")
    assert "Plotly.newPlot" in Path("report.html").read_text(encoding="utf-8")
    assert json.loads(run("eval run --episodes 5 --json").stdout)["evaluation"]["episodes"] == 5
    policy = trimtab.load("run")
    cold, warm = (policy.act({"inside": [inside], "outside": [0]}) for inside in (12, 25))
    assert cold > warm


def install_command(extra: str) -> list[str]:
    line, package = NEEDS[extra]
    command = shlex.split(run(line, 2).stderr.partition("Install it with: ")[2])
    assert command[:4] == [sys.executable, "-m", "pip", "install"], (extra, command)
    assert any(word.startswith(package) for word in command[4:]), command
    assert not any("trimtab" in word for word in command[4:]), command
    return command


if __name__ == "__main__":
    assert Path(trimtab.__file__).is_relative_to(sys.prefix)
    package = Path(__file__).parents[1] / "src/trimtab"
    data = [f for f in package.rglob("*.*") if f.is_file() and f.suffix not in (".py", ".pyc")]
    home = Path(trimtab.__file__).parent
    assert [file for file in data if not (home / file.relative_to(package)).exists()] == []
    shutil.copy(Path(__file__).parents[1] / "examples/my_env.py", ".")
    main_job()
    commands = {extra: install_command(extra) for extra in NEEDS}
    subprocess.run([*commands["onnx"], "--quiet", "--no-compile"], check=True)
    run(NEEDS["onnx"][0])
    print(f"trimtab {trimtab.__version__} works as installed, on Python {sys.version.split()[0]}.")
