"""Times the commands other than `train`, worst row first: commands.py [--rounds N] [COMMAND...]

Each is timed as a new process and as a call in a warm one, beside Stable-Baselines3 where that
does the same work, and beside the bare environment on all cores. It needs the mujoco, atari and
render extras and stable-baselines3, and an idle machine.
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir
from functools import cache, partial
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from subprocess import run
from typing import NamedTuple

from common import command, print_machine, table, timed, train
from limits import rate_on_all_cores

import trimtab

HERE = Path(__file__).parent.absolute()
HEATER = f"{HERE.parent}/examples/my_env.py:Heater"
TIMES_SB3, SHARE_OF_LIMIT = 2, 0.8  # either meets the goal
SCORED = 2  # episodes after training


def world(env, algo, steps, lanes, threads, **settings):
    """A briefly trained policy. `lanes` and `threads` are SB3's, for scoring and for PyTorch."""
    work = {"env": env, "algo": algo, "steps": steps, "settings": settings}
    return work | {"lanes": lanes, "threads": threads}


# Under such policies all these episodes run to their limit, so both libraries take the same steps.
PPO = {"n_envs": 4, "n_steps": 256, "batch_size": 256}
SAC = {"n_envs": 1, "batch_size": 256, "buffer_size": 100_000, "learning_starts": 1990}
PIXELS = {"n_envs": 1, "n_steps": 8, "batch_size": 8, "n_epochs": 1, "max_episode_steps": 400}
WORLDS = {
    "car": world("MountainCar-v0", "ppo", 1024, 10, 1, net_arch=[64, 64], **PPO),
    "wide": world("MountainCar-v0", "ppo", 1024, 10, 2, net_arch=[512, 512], **PPO),
    "swimmer": world("Swimmer-v5", "sac", 2000, 10, 2, net_arch=[256, 256], **SAC),
    "freeway": world("ALE/Freeway-v5", "ppo", 8, 2, 2, net_arch=[], **PIXELS),
}


class Case(NamedTuple):
    name: str
    work: str
    words: list  # of the new process
    call: Callable
    peer: tuple = ()  # a function of commands_sb3.py, a world's name, and more arguments
    env: str | None = None
    steps: Callable | None = None  # from the call's result
    before: Callable = lambda: None
    warm_up: Callable | None = None  # makes the imports, and fills the compile cache


@cache
def trained(name):
    each = WORLDS[name]
    options = {"compiled": False, "eval_every": None, "eval_episodes": SCORED, "preset": False}
    options |= each["settings"]
    trimtab.train(each["env"], each["algo"], each["steps"], out=name, quiet=True, **options)
    sb3().prepare(each, f"{name}-sb3")
    return name


def sb3():
    import commands_sb3  # late, so that the processes of `bare_rate` never import PyTorch

    return commands_sb3


def described(name):
    each = WORLDS[name]
    return f"{each['env']}, {' x '.join(map(str, each['settings']['net_arch'])) or 'CNN'}"


def steps_of(evaluation):
    return evaluation.episodes * evaluation.mean_length


def load(name):
    code = f"import trimtab; p = trimtab.load({trained(name)!r})"
    code += "; p.act(p.observation_space.sample())"
    words = [sys.executable, "-c", code]
    return Case("load", described(name), words, partial(exec, code, {}), ("load", name))


def evaluate(name, episodes):
    return Case(
        "eval",
        f"{described(name)}, {episodes:,} episodes",
        command("eval", trained(name), "--episodes", episodes),
        partial(trimtab.evaluate, name, episodes),
        ("evaluate", name, episodes),
        WORLDS[name]["env"],
        steps_of,
    )


def robustness(name, episodes, argument, values):
    vary = f"{argument}={','.join(map(str, values))}"
    return Case(
        "robustness",
        f"{described(name)}, {len(values)} cells of {episodes} episodes",
        command("robustness", trained(name), "--vary", vary, "--episodes", episodes),
        partial(trimtab.robustness, name, vary=vary, episodes=episodes, quiet=True),
        ("robustness", name, episodes, argument, values),
        WORLDS[name]["env"],
        lambda found: sum(map(steps_of, [found.policies[0].reference, *found.grid])),
    )


def resume(name, more):
    def afresh():
        shutil.rmtree("resumed", ignore_errors=True)
        shutil.copytree(trained(name), "resumed")

    total, env = WORLDS[name]["steps"] + more, WORLDS[name]["env"]
    return Case(
        "resume",
        f"{described(name)}, {more:,} more steps of {WORLDS[name]['algo'].upper()}",
        command("resume", "resumed", "--steps", total),
        partial(trimtab.resume, "resumed", total, quiet=True),
        ("resume", name, more, SCORED),
        env,
        lambda resumed: more + steps_of(resumed.evaluation),
        afresh,
        partial(trimtab.resume, "resumed", WORLDS[name]["steps"] + 1, quiet=True),
    )


