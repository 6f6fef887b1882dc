"""From what the user gave to a complete, checked set of settings."""

import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from pydantic import ValidationError

from trimtab.errors import InputError, did_you_mean
from trimtab.settings.schema import ALGORITHMS, Settings

DEFAULT_STEPS = {"sac": 50_000, "td3": 50_000, "dqn": 100_000}
GENERAL_STEPS = 200_000
_FROM_SB3 = {
    "vf_coef": "Actor and critic have their own optimisers: set critic_learning_rate instead.",
    "policy_kwargs": "Give net_arch, activation and log_std_init directly.",
    "total_timesteps": "The budget is called steps.",
    "use_sde": "For smooth exploration, set noise_hold.",
    "lr": "Did you mean learning_rate?",
}


@cache
def _presets() -> dict[str, dict[str, dict[str, Any]]]:
    return tomllib.loads(files("trimtab.settings").joinpath("presets.toml").read_text("utf-8"))


def preset(name: str, algo: str) -> dict[str, Any]:
    return dict(_presets().get(name, {}).get(algo, {}))


def check_algo(algo: Any) -> str:
    name = str(algo).strip().lower().replace("_", "-")
    if name != "auto" and name not in ALGORITHMS:
        known = ["auto", *ALGORITHMS]
        raise InputError(
            f"There is no algorithm {algo!r}.{did_you_mean(name, known)} Choose from"
            f" {', '.join(known)}."
        )
    return name


def whole_number(value: Any, name: str, least: int, most: int) -> int:
    value = value.item() if hasattr(value, "item") else value
    if type(value) in (int, float) and least <= value <= most and value == int(value):
        return int(value)
    raise InputError(f"{name} must be a whole number from {least:,} to {most:,}, not {value!r}.")


def resolve(algo: str, given: Mapping[str, Any], defaults: Mapping[str, Any]) -> Settings:
    """`given` always wins over `defaults`, which win over the general ones."""
    kind, given = ALGORITHMS[algo], dict(given)
    for name in given.keys() - kind.model_fields.keys():
        raise InputError(_unknown(name, algo))
    if isinstance(arch := given.get("net_arch"), dict) and arch.keys() <= {"pi", "vf", "qf"}:
        usual = defaults.get("net_arch", kind.model_fields["net_arch"].default)
        given["net_arch"] = arch.get("pi", usual)
        given["critic_net_arch"] = arch.get("vf", arch.get("qf", usual))
    if "learning_rate" in given and "critic_learning_rate" in kind.model_fields:
        given.setdefault("critic_learning_rate", given["learning_rate"])
    try:
        settings = kind(**{**defaults, **given})
    except ValidationError as error:
        raise InputError(_invalid(error, given)) from None
    _check_together(settings.model_dump())
    return settings


def _unknown(name: str, algo: str) -> str:
    owners = [other for other, kind in ALGORITHMS.items() if name in kind.model_fields]
    if owners:
        return f"{name} is a setting of {', '.join(owners)}, but the algorithm is {algo}."
    hint = _FROM_SB3.get(name) or did_you_mean(name, ALGORITHMS[algo].model_fields).strip()
    return f"There is no setting {name!r}. {hint} `trimtab settings {algo}` lists them all."


def _invalid(error: ValidationError, given: Mapping[str, Any]) -> str:
    name = str(error.errors()[0]["loc"][0])
    value = given.get(name)
    reasons = [e["msg"] for e in error.errors() if e["loc"][0] == name]
    wanted = " or ".join(
        r.removeprefix("Value error, ").removeprefix("Input should be ") for r in reasons
    )
    hint = ""
    if callable(value):
        hint = " For a schedule, set lr_schedule."
    elif isinstance(value, tuple | str) and "," in str(value) and "arch" not in name:
        hint = " Write numbers as 0.99, 100000 or 100_000."
    return f"{name}={value!r} is not allowed: it should be {wanted}.{hint}"


def _check_together(values: Mapping[str, Any]) -> None:
    if values.get("small_sigma_start") and not values["state_sigma"]:
        raise InputError("small_sigma_start needs state_sigma=true; otherwise set log_std_init.")
    clips = [values.get(name, 0) for name in ("min_clip_range", "clip_range", "max_clip_range")]
    if values.get("adaptive_clip") and clips != sorted(clips):
        raise InputError(
            "With adaptive_clip, clip_range must lie between min_clip_range and max_clip_range."
        )
    needs_critic = values.get("critic_pretrain_steps") or values.get("critic_plateau_patience")
    if needs_critic and not values.get("baseline", True):
        raise InputError("baseline=false leaves no critic to pre-train or to schedule.")
