"""Finds the JAX form of an environment, with all that varies in it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from trimtab.envs.compiled import twins
from trimtab.envs.compiled.protocol import AsGymnasium, CompiledEnv
from trimtab.envs.source import EnvSource
from trimtab.envs.steering import Steering
from trimtab.envs.varied import Varied
from trimtab.errors import InputError


def to_train_on(
    source: EnvSource, env: object, compiled: bool | str | None, steering: Steering | None
) -> tuple[Callable[[], CompiledEnv] | None, str | None]:
    """The JAX version to train on, or else what keeps an existing one from being used."""
    if compiled is False:
        return None, None
    twin, obstacle = _form_of(source, env), None
    if twin is None and _exists_unvaried(source, env):
        names = ", ".join(source.ranges or source.varying)
        obstacle = f"the JAX version of {source.label} cannot take {names} as traced numbers"
    elif twin and steering:
        obstacle = _steering_obstacle(twin(), steering)
    if compiled is True and obstacle:
        raise InputError(f"compiled=true, but {obstacle}.")
    if compiled is True and not twin:
        raise InputError(
            f"compiled=true, but {source.label} has no JAX version. Twins stand in only for"
            " Gymnasium's plain classic-control and toy-text ids; or subclass trimtab.CompiledEnv."
        )
    return None if obstacle else twin, obstacle


def _form_of(source: EnvSource, env: object) -> Callable[[], CompiledEnv] | None:
    """`source` built `env`. What comes back is called late, since it imports JAX."""
    if not (source.varying and isinstance(env, Varied)):
        return partial(twins.compiled_form, source, env) if twins.can_compile(source, env) else None
    # A compiled environment is varied in Python only if it could not be varied in JAX.
    if isinstance(env.env, AsGymnasium) or not _exists_unvaried(source, env):
        return None
    from trimtab.envs.compiled import classic
    from trimtab.envs.compiled.varied import CompiledVaried

    # One of its own, as `env` is about to be reconfigured.
    twin = twins.compiled_form(source.plain, source.plain.build())
    # These twins are no more than their arguments.
    is_classic = type(twin).__module__ == classic.__name__
    rebuild = (lambda args: replace(twin, **args)) if is_classic else None  # type: ignore[type-var]
    varied = CompiledVaried(
        twin, source.varying, (env.observation_space, env.action_space), rebuild
    )
    return (lambda: varied) if varied.traces() else None


def _exists_unvaried(source: EnvSource, env: object) -> bool:
    return isinstance(env, Varied) and twins.can_compile(source.plain, env.env)


def _steering_obstacle(env: CompiledEnv, steering: Steering) -> str | None:
    """Why a compiled program could not work out this pay, if there is a reason."""
    import jax

    state = jax.eval_shape(env.reset, jax.random.key(0))
    if steering.objective and steering.objective.key not in jax.eval_shape(env.info, state):
        return f"the JAX version's info lacks {steering.objective.key!r}"
    if potential := steering.potential:
        try:
            jax.eval_shape(lambda state: potential.target(env.observe(state)), state)
        except Exception as error:  # code that needs plain numbers fails in any number of ways
            return (
                f"JAX cannot trace the potential {potential.label} ({type(error).__name__}). Write"
                " it with operators and jax.numpy alone"
            )
    return None
