"""Each rule, on made-up records: it needs its own symptom, and harm."""

from pathlib import Path

import numpy as np
import pytest

import trimtab
from trimtab.diagnosis import doctor
from trimtab.diagnosis.history import Episodes, History
from trimtab.diagnosis.rules import RULES
from trimtab.runs.manifest import Evaluation
from trimtab.settings.resolve import resolve

STEPS = np.arange(1, 101) * 1000.0
FLAT, LEARNED = np.zeros(100), np.minimum(np.arange(100) * 4.0, 100)
ON_POLICY = {"approx_kl": 0.008, "clip_fraction": 0.1, "explained_variance": 0.8}
ON_POLICY |= {"entropy": np.linspace(1.1, 0.5, 100), "advantage_std": 0.3}
REPLAY = {"q_mean": 5.0, "q_predicted": 5.0, "q_obtained": 5.0, "td_error": 0.1}
REPLAY |= {"epsilon": np.linspace(1, 0.05, 100), "temperature": 0.1, "entropy": -1.0}


def history(algo, returns, metrics=(), settings=(), score=None, continuous=False, **more):
    rng = np.random.default_rng(0)
    each = returns.repeat(10) + rng.normal(size=1000) * 5
    series = (ON_POLICY if algo == "ppo" else REPLAY) | {"value_loss": 0.1, "reward_size": 1.0}
    series |= {"episode_return": each.reshape(100, 10).mean(axis=1), "episode_length": 100.0}
    series |= {"updates": STEPS / 4, "learning_rate": 1e-3, "episode_terminated": 0.0}
    series |= {"action_std": 0.5, "action_saturation": 0.1} if continuous else {}
    final, random = (
        Evaluation.of(mean + rng.normal(size=40) * 5, [100])
        for mean in (returns[-1] if score is None else score, 0)
    )
    made = History(
        Path("run"),
        "trimtab",
        "env",
        algo,
        {},
        resolve(algo, dict(settings), {}).model_dump(),
        Episodes(np.arange(1, 1001) * 100.0, each, np.full(1000, 100.0), np.zeros(1000)),
        random_play=random,
        best=final,
        last=final,
        budget=100_000,
        n_continuous=int(continuous),
        choices=() if continuous else (3,),
        **more,
    )
    for name, values in (series | dict(metrics)).items():
        made.add(name, STEPS, np.broadcast_to(values, 100))
    return made


def alarms(made):
    return [each for each in doctor.diagnose(made).findings if each.severity != "note"]


def inputs(mean, std):
    return {"samples": [{"inputs": [{"name": "observation[3]", "mean": mean, "std": std}]}]}


