"""False alarms of `check`: python benchmarks/doctor/healthy_checks.py"""

import sys
from pathlib import Path

import trimtab

sys.path.append(str(Path(__file__).parents[1]))
from common import print_machine, table

GYMNASIUM = """CartPole-v1 Pendulum-v1 Acrobot-v1 MountainCarContinuous-v0 FrozenLake-v1 Taxi-v4
CliffWalking-v1 CliffWalkingSlippery-v1 Blackjack-v1 LunarLander-v3 LunarLanderContinuous-v3
BipedalWalker-v3 InvertedPendulum-v5 InvertedDoublePendulum-v5 Reacher-v5 Pusher-v5 Swimmer-v5
Hopper-v5 HalfCheetah-v5 Walker2d-v5 Ant-v5"""
WORLDS = "Kiln Orchard Puck Broom Ferry Courier Bakery Balloon Hiker Mixer"
TASKS = "trimtab/RobotNav-v0 trimtab/Scheduler-v0"


def main():
    print_machine()
    worlds = [f"{Path(__file__).with_name('worlds.py')}:{name}" for name in WORLDS.split()]
    results = []

    def rows():
        for env in sys.argv[1:] or [*GYMNASIUM.split(), *TASKS.split(), *worlds]:
            results.append(result := trimtab.check(env))
            found = "; ".join(f"{f.severity}[{f.code}] {f.message}" for f in result.findings)
            yield result.env, f"{result.steps:,}", f"{result.seconds:.1f}", found

    table(["environment", "steps", "seconds", "findings"], rows())
    print(f"\nAn error or warning on {sum(not each.passed for each in results)} of {len(results)}.")


if __name__ == "__main__":
    main()
