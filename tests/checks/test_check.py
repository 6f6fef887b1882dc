import json
import time

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from support import ENVS, cli

import trimtab
from trimtab.views import findings


class Crane(gym.Env):
    """Sound unless given a fault: swing a load to the middle, with a motor and a brake."""

    yard = {"wind": 0.0}  # noqa: RUF012

    def __init__(self, fault=None):
        self.fault, self.wear = fault, 0.0
        self.own = self.yard if fault == "shared-state" else {}
        width = {"hidden-state": 1, "useless-features": 12, "deadline": 3}.get(fault, 2)
        bound = 2.5 if fault == "out-of-space" else 50
        self.observation_space = Dict(load=Box(-bound, bound, (width,)), wind=Box(-1, 1, (1,)))
        self.action_space = Dict(motor=Box(-1, 1, (2,)), brake=Discrete(3, start=1))

    def _observe(self):
        more = [self.age / 40] if self.fault == "deadline" else self.np_random.normal(size=10)
        load = np.float32([self.place, self.speed, *more])
        return {"load": load[: self.observation_space["load"].shape[0]], "wind": [self.own["wind"]]}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=None if self.fault == "unseeded" else seed)
        self.age, self.speed, self.place = 0, 0.0, self.np_random.uniform(-1, 1)
        self.own["wind"] = self.np_random.uniform(-1, 1)
        return self._observe(), {}

    def step(self, action):
        first, second = action["motor"]
        push = first + (0 if self.fault == "dead motor" else 0.3 * second) + 0.1 * self.own["wind"]
        drag = (0.99, 0.95, 0.95 if self.fault == "twin brakes" else 0.9)[action["brake"] - 1]
        self.wear += 1e-4 * (self.fault == "incomplete-reset")
        self.age, self.speed = self.age + 1, (drag - self.wear % 0.1) * self.speed + 0.02 * push
        self.place += self.speed
        reward = 0.0 if self.fault == "sparse-reward" else -abs(self.place)
        if self.fault == "non-finite" and self.np_random.random() < 1e-3:
            reward = np.nan
        over, ends = self.age == 40, self.fault in ("timeout-as-terminal", "deadline")
        return self._observe(), reward, over and ends, over and not ends, {}


@pytest.mark.parametrize("fault", [None, "deadline"])
def test_a_sound_environment_gets_no_finding(fault):
    result = trimtab.check(Crane, env_args={"fault": fault})
    assert (result.findings, result.skipped, result.passed) == ([], {}, True)
    assert result.steps > 20_000


@pytest.mark.parametrize(
    ("fault", "code", "named"),
    [
        ("non-finite", None, "the reward is not finite"),
        ("out-of-space", None, "observation['load'][0]"),
        ("unseeded", None, "already at reset()"),
        ("shared-state", None, "beside another"),
        ("incomplete-reset", None, "a used instance"),
        ("timeout-as-terminal", None, "step 40"),
        ("dead motor", "action-ignored", "action['motor'][1] changes nothing"),
        ("twin brakes", "action-ignored", "action['brake'] = 2 and 3 always act alike"),
        ("hidden-state", None, "observation['load'][0]"),
        ("useless-features", None, "those that do: observation['load'][0]"),
        ("sparse-reward", None, "returned exactly 0"),
    ],
)
def test_each_fault_gets_its_own_finding_and_no_other(fault, code, named):
    result = trimtab.check(Crane, env_args={"fault": fault})
    assert [finding.code for finding in result.findings] == [code or fault]
    assert named in result.findings[0].message
    assert f"trimtab explain {code or fault}" in findings.check_report(result)
    assert result.passed == (fault == "useless-features")


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "Taxi-v4", f"{ENVS}:OldWalk"])
def test_healthy_tasks_are_left_in_peace(env):
    assert trimtab.check(env).findings == []


def test_a_slow_environment_gets_fewer_steps_and_hears_what_was_skipped():
    class Slow(Crane):
        def step(self, action):
            time.sleep(0.01)
            return super().step(action)

    result = trimtab.check(Slow, time=1)
    assert result.steps <= 100
    assert result.skipped.keys() >= {"hidden-state", "sparse-reward"}
    assert result.findings == []


def test_an_instance_is_checked_as_far_as_it_can_be():
    result = trimtab.check(Crane("dead motor"))
    assert [finding.code for finding in result.findings] == ["action-ignored"]
    assert result.skipped.keys() == {"unseeded", "shared-state", "incomplete-reset"}


def test_the_command_line():
    done = cli("check", f"{ENVS}:UnseededWalk", "--json")
    (finding,) = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding.keys()) == (
        1,
        {"code", "severity", "message", "evidence", "fix"},
    )
    assert cli("check", f"{ENVS}:Faulty", "--env-arg", "fault=raises").returncode == 2
    assert "same seed" in cli("explain", "unseeded").stdout
    assert "Did you mean unseeded" in cli("explain", "unseedd").stderr


@pytest.mark.extras
def test_a_hand_that_follows_from_the_joints_hides_nothing():
    pytest.importorskip("mujoco")
    assert trimtab.check("Pusher-v5").findings == []


class Ticker(gym.Env):
    """Replays 1,500 prices. Of its six orders, the last four all do nothing."""

    observation_space, action_space = Box(-9, 9, (1,)), Discrete(6)

    def __init__(self, last_price):
        self.last_price = last_price

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age, self.price = 0, 0.0
        return [self.price], {}

    def step(self, action):
        self.age, reward = self.age + 1, self.price * {0: -1, 1: 1}.get(action, 0)
        self.price = self.np_random.normal() * (self.last_price if self.age == 1500 else 1)
        return [self.price], reward, self.age == 1500, False, {}


@pytest.mark.parametrize(("last", "code"), [(1, "timeout-as-terminal"), (np.nan, "non-finite")])
def test_the_end_of_a_long_episode_is_reached(last, code):
    fault, alike = trimtab.check(Ticker, env_args={"last_price": last}).findings
    assert (fault.code, "step 1500" in fault.message) == (code, True)
    assert alike.message == "action = 2, 3, 4 and 5 always act alike"


def test_the_global_generators_are_named_and_hide_no_other_fault():
    class Gusty(Crane):
        def _observe(self):
            return super()._observe() | {"wind": [np.random.uniform(-1, 1)]}

    result = trimtab.check(Gusty, env_args={"fault": "dead motor"}, time=10)
    assert [finding.code for finding in result.findings] == ["unseeded", "action-ignored"]
    assert "the global np.random" in result.findings[0].message
    assert not result.skipped


class Tape(gym.Env):
    """Replays a stretch of one recording, in which each value depends on one `lag` steps before."""

    observation_space, action_space = Box(-9, 9, (1,)), Discrete(2)

    def __init__(self, lag):
        self.values = np.random.default_rng(0).normal(size=1200) / 3
        for row in range(lag, 1200):
            self.values[row] += 0.8 * self.values[row - lag]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row = self.first = int(self.np_random.integers(1100))
        return [self.values[self.row]], {}

    def step(self, action):
        reward, self.row = action * self.values[self.row], self.row + 1
        return [self.values[self.row]], reward, False, self.row == self.first + 99, {}


@pytest.mark.parametrize(("lag", "codes"), [(1, []), (2, ["hidden-state"])])
def test_a_recording_that_is_learned_by_heart_is_no_hidden_state(lag, codes):
    assert [each.code for each in trimtab.check(Tape, env_args={"lag": lag}).findings] == codes
