"""What randomising RobotNav costs for each step of training: python benchmarks/randomisation.py

Both sides train with the same settings, in turns, after a run that compiles. Each figure is the
median over the turns, timed from the first row of metrics to the last.
"""

from statistics import median

from common import print_machine, table, train

RANGES = {"friction": (0.5, 1), "sensor_noise": (0, 0.1), "action_latency": (0, 0.1)}
COLLECTORS = {
    "compiled": {"steps": 250_000},
    "Python": {"steps": 12_000, "compiled": False, "n_envs": 8, "workers": 1},
}
TURNS = 3


def microseconds(**options):
    run = train("trimtab/RobotNav-v0", eval_episodes=0, probe_steps=200, **options)
    steps, seconds = run.metrics["step"], run.metrics["seconds"]
    return 1e6 * (seconds[-1] - seconds[0]) / (steps[-1] - steps[0])


def rows():
    for name, options in COLLECTORS.items():
        turns = [
            [microseconds(randomize=ranges, **options) for ranges in (None, RANGES)]
            for _ in range(1 + TURNS)
        ]
        ideal, randomised = map(median, zip(*turns[1:], strict=True))
        yield name, f"{ideal:.2f}", f"{randomised:.2f}", f"{randomised / ideal:.2f}x"


if __name__ == "__main__":
    print_machine()
    table(["collector", "ideal, µs a step", "randomised, µs a step", "cost"], rows())
