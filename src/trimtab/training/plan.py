"""Everything that is decided, and can be refused, before training begins."""

import platform
import uuid
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from typing import Any

from trimtab.algorithms import catalog
from trimtab.arrays import Array
from trimtab.demos.demonstrations import Demonstrations
from trimtab.envs import features, habits, unread
from trimtab.envs.compiled import forms
from trimtab.envs.compiled.protocol import CompiledEnv
from trimtab.envs.controllers import Controller
from trimtab.envs.importing import Function
from trimtab.envs.interface import Frame, Interface
from trimtab.envs.mirror import local_path
from trimtab.envs.setup import Setup, Traits, close_all, describe_spaces
from trimtab.envs.source import EnvSource
from trimtab.envs.steering import Objective, Steering
from trimtab.envs.vector import is_vector
from trimtab.errors import InputError
from trimtab.runs import folder, trust
from trimtab.runs.manifest import Manifest
from trimtab.settings.schema import Settings
from trimtab.training import baselines, choices, memory, placement
from trimtab.training.earlier import Earlier
from trimtab.training.probe import probe
from trimtab.training.request import Request
from trimtab.training.setups import fitting_setup, saved_settings, saved_setup

DEMONSTRATIONS = f"{folder.CHECKPOINTS}/demonstrations.safetensors"
_LIBRARIES = ("trimtab", "jax", "jaxlib", "optax", "numpy", "gymnasium")


@dataclass
class Plan:
    manifest: Manifest
    settings: Settings
    setup: Setup
    scoring: Setup | None
    objects: trust.Objects
    twin: Callable[[], CompiledEnv] | None  # called late, since it imports JAX
    sample: tuple[Frame, Array] | None = None
    held: list[Any] = field(default_factory=list)  # environments for us to close
    baselines: tuple[Controller, ...] = ()
    given: Collection[str] = ()  # the settings that the user gave
    earlier: Earlier | None = None
    demos: Demonstrations | None = None

    @property
    def has_policy(self) -> bool:
        """Whether the run begins with one."""
        return self.manifest.init is not None or self.manifest.demos is not None

    @property
    def objective(self) -> Objective | None:
        return _objective_of(self.manifest)

    @property
    def steering(self) -> Steering | None:
        return _steering(self.settings, self.objective, self.objects.potential)

    def learner(self) -> Any:
        kind = catalog.learner_class(self.manifest.algo)
        learner = kind(self.settings, self.setup.interface, self.objects.network)
        learner.has_policy = self.has_policy
        return learner


def new_plan(request: Request) -> Plan:
    source = request.objects.env
    earlier = Earlier.at(local_path(str(request.init))) if request.init else None
    if earlier:
        request = replace(
            request,
            algo=earlier.algorithm(request.algo),
            features=request.features or earlier.manifest.features,
            network=earlier.network(request.network),
        )
    with habits.seeded_globals(request.seed):
        env = source.build()
    held = [] if source.is_instance else [env]
    try:
        plan = _decide(replace(request, env=source), env, earlier)
    except BaseException:
        close_all(held)
        raise
    if not plan.setup.traits.single:
        close_all(held)
    elif not plan.objects.env.is_instance:
        plan.held = held
    return plan


def _steering(
    settings: Settings, objective: Objective | None, potential: Function | None
) -> Steering | None:
    replaces = settings.learn_from == "objective"
    if not (replaces or settings.objective_weight):
        return Steering(None, potential) if potential else None
    if objective is None:
        name = "learn_from=objective" if replaces else "objective_weight"
        raise InputError(f"{name} needs an objective. Name it with --objective KEY.")
    return Steering(objective, potential, replaces)