def check(env):
    call = partial(trimtab.check, env)
    case = Case("check", label(env), command("check", env), call, (), env, lambda x: x.steps)
    return case._replace(warm_up=partial(import_module, "sklearn.ensemble"))


def audit(env, objective, steps):
    def taken(found):  # it leaves out the few episodes of constants that were dropped
        trainings = sum(each.kind == "trained" for each in found.policies)
        return trainings * steps + sum(steps_of(each.evaluation) for each in found.policies)

    words = command("audit", env, "--objective", objective, "--steps", steps)
    call = partial(trimtab.audit, env, objective, steps=steps, quiet=True)
    case = Case("audit", f"{label(env)}, {steps:,} steps a training", words, call, (), env, taken)
    return case._replace(warm_up=partial(train, env, steps=1, eval_every=None, eval_episodes=1))


def report_one(name):
    words, call = command("report", trained(name)), partial(trimtab.report, name)
    return Case("report", f"{described(name)}, with its GIF", words, call, warm_up=call)


def report_many(runs, steps):
    trimtab.train("MountainCar-v0", "ppo", steps, out="many/0", quiet=True, preset=False)
    for number in range(1, runs):
        shutil.copytree("many/0", f"many/{number}")
    words, call = command("report", "many", "--no-gif"), partial(trimtab.report, "many", gif=False)
    return Case("report", f"{runs} runs of {steps:,} steps", words, call)


def label(env):
    return env.rpartition(":")[2]


CASES = [
    ("load", load, "car"),
    ("load", load, "freeway"),
    ("eval", evaluate, "car", 50),
    ("eval", evaluate, "wide", 200),
    ("eval", evaluate, "swimmer", 30),
    ("eval", evaluate, "freeway", 8),
    ("robustness", robustness, "car", 20, "goal_velocity", [0, 0.01, 0.02]),
    ("robustness", robustness, "swimmer", 10, "reset_noise_scale", [0.05, 0.2, 0.3, 0.4]),
    ("resume", resume, "car", 8192),
    ("resume", resume, "swimmer", 200),
    ("check", check, HEATER),
    ("check", check, "Swimmer-v5"),
    ("audit", audit, HEATER, "is_success", 20_000),
    ("audit", audit, "Swimmer-v5", "x_position", 20_000),
    ("report", report_one, "car"),
    ("report", report_many, 32, 500_000),
]


def process(words):
    done = run(words, capture_output=True, text=True)
    # `check` and `audit` also exit with 1 for a finding.
    assert done.returncode in (0, 1) and not done.stderr.count("rror: "), done.stderr


def rows(case, rounds):
    def seconds(call):
        def once():
            case.before()
            return timed(call)

        first, result = once()
        # A short call is repeated, since the first may still import.
        more = max(rounds - 1, 2 * (first < 0.5))
        return statistics.median([first, *(once()[0] for _ in range(more))]), result

    if case.warm_up:
        case.before()
        case.warm_up()
    by_call, result = seconds(case.call)
    ours = {"Python": by_call, "CLI": seconds(partial(process, case.words))[0]}
    theirs = dict.fromkeys(ours)
    if case.peer:
        function, name, *more = case.peer
        args = WORLDS[name], f"{name}-sb3", *more
        script = [sys.executable, HERE / "commands_sb3.py", function, json.dumps(args)]
        theirs["Python"] = seconds(partial(getattr(sb3(), function), *args))[0]
        theirs["CLI"] = seconds(partial(process, script))[0]
    limit = case.env and case.steps(result) / rate_on_all_cores(case.env)
    for way, own in ours.items():
        gain, share = theirs[way] and theirs[way] / own, limit and limit / own
        met = max((gain or 0) / TIMES_SB3, (share or 0) / SHARE_OF_LIMIT)
        numbers = own, theirs[way], gain, limit, share
        styles = ".3g", ".3g", ".1f", ".3g", ".0%"
        shown = [format(x, style) if x else "" for x, style in zip(numbers, styles, strict=True)]
        goal = "" if not met else "met" if met >= 1 else "missed"
        yield met or float("inf"), [f"`{case.name}`", case.work, way, *shown, goal]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*")
    parser.add_argument("--rounds", type=int, default=1)
    args, found = parser.parse_args(), []
    print_machine()
    print(*(f"{name} {version(name)}" for name in ("stable-baselines3", "torch")), "\n")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for name, make, *arguments in CASES:
            if name in (args.commands or [name]):
                found += rows(make(*arguments), args.rounds)
                print(*found[-2][1], "/", *found[-1][1][2:], file=sys.stderr)
    header = ["command", "work", "through", "seconds", "SB3", "times as fast", "limit", "of it"]
    table([*header, "goal"], [row for _, row in sorted(found, key=lambda each: each[0])])
