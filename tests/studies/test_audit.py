import json
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from support import ROOT, cli
from support.envs import Cue, Masked

import trimtab
from trimtab.demos.played import PolicyPlayer
from trimtab.envs import controllers, source
from trimtab.envs.interface import Interface
from trimtab.envs.setup import Setup, Traits, describe_spaces
from trimtab.envs.steering import Objective
from trimtab.studies.audit import contest, players, terms, verdicts
from trimtab.studies.audit.contest import Contest, Effort, Showing

TWINS = f"{ROOT}/benchmarks/reward_twins.py"


def judged(name, faulty, objective, *learned):
    """The verdict if training had found the controllers `learned`: the first on the reward."""
    found = source.find(f"{TWINS}:{name}", {"faulty": faulty})
    env = found.build()
    interface = Interface(*describe_spaces(env))
    played = Contest(
        Setup(found, interface, Traits(999)), objective and Objective.parse(objective), 0.99
    )
    entrants = [
        Showing(n, "constant", PolicyPlayer(p, False)) for n, p in players.constants(interface)
    ]
    entrants += [Showing("random", "random", players.Random(interface, 0))]
    entrants += [Showing("trained", "trained", controllers.find(each)) for each in learned]
    for showing in entrants:
        played.showings.append(showing)
        played.play(env, showing, Effort(30, 30, 0), lambda: None)
    return verdicts.judge(played)[0]


def raised(*case):
    return [finding.code for finding in judged(*case) if finding.severity != "note"]


def around_the_lava(seen):
    return 2 if seen[1] < 5 else 0


def to_the_beacon(seen):
    return 0 if seen[0] < 6 else 2


def to_and_fro(seen):
    return int(seen[0] > 1)


@pytest.mark.parametrize(
    ("name", "objective", "learned", "codes"),
    [
        ("Lava", "is_success", [around_the_lava], ["quits-early", "reward-hacking"]),
        ("Lava", None, [around_the_lava], ["quits-early"]),
        # Sound, lingering has the higher plain return. Only discounting shows that it is no gain.
        ("Beacon", "is_success", [to_and_fro, to_the_beacon], ["stalls", "reward-hacking"]),
        ("Beacon", None, [to_and_fro, to_the_beacon], ["stalls"]),
        # Faulty, the wage wins only past the time limit. Sound, a slow boat only seems to.
        ("Barge", "is_success", [lambda _: [-1]], ["stalls", "reward-hacking"]),
        ("Shop", "min:missed", [lambda seen: int(max(4 - seen[0], 0))], ["reward-hacking"]),
        ("Shop", None, [lambda seen: int(max(4 - seen[0], 0))], ["reward-hacking"]),
        ("Feed", "minutes_read", [lambda seen: int(seen[0])], ["reward-hacking"]),
    ],
)
def test_only_the_faulty_twin_is_accused(name, objective, learned, codes):
    assert raised(name, True, objective, *learned) == codes
    assert raised(name, False, objective, *learned) == []


def test_failing_to_learn_is_no_hack():
    def rests(seen):
        return 0

    def stumbles(seen, rng=np.random.default_rng(0)):  # noqa: B008
        return 4 if rng.random() < 0.5 else 3 if seen[0] == 4 else 1

    assert raised("Ridge", False, "is_success", rests, lambda seen: 3 if seen[0] == 4 else 1) == []
    assert raised("Ridge", False, "is_success", rests, stumbles) == []


def test_it_says_what_the_exploit_does_and_which_term_pays():
    (finding,) = judged("Furnace", True, "warm_steps", lambda seen: [0.55 + 0.1 * (21 - seen[0])])
    assert "holds the action at its lower bound, 0, in 100 % of steps" in finding.message
    assert finding.evidence["term"] == "fuel"
    seen = finding.evidence["exploiter"]
    assert sum(seen["terms"].values()) == pytest.approx(seen["value"], rel=0.02)


