"""`resume` for a study."""

from typing import Any

from trimtab.commands.comparing import compare
from trimtab.commands.training import train
from trimtab.commands.tuning import tune
from trimtab.runs import trust
from trimtab.settings import spelling
from trimtab.studies import study
from trimtab.studies.venue import Venue

SAVED_OPTIONS = {
    "algo",
    "steps",
    "seed",
    "variants",
    "config",
    "ranges",
    "grid",
    "trial_seeds",
    "prune",
    "seeds",
    "which",
    "trials",
    "time",
    "objective",
    "features",
    "columns",
    "clip_actions",
}


def resume(venue: Venue, named: tuple[Any, ...], quiet: bool) -> Any:
    """Give the study's own command again: it skips whatever is finished.

    `named` is what the user names again, in the order of `trust.objects_of`.
    """
    assert venue.out is not None
    manifest = study.read(venue.out)
    objects = trust.objects_of(manifest, manifest.custom_network, *named)
    if named[0] is not None:
        study.accept_edit(venue.out, objects.env)
    call = trust.saved_call(manifest)
    settings = call.pop("settings")
    # Only plain options and settings may come from the file: nothing that names code or an output.
    for table in (settings, call.get("config", {})):
        spelling.refuse_options(spelling.canonical(table))
    saved = {k: v for k, v in (call | manifest.amounts).items() if k in SAVED_OPTIONS}
    saved |= trust.origins_of(manifest, "If you trust that, give the study's own command again.")
    command: Any = {"seeds": train, "compare": compare, "tune": tune}[manifest.kind]
    here = {
        "out": venue.out,
        "jobs": venue.jobs,
        "ray": venue.ray,
        "send": venue.send,
        "quiet": quiet,
        "potential": objects.potential,
        "baselines": objects.baselines,
    }
    return command(
        objects.env, eval_env=objects.eval_env, network=objects.network, **saved, **here, **settings
    )
