"""Scores the cells of a grid, and says in which of them a policy has broken."""

from itertools import combinations_with_replacement, product
from statistics import NormalDist

import numpy as np

from trimtab.arrays import Array
from trimtab.envs.steering import Objective
from trimtab.runs.manifest import Evaluation, Interval
from trimtab.runs.robustness import Measure, Number, Scored
from trimtab.training.episodes import Played

SUCCESS = "is_success"
MOST_REGIONS = 3


def share(hits: Array) -> Interval:
    """Wilson's interval, which stays honest at 0 and at 100 %."""
    n, mean, z = len(hits), float(np.mean(hits)), NormalDist().inv_cdf(0.975)
    middle = (mean + z**2 / (2 * n)) / (1 + z**2 / n)
    margin = z * (mean * (1 - mean) / n + z**2 / (4 * n**2)) ** 0.5 / (1 + z**2 / n)
    low, high = max(0.0, min(mean, middle - margin)), min(1.0, max(mean, middle + margin))
    return Interval(mean=mean, std=float(np.std(hits)), low=low, high=high, episodes=n)


def scored(played: Played, objective: Objective | None, has_success: bool) -> Scored:
    success = share(played.values_of(SUCCESS) > 0) if has_success else None
    return Scored(**dict(played.evaluation(objective)), success=success)


def merits(played: list[Played], measure: Measure, objective: Objective | None) -> Array:
    """Each episode's worth, in a row for each cell. More is better, and NaN was never given."""
    if measure == "success":
        return np.array([each.values_of(SUCCESS) > 0 for each in played], float)
    if measure == "return" or objective is None:
        return np.array([each.returns for each in played])
    values = objective.sign * np.array([each.values_of(objective.key) for each in played])
    return np.where(np.isfinite(values), values, np.nan)


def floor(
    random_play: Evaluation | None, measure: Measure, objective: Objective | None
) -> float | None:
    """The worth of knowing nothing, from which a loss is measured, if it is known."""
    if measure == "success":
        return 0.0
    if random_play and measure == "objective" and objective:
        reached = random_play.info.get(objective.key)
        return None if reached is None else objective.sign * reached
    return random_play.mean if random_play else None


def is_broken(cell: Array, reference: Array, floor: float, tolerance: float) -> bool:
    """Episodes are paired by seed. The loss must be large, and also beyond chance.

    An objective such as a time of arrival is missing from episodes that fail. So a loss in the
    share that give it counts too.
    """
    given, given_at_home = ~np.isnan(cell), ~np.isnan(reference)
    if not (both := given & given_at_home).all():
        return is_broken(1.0 * given, 1.0 * given_at_home, 0, tolerance) or (
            bool(both.sum() > 1) and is_broken(cell[both], reference[both], floor, tolerance)
        )
    loss = Interval.of((reference - cell).tolist())
    return loss.low > 0 and loss.mean > tolerance * abs(float(reference.mean()) - floor)


def where(axes: dict[str, list[Number]], broken: Array) -> str:
    """The broken cells in words, as a few of the largest boxes that hold no other."""
    count = int(broken.sum())
    if count in (0, broken.size):
        return f"{'breaks' if count else 'holds'} in all {broken.size} cells"
    spans = (
        [slice(low, high + 1) for low, high in combinations_with_replacement(range(n), 2)]
        for n in broken.shape
    )
    boxes = [box for box in product(*spans) if broken[box].all()]
    left, regions = broken.copy(), list[str]()
    while left.any() and len(regions) < MOST_REGIONS:
        box = max(boxes, key=lambda box: (left[box].sum(), left[box].size))
        left[box] = False
        limits = (_limits(*axis, span) for axis, span in zip(axes.items(), box, strict=True))
        regions.append(" with ".join(filter(None, limits)))
    rest = [f"{left.sum()} more"] * bool(left.any())
    return f"breaks in {count} of {broken.size} cells: {'; '.join(regions + rest)}"


def _limits(name: str, values: list[Number], span: slice) -> str:
    inside = values[span]
    if len(inside) == len(values):
        return ""
    if len(inside) == 1:
        return f"{name} = {inside[0]:g}"
    if span.start == 0:
        return f"{name} <= {inside[-1]:g}"
    if span.stop == len(values):
        return f"{name} >= {inside[0]:g}"
    return f"{name} from {inside[0]:g} to {inside[-1]:g}"