def _decide(request: Request, env: Any, earlier: Earlier | None) -> Plan:
    source, given, seed = request.env, request.given, request.seed
    left = unread.LeftOut(request.features, [], 0)
    if not request.features:
        left = unread.left_out(source, env, seed, may_play=bool(given.get("probe_steps", "auto")))
    request = replace(request, features=left.features)
    observed, acted = describe_spaces(env, lenient=bool(request.features))
    if earlier:
        earlier.check_spaces(Interface(observed, acted), source.label)
    kept = features.kept(observed, request.features) if request.features else None
    spaces = Interface(observed, acted, kept=kept)
    algo, notes = choices.algorithm(request, spaces)
    spaces = earlier.fitted(spaces, source.label, notes) if earlier else spaces
    chosen = choices.choose(request, algo, spaces, earlier)
    settings, budget = chosen.settings, chosen.budget

    Setup(source, spaces, Traits(0)).check_ranges(env)
    steering = _steering(settings, request.objective, request.potential)
    twin, obstacle = forms.to_train_on(source, env, settings.compiled, steering)
    notes += [f"Training in Python, which is slower: {obstacle}."] if obstacle else []
    single = source.is_instance
    if not (single or twin or source.is_shipped):
        source, single = _try_a_second(source, env, notes)
    if single or is_vector(env):
        settings = chosen.for_count(request, getattr(env, "num_envs", 1))

    interface = replace(
        spaces, style=catalog.style(algo), history=settings.history, tabular=algo == "q-learning"
    )
    probed = probe(source, env, interface, settings, budget, seed, request.potential)
    if request.objective and probed.info_keys is not None:
        where = f"the info of {source.label} when an episode of random play ended"
        request.objective.require_among(probed.info_keys, where)
    if earlier:
        probed.interface = replace(probed.interface, origin=spaces.origin, unit=spaces.unit)
    traits = replace(probed.traits, single=single)
    setup = Setup(source.holding(env) if single else source, probed.interface, traits)
    settings = memory.fitted(settings, probed.interface, given)
    notes += left.notes + probed.notes + interface.actions.notes() + habits.wrapper_notes(env)

    scoring, other = setup if settings.eval_episodes else None, _other(request.eval_env, env)
    eval_env, eval_record, played = None, None, probed.played
    if other and scoring:
        scoring, tried = fitting_setup(other, probed.interface, settings, budget, seed)
        eval_env, eval_record = scoring.source, trust.record_of(other, scoring.traits)
        played, probed.steps = tried.played, probed.steps + tried.steps

    device, why = placement.choose(settings, probed.interface, twin is not None, budget)
    objects = request.objects._replace(env=source, eval_env=eval_env)
    manifest = Manifest(
        id=uuid.uuid4().hex,
        env=trust.record_of(source, traits, objects),
        eval_env=eval_record,
        algo=algo,
        seed=seed,
        steps=budget,
        settings=settings.model_dump(mode="json"),
        preset=chosen.preset,
        compiled=twin is not None,
        can_draw="rgb_array" in getattr(env, "metadata", {}).get("render_modes", ()),
        device=device,
        notes=notes + why,
        policy={},
        random_play=played.evaluation(request.objective) if played.returns else None,
        probe_steps=left.steps + probed.steps,
        step_seconds=probed.step_seconds,
        versions={"python": platform.python_version()}
        | {name: version(name) for name in _LIBRARIES},
        **request.named,
    )
    plan = Plan(manifest, settings, setup, scoring, objects, twin, probed.sample)
    plan.baselines, plan.given, plan.earlier = _baselines(plan, env), given.keys(), earlier
    if request.demos:
        paths = tuple(local_path(str(path)) for path in request.demos.paths)
        plan.demos = replace(request.demos, paths=paths).load(
            setup.interface, traits.limit, memory.usable_bytes()
        )
        manifest.notes += plan.demos.notes
    return plan


def _other(eval_env: EnvSource | None, env: Any) -> EnvSource | None:
    """The environment to evaluate on, unless it is the one that trains."""
    if not (eval_env and eval_env.is_instance and _inner(eval_env.target) is _inner(env)):
        return eval_env
    if eval_env.target is not env:
        raise InputError("eval_env wraps the very environment that trains. Give another, or none.")
    return None


def _baselines(plan: Plan, env: Any = None) -> tuple[Controller, ...]:
    """`env` is one of those that train, if one is at hand."""
    given, scoring = plan.objects.baselines, plan.scoring
    if given and not scoring:
        raise InputError("A baseline needs an evaluation, so eval_episodes cannot be switched off.")
    if not scoring or given == ():
        return ()
    if env is not None and scoring is plan.setup:
        return baselines.chosen(scoring, env, given)
    envs = scoring.build(1)
    try:
        return baselines.chosen(scoring, envs[0], given)
    finally:
        scoring.close(envs)


def _try_a_second(source: EnvSource, env: Any, notes: list[str]) -> tuple[EnvSource, bool]:
    """The source to use, and whether there can be only one of its environments.

    A simulator may refuse a second instance, and a factory may hand out the user's own each time.
    """
    try:
        with habits.seeded_globals(0):
            second = source.build()
    except InputError as error:
        notes.append(f"A second instance failed, so one trains and evaluates. {error}")
        return source, True
    if _inner(second) is _inner(env):
        return replace(source, target=env.env if source.varying else env), True
    close_all([second])
    return source, False


def _inner(env: Any) -> Any:
    return getattr(env, "unwrapped", env)


def resumed_plan(manifest: Manifest, objects: trust.Objects) -> Plan:
    settings, interface = saved_settings(manifest), Interface(**manifest.policy["interface"])
    setup, twin = saved_setup(manifest.env, objects.env, interface), None
    if manifest.compiled:
        envs = setup.build(1)
        steering = _steering(settings, _objective_of(manifest), objects.potential)
        twin, obstacle = forms.to_train_on(setup.source, envs[0], settings.compiled, steering)
        setup.close(envs)
        if twin is None:
            why = obstacle or f"{setup.source.label} has no JAX version"
            raise InputError(f"The run was compiled, but {why}.")
    elif (
        setup.source.is_instance and getattr(setup.source.target, "num_envs", 1) != settings.n_envs
    ):
        raise InputError(f"The run has n_envs={settings.n_envs}, so it needs a class or a factory.")
    scoring = setup if settings.eval_episodes else None
    if manifest.eval_env and objects.eval_env:
        scoring = saved_setup(manifest.eval_env, objects.eval_env, interface)
    memory.fitted(settings, interface, manifest.settings)
    plan = Plan(manifest, settings, setup, scoring, objects, twin)
    plan.baselines = _baselines(plan)
    return plan


def _objective_of(manifest: Manifest) -> Objective | None:
    return None if manifest.objective is None else Objective.parse(manifest.objective)