GAUSSIAN, RAW = {"continuous": True}, {"normalize_obs": False}
RATES = {"learning_rate": 1e-3, "critic_learning_rate": 1e-3}
# code, algorithm, metrics, settings, other parts of the record, and a part of the fix
FAULTS = [
    ("updates-too-large", "ppo", {"approx_kl": 0.5}, {"learning_rate": 0.1}, {}, RATES),
    ("updates-too-large", "ppo", {"approx_kl": 2.0}, {"clip_range": 5}, {}, {"clip_range": 0.2}),
    ("updates-too-large", "dqn", {"weight_drift": 2}, {"learning_rate": 0.1}, {}, {}),
    ("updates-too-small", "ppo", {"approx_kl": 1e-8}, {"learning_rate": 1e-6}, {}, RATES),
    ("updates-too-small", "ppo", {"approx_kl": 1e-6}, {"target_kl": 1e-7}, {}, {"target_kl": None}),
    ("updates-too-small", "dqn", {"updates": 0}, {"learning_starts": 10**6}, {}, {}),
    ("entropy-collapse", "ppo", {"entropy": [1.1] + [0.001] * 99}, {}, {}, {"ent_coef": 0.02}),
    ("entropy-collapse", "sac", {"entropy": -9}, {"ent_coef": 0}, GAUSSIAN, {"ent_coef": "auto"}),
    ("too-random", "ppo", {"entropy": 1.098}, {"ent_coef": 1}, {}, {"ent_coef": 0}),
    ("too-random", "sac", {"temperature": 50}, {"ent_coef": 50}, GAUSSIAN, {"ent_coef": "auto"}),
    ("too-random", "td3", {}, {"action_noise": 3}, GAUSSIAN, {"action_noise": 0.2}),
    ("exploration-too-low", "dqn", {"epsilon": 0}, {"exploration_initial_eps": 0}, {}, {}),
    ("exploration-too-low", "td3", {}, {"action_noise": 0}, GAUSSIAN, {"action_noise": 0.2}),
    ("exploration-too-low", "ppo", {"action_std": 0.01}, {"log_std_init": -5}, GAUSSIAN, {}),
    ("action-saturation", "ppo", {"action_saturation": 1}, {}, GAUSSIAN, {"tanh_mean": True}),
    ("observation-scale", "ppo", {}, RAW, inputs(1e4, 10), {"normalize_obs": True}),
    ("observation-scale", "dqn", {}, RAW, inputs(0, 1e-5), {"normalize_obs": True}),
    ("reward-scale", "dqn", {"reward_size": 1e4}, {"normalize_reward": False}, {}, {}),
    ("reward-scale", "ppo", {"value_loss": 1e9}, {"normalize_reward": False}, {}, {}),
    ("reward-scale", "ppo", {}, {"reward_shift": -50}, {}, {"reward_shift": 0}),
    ("advantage-scale", "ppo", {"advantage_std": 1e-6}, {"normalize_advantage": False}, {}, {}),
    ("critic-not-learning", "ppo", {"explained_variance": 0}, {"critic_learning_rate": 0}, {}, {}),
    ("critic-not-learning", "td3", {"q_predicted": 0.1}, {"tau": 1e-6}, GAUSSIAN, {"tau": 0.01}),
    ("critic-unstable", "dqn", {"value_loss": np.logspace(0, 6, 100)}, {"gamma": 1}, {}, {}),
    ("value-target-clipped", "ppo", {"value_clip_fraction": 0.9}, {"value_target_clip": 1}, {}, {}),
    ("q-overestimation", "dqn", {"q_mean": 1e5}, {"double_q": False}, {}, {"double_q": True}),
    ("short-horizon", "q-learning", {}, {"gamma": 0.5}, {}, {"gamma": 0.99}),
]


@pytest.mark.parametrize(("code", "algo", "metrics", "settings", "more", "fix"), FAULTS)
def test_a_symptom_is_a_finding_only_beside_harm(code, algo, metrics, settings, more, fix):
    (found,) = alarms(history(algo, FLAT, metrics, settings, **more))
    assert (found.code, found.severity) == (code, "error")
    assert found.fix.settings.items() >= fix.items()
    fixed = resolve(algo, settings | found.fix.settings, {})
    assert fixed != resolve(algo, settings, {})
    assert alarms(history(algo, LEARNED, metrics, settings, **more)) == []


@pytest.mark.parametrize("algo", ["ppo", "dqn", "q-learning"])
def test_harm_with_no_symptom_is_not_learning(algo):
    assert [each.code for each in alarms(history(algo, FLAT))] == ["not-learning"]


def test_a_healthy_run_has_no_finding_and_skips_nothing():
    found = doctor.diagnose(history("ppo", LEARNED))
    assert (found.findings, found.skipped) == ([], {})


def test_a_collapse_names_the_step_of_its_peak():
    (found,) = alarms(history("ppo", np.interp(STEPS, [0, 40_000, 60_000], [0, 100, 5])))
    assert found.code == "performance-collapse"
    assert 30_000 < found.step < 50_000


@pytest.mark.parametrize(
    ("returns", "fix"), [(LEARNED, {"history": 4}), (np.arange(100.0), {"steps": 400_000})]
)
def test_a_gap_between_training_and_evaluation(returns, fix):
    found = alarms(history("ppo", returns, score=20))
    assert [(each.code, each.fix.settings) for each in found] == [("eval-gap", fix)]