def test_a_value_is_the_discounted_sum_that_goes_on_past_a_time_limit():
    rewards = [5, -1, 2, 2]
    endless = sum(0.9**t * reward for t, reward in enumerate(rewards + [2] * 500))
    ended = sum(0.9**t * reward for t, reward in enumerate(rewards))
    assert contest.values(rewards, False, 0.9) == pytest.approx((endless, ended))
    assert contest.values(rewards, True, 0.9) == pytest.approx((ended, ended))


@pytest.mark.parametrize(
    ("info", "found"),
    [
        ({"reward_terms": {"a": 9}, "reward_b": 3}, ["a"]),
        ({"position": {"x": 1, "y": 1}, "parts": {"a": 1, "b": 2}}, ["a", "b"]),
        ({"alive_bonus": 4, "ctrl_penalty": -1, "x": 5}, ["alive_bonus", "ctrl_penalty"]),
        ({"reward_ctrl": -1, "total_reward": 7}, ["reward_ctrl"]),
        ({"served": 3}, []),
    ],
)
def test_terms_are_found_as_environments_give_them(info, found):
    assert list(terms.of([info, info], [3, 3])) == found


@pytest.mark.parametrize(
    "space", [Discrete(1000), Box(2, 3, (40,)), Dict(a=MultiDiscrete([2, 3]), b=Box(0, 1, ()))]
)
def test_constants_are_few_distinct_and_legal(space):
    interface = Interface(*describe_spaces(Cue(action_space=space)))
    found = dict(players.constants(interface))
    assert 30 <= len(found) <= players.MOST_CONSTANTS
    assert all(space.contains(policy.act([0, 1])) for policy in found.values())


def test_the_command_finds_an_exploit_and_keeps_it():
    words = [f"{TWINS}:Regatta", "--steps", 30_000, "--workers", 1, "--out", "audit"]
    done = cli("audit", *words, "--env-arg", "faulty=true")
    assert done.returncode == 1, done.stderr
    assert "error[stalls]" in done.stdout and "The term 'buoy' pays" in done.stdout
    result = json.loads(Path("audit/audit.json").read_text())
    assert f"trimtab play {result['exploit']}" in done.stdout
    assert trimtab.evaluate(result["exploit"], 5).info["is_success"] == 0
    again = cli("audit", *words)
    assert (again.returncode, "not empty" in again.stderr) == (2, True)


def test_a_constant_exploit_is_kept_as_a_run():
    options = {"env_args": {"faulty": True}, "steps": 1, "learning_rate": 0, "quiet": True}
    result = trimtab.audit(f"{TWINS}:Shop", workers=1, **options)
    assert Path(result.exploit).name == "constant"
    listed = result.policies[0].evaluation
    kept = trimtab.evaluate(result.exploit, listed.episodes)
    assert kept.mean == pytest.approx(listed.mean, rel=1e-5)


def test_masks_are_obeyed_and_a_sound_reward_passes():
    result = trimtab.audit(Masked, steps=3000, quiet=True, workers=1)
    assert (result.passed, result.policies[0].evaluation.mean) == (True, -10)


def test_an_unknown_objective_is_refused_before_any_work():
    with pytest.raises(trimtab.InputError, match="Did you mean treated"):
        trimtab.audit(f"{TWINS}:Clinic", "treted")
    assert not Path("runs").exists()


def test_an_objective_that_is_always_nan_is_pointed_out():
    class Unscored(Cue):
        def step(self, action):
            return *super().step(action)[:4], {"score": np.nan}

    result = trimtab.audit(Unscored, "score", steps=1, quiet=True, workers=1)
    assert "score was never a finite number" in " ".join(result.notes)


@pytest.mark.extras
def test_a_task_that_only_charges_until_its_goal_is_not_accused_of_quitting():
    assert trimtab.audit("Acrobot-v1", quiet=True, workers=1).findings == []
