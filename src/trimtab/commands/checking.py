"""`check` and `explain`."""

from typing import Any

from trimtab import seeds
from trimtab.envs import source
from trimtab.envs.faults import Fault
from trimtab.envs.features import items_of
from trimtab.errors import InputError
from trimtab.runs.findings import Checked
from trimtab.settings.resolve import whole_number
from trimtab.settings.spelling import parse_seconds
from trimtab.views import findings


def check(
    env: Any,
    *,
    env_args: dict[str, Any] | None = None,
    features: Any = None,
    time: float | str = 30,
    seed: int = 0,
) -> Checked:
    """Probe an environment for faults, with no training.

    It takes about 50,000 steps, and more for a sparse reward or long episodes. A slow environment
    gets fewer: `time` bounds the seconds that are spent in it.
    """
    found, seconds = source.find(env, env_args), parse_seconds(time)
    seed = whole_number(seed, "seed", 0, seeds.MAX_SEED)

    from trimtab.checks.examination import examine

    try:
        return examine(found, seconds, seed, None if features is None else items_of(features))
    except Fault as fault:
        raise InputError(
            f"{found.label} cannot be played: {fault}", fault.user_traceback
        ) from fault.__cause__


def explain(code: str) -> str:
    """A finding's page."""
    return findings.page(code)
