"""Decides when a twin may stand in for one of Gymnasium's environments, or for a task."""

from typing import Any, NamedTuple

from gymnasium.envs.registration import EnvSpec

from trimtab.envs.compiled.protocol import AsGymnasium, CompiledEnv
from trimtab.envs.source import EnvSource


class _Original(NamedTuple):
    """An id as Gymnasium registers it, and the arguments that its twin takes."""

    entry_point: str
    limit: int | None
    twin: str
    supported: tuple[str, ...] = ()
    kwargs: dict[str, Any] = {}  # noqa: RUF012


_LAKE = "toy_text.frozen_lake:FrozenLakeEnv"
_LAKE_ARGUMENTS = ("desc", "map_name", "is_slippery", "success_rate", "reward_schedule")
_CLIFF = "toy_text.cliffwalking:CliffWalkingEnv"
_ORIGINALS = {
    "CartPole-v1": _Original(
        "classic_control.cartpole:CartPoleEnv", 500, "CartPole", ("sutton_barto_reward",)
    ),
    "Pendulum-v1": _Original("classic_control.pendulum:PendulumEnv", 200, "Pendulum", ("g",)),
    "Acrobot-v1": _Original("classic_control.acrobot:AcrobotEnv", 500, "Acrobot"),
    "MountainCar-v0": _Original(
        "classic_control.mountain_car:MountainCarEnv", 200, "MountainCar", ("goal_velocity",)
    ),
    "MountainCarContinuous-v0": _Original(
        "classic_control.continuous_mountain_car:Continuous_MountainCarEnv",
        999,
        "MountainCarContinuous",
        ("goal_velocity",),
    ),
    "FrozenLake-v1": _Original(_LAKE, 100, "Tabular", _LAKE_ARGUMENTS, {"map_name": "4x4"}),
    "FrozenLake8x8-v1": _Original(_LAKE, 200, "Tabular", _LAKE_ARGUMENTS, {"map_name": "8x8"}),
    "CliffWalking-v1": _Original(_CLIFF, None, "Tabular", ("is_slippery",)),
    "CliffWalkingSlippery-v1": _Original(
        _CLIFF, None, "Tabular", ("is_slippery",), {"is_slippery": True}
    ),
    "Taxi-v4": _Original(
        "toy_text.taxi:TaxiEnv", 200, "Tabular", ("is_rainy", "rainy_probability")
    ),
}


def _original(source: EnvSource) -> _Original | None:
    spec = source.target
    if not isinstance(spec, EnvSpec) or spec.id not in _ORIGINALS:
        return None
    original = _ORIGINALS[spec.id]
    untouched = (
        spec.entry_point == f"gymnasium.envs.{original.entry_point}"
        and spec.max_episode_steps == original.limit
        and spec.kwargs == original.kwargs
        and not spec.additional_wrappers
    )
    supported = set(source.args) <= {*original.supported, "max_episode_steps"}
    # With neither map nor name, each FrozenLake draws a map of its own.
    random_map = source.args.get("map_name", "") is None and source.args.get("desc") is None
    return original if untouched and supported and not random_map else None


def _is_task(source: EnvSource) -> bool:
    """A task makes its twin from the very environment that was built, whatever its arguments."""
    spec = source.target
    return (
        isinstance(spec, EnvSpec)
        and spec.namespace == "trimtab"
        and str(spec.entry_point).startswith("trimtab.tasks.")
        and not spec.additional_wrappers
    )


def can_compile(source: EnvSource, env: Any) -> bool:
    return isinstance(env, AsGymnasium) or _is_task(source) or _original(source) is not None


def compiled_form(source: EnvSource, env: Any) -> CompiledEnv:
    """The JAX version of `env`, which `source` built. `can_compile` must hold."""
    if isinstance(env, AsGymnasium):
        return env.compiled
    if _is_task(source):
        return env.unwrapped.twin()  # type: ignore[no-any-return]
    from trimtab.envs.compiled import classic, toy_text

    original = _original(source)
    assert original is not None
    if original.twin == "Tabular":
        return toy_text.Tabular(env.unwrapped)
    arguments = {key: value for key, value in source.args.items() if key in original.supported}
    twin: CompiledEnv = getattr(classic, original.twin)(**arguments)
    return twin