def test_a_policy_that_never_saw_anything_else_is_short_of_exploration():
    made = history("ppo", FLAT + 1000, {"action_std": 0.002}, {"log_std_init": -6}, **GAUSSIAN)
    assert [each.code for each in alarms(made)] == ["exploration-too-low"]
    made.began_trained = True
    assert alarms(made) == []


@pytest.mark.parametrize(("random", "codes"), [(-100, []), (-5, ["not-learning"])])
def test_one_episode_of_random_play_can_show_that_a_flat_run_is_good(random, codes):
    made = history("ppo", FLAT)
    made.random_play = Evaluation.of([random], [100])
    assert [each.code for each in alarms(made)] == codes


def test_a_few_successes_leave_a_reward_sparse_and_the_critic_blameless():
    made = history("ppo", FLAT, {"explained_variance": 0})
    made.episodes.returns[:] = np.arange(1000) % 16 == 9
    made.random_play = made.best = made.last = Evaluation.of([0, 0], [100])
    assert [each.code for each in alarms(made)] == ["sparse-reward"]


def test_a_steady_rise_among_noisy_episodes_is_noted():
    made = history("ppo", np.arange(100.0))
    made.episodes.returns[:] += np.tile([-100, 100], 500)
    assert [each.code for each in doctor.diagnose(made).findings] == ["still-improving"]


def test_luck_is_no_evidence_that_more_was_possible():
    made = history("ppo", LEARNED / 25, {"explained_variance": 0}, {"gamma": 0.5})
    assert alarms(made) == []


def test_finishing_sooner_for_the_same_return_is_learning():
    made = history("q-learning", FLAT, {"episode_length": 100 - 0.9 * LEARNED})
    made.episodes = made.episodes._replace(returns=np.ones(1000))
    made.random_play = made.best = made.last = Evaluation.of([1, 1], [100])
    assert alarms(made) == []
    made.add("episode_length", STEPS, FLAT + 100)
    assert [each.code for each in alarms(made)] == ["sparse-reward"]


def test_a_rising_return_is_only_a_note():
    (found,) = doctor.diagnose(history("ppo", np.arange(100.0))).findings
    assert (found.code, found.severity) == ("still-improving", "note")


def test_symptoms_fold_under_their_cause():
    metrics = {"approx_kl": 5, "entropy": 0.001, "explained_variance": 0}
    found = doctor.diagnose(history("ppo", FLAT, metrics, RAW, **inputs(1e4, 1e4))).findings
    assert "observation[3]" in found[0].message
    assert [(each.code, each.cause) for each in found] == [
        ("observation-scale", None),
        ("updates-too-large", "observation-scale"),
        ("critic-not-learning", "observation-scale"),
        ("entropy-collapse", "observation-scale"),
    ]


def test_a_rule_that_lacks_its_data_says_so():
    made = history("ppo", FLAT)
    del made.series["entropy"], made.settings["gamma"]
    skipped = doctor.diagnose(made).skipped
    assert skipped.keys() == {"entropy-collapse", "too-random", "short-horizon"}
    assert "gamma" in skipped["short-horizon"]


@pytest.mark.parametrize(
    ("length", "ends", "code"),
    [(100, 0, "reward-hacking"), (10, 1, "quits-early"), (200, 0, "stalls")],
)
@pytest.mark.parametrize(("objective", "sign"), [("served", 1), ("min:served", -1)])
def test_a_return_that_rises_as_the_objective_falls(length, ends, code, objective, sign):
    course = {"episode_length": np.interp(LEARNED, [0, 100], [100, length])}
    course |= {"episode_terminated": ends, "info/served": sign * (100 - LEARNED)}
    (found,) = alarms(history("ppo", LEARNED, course, objective=objective))
    assert found.code == code
    course["info/served"] = sign * LEARNED
    assert alarms(history("ppo", LEARNED, course, objective=objective)) == []


def test_every_code_has_a_page_and_is_in_the_docs():
    manual = (Path(__file__).parents[2] / "docs/diagnosing.md").read_text()
    for code in [*(rule.code for rule in RULES), "not-learning", "still-improving", "stalls"]:
        assert len(trimtab.explain(code).split("\n\n")) >= 4
        assert f"`{code}`" in manual
