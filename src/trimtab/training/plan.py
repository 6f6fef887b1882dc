"""Everything that is decided, and can be refused, before training begins."""

import dataclasses
import platform
import uuid
from collections.abc import Callable, Collection
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gymnasium.envs.registration import EnvSpec

from trimtab.algorithms import catalog
from trimtab.arrays import Array
from trimtab.demos.demonstrations import Demonstrations
from trimtab.envs import atari, features, habits
from trimtab.envs.compiled import forms
from trimtab.envs.compiled.protocol import CompiledEnv
from trimtab.envs.controllers import Controller
from trimtab.envs.faults import Fault
from trimtab.envs.importing import Function
from trimtab.envs.interface import Frame, Interface
from trimtab.envs.setup import Setup, Traits, close_all, describe_spaces
from trimtab.envs.source import EnvSource
from trimtab.envs.steering import Objective, Steering
from trimtab.envs.vector import is_vector
from trimtab.errors import InputError
from trimtab.runs import folder, trust
from trimtab.runs.manifest import EnvRecord, Manifest
from trimtab.settings import resolve
from trimtab.settings.schema import ALGORITHMS, Settings
from trimtab.training import baselines, memory
from trimtab.training.bundles import local_path
from trimtab.training.earlier import Earlier
from trimtab.training.probe import Probed, probe

if TYPE_CHECKING:
    from trimtab.demos.loading import DemoSource

DEMONSTRATIONS = f"{folder.CHECKPOINTS}/demonstrations.safetensors"
_LIBRARIES = ("trimtab", "jax", "jaxlib", "optax", "numpy", "gymnasium")


@dataclass(frozen=True)
class Request:
    env: EnvSource
    algo: str
    steps: int | None
    seed: int
    given: dict[str, Any]
    eval_env: EnvSource | None = None
    network: Callable[..., Any] | None = None
    workers: int | None = None
    searched: tuple[str, ...] = ()  # settings that `auto` must allow for, though not yet given
    objective: Objective | None = None
    features: list[str] | None = None
    potential: Function | None = None
    baselines: tuple[Controller, ...] | None = ()  # None stands for those that a task brings
    init: Path | None = None
    demos: "DemoSource | None" = None

    @property
    def named(self) -> dict[str, Any]:
        """The options that are plain data and were given, as `train` takes them."""
        options: dict[str, Any] = {"objective": self.objective and str(self.objective)}
        options |= {"features": self.features, "init": self.init and str(self.init)}
        if demos := self.demos:
            place = Path(demos.label)  # or the id of a Minari data set
            options["demos"] = str(place.absolute()) if place.exists() else demos.label
            options["columns"] = {role: list(names) for role, names in demos.columns.items()}
            options["clip_actions"] = demos.clip_actions
        return {name: value for name, value in options.items() if value}


@dataclass
class Plan:
    manifest: Manifest
    settings: Settings
    setup: Setup
    scoring: Setup | None
    objects: trust.Objects
    twin: Callable[[], CompiledEnv] | None  # called late, since it imports JAX
    sample: tuple[Frame, Array] | None = None
    held: list[Any] = dataclasses.field(default_factory=list)  # environments for us to close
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
    source = objects_of(request).env
    earlier = Earlier.at(local_path(str(request.init))) if request.init else None
    if earlier:
        request = dataclasses.replace(
            request,
            algo=earlier.algorithm(request.algo),
            features=request.features or earlier.manifest.features,
            network=earlier.network(request.network),
        )
    with habits.seeded_globals(request.seed):
        env = source.build()
    held = [] if source.is_instance else [env]
    try:
        plan = _decide(dataclasses.replace(request, env=source), env, earlier)
    except BaseException:
        close_all(held)
        raise
    if not plan.setup.traits.single:
        close_all(held)
    elif not plan.objects.env.is_instance:
        plan.held = held
    return plan


def objects_of(request: Request) -> trust.Objects:
    env = _with_limit(request.env, request.given.get("max_episode_steps", "auto"))
    return trust.Objects(
        env, request.eval_env, request.network, request.potential, request.baselines
    )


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


def _with_limit(source: EnvSource, limit: Any) -> EnvSource:
    """A given time limit, or none, replaces a registered one, which would still cut in."""
    spec = source.target
    if not isinstance(spec, EnvSpec) or atari.is_atari(spec) or not spec.max_episode_steps:
        return source
    if limit is not None and (type(limit) not in (int, float) or limit < 1):
        return source
    steps = -1 if limit is None else int(limit)  # -1 is Gymnasium's word for none
    return dataclasses.replace(source, args=source.args | {"max_episode_steps": steps})


def _decide(request: Request, env: Any, earlier: Earlier | None) -> Plan:
    source, given = request.env, request.given
    observed, acted = describe_spaces(env, lenient=bool(request.features))
    if earlier:
        earlier.check_spaces(Interface(observed, acted), source.label)
    kept = features.kept(observed, request.features) if request.features else None
    spaces = Interface(observed, acted, kept=kept)
    algo, notes = _algorithm(request, spaces)
    spaces = earlier.fitted(spaces, source.label, notes) if earlier else spaces
    defaults, preset = _defaults(request, algo, spaces)
    inherited = earlier.defaults(algo) if earlier else {}
    defaults |= inherited
    budget = (
        request.steps
        or preset.get("steps")
        or resolve.DEFAULT_STEPS.get(algo, resolve.GENERAL_STEPS)
    )
    preset = {
        name: value for name, value in preset.items() if name not in (*given, *inherited, "steps")
    }
    settings = resolve.resolve(algo, given, defaults | preset)
    if earlier:
        earlier.check(settings)
    catalog.require(algo, spaces, settings.history)
    if request.network and "net_arch" not in type(settings).model_fields:
        raise InputError(f"{algo} has no network to replace. Choose another algorithm.")

    Setup(source, spaces, Traits(0)).check_ranges(env)
    steering = _steering(settings, request.objective, request.potential)
    twin, obstacle = _twin(source, env, settings, steering)
    notes += [f"Training in Python, which is slower: {obstacle}."] if obstacle else []
    compiled = twin is not None
    single = source.is_instance
    if not (single or compiled or source.is_shipped):
        source, single = _try_a_second(source, env, notes)
    if single or is_vector(env):
        settings = _fitted(request, settings, defaults | preset, getattr(env, "num_envs", 1))

    interface = dataclasses.replace(
        spaces, style=catalog.style(algo), history=settings.history, tabular=algo == "q-learning"
    )
    probed = _probed(source, env, interface, settings, budget, request.seed, request.potential)
    if request.objective and probed.info_keys is not None:
        where = f"the info of {source.label} when an episode of random play ended"
        request.objective.require_among(probed.info_keys, where)
    if earlier:
        probed.interface = dataclasses.replace(
            probed.interface, origin=spaces.origin, unit=spaces.unit
        )
    traits = dataclasses.replace(probed.traits, single=single)
    setup = Setup(source.holding(env) if single else source, probed.interface, traits)
    settings = memory.fitted(settings, probed.interface, given)
    notes += probed.notes + interface.actions.notes()
    scoring, other, played = (
        setup if settings.eval_episodes else None,
        request.eval_env,
        probed.played,
    )
    if other and other.is_instance and _inner(other.target) is _inner(env):
        if other.target is not env:
            raise InputError(
                "eval_env wraps the very environment that trains. Give another, or none."
            )
        other = None
    if other and scoring:
        scoring, tried = fitting_setup(other, probed.interface, settings, budget, request.seed)
        played, probed.steps = tried.played, probed.steps + tried.steps

    objects = objects_of(request)._replace(
        env=source, eval_env=scoring.source if other and scoring else None
    )
    manifest = Manifest(
        id=uuid.uuid4().hex,
        env=trust.record_of(source, traits, objects),
        eval_env=trust.record_of(other, scoring.traits) if other and scoring else None,
        algo=algo,
        seed=request.seed,
        steps=budget,
        settings=settings.model_dump(mode="json"),
        preset=preset,
        compiled=compiled,
        can_draw="rgb_array" in getattr(env, "metadata", {}).get("render_modes", ()),
        notes=notes,
        policy={},
        random_play=played.evaluation(request.objective) if played.returns else None,
        probe_steps=probed.steps,
        step_seconds=probed.step_seconds,
        versions={"python": platform.python_version()}
        | {name: version(name) for name in _LIBRARIES},
        **request.named,
    )
    plan = Plan(manifest, settings, setup, scoring, objects, twin, probed.sample)
    plan.baselines, plan.given, plan.earlier = _baselines(plan, env), given.keys(), earlier
    if request.demos:
        paths = tuple(local_path(str(path)) for path in request.demos.paths)
        plan.demos = dataclasses.replace(request.demos, paths=paths).load(
            setup.interface, traits.limit, memory.usable_bytes()
        )
        manifest.notes += plan.demos.notes
    return plan


def _twin(
    source: EnvSource, env: Any, settings: Settings, steering: Steering | None
) -> tuple[Callable[[], CompiledEnv] | None, str | None]:
    """The JAX version to train on, or else what keeps an existing one from being used."""
    if settings.compiled is False:
        return None, None
    twin, obstacle = forms.form_of(source, env), None
    if twin is None and forms.exists_unvaried(source, env):
        names = ", ".join(source.ranges or source.varying)
        obstacle = f"the JAX version of {source.label} cannot take {names} as traced numbers"
    elif twin and steering:
        obstacle = forms.steering_obstacle(twin(), steering)
    if settings.compiled is True and obstacle:
        raise InputError(f"compiled=true, but {obstacle}.")
    if settings.compiled is True and not twin:
        raise InputError(
            f"compiled=true, but {source.label} has no JAX version. Twins stand in only for"
            " Gymnasium's plain classic-control and toy-text ids; or subclass trimtab.CompiledEnv."
        )
    return None if obstacle else twin, obstacle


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


def _algorithm(request: Request, spaces: Interface) -> tuple[str, list[str]]:
    if request.algo != "auto":
        return request.algo, []
    choices = catalog.choose(spaces, request.env.is_shipped)
    # Of those that suit the spaces, take the first that has all that the user has set.
    for algo, reason in choices:
        has = ALGORITHMS[algo].model_fields
        fits = {*request.given, *request.searched} <= has.keys() and request.given.get(
            "history", 1
        ) == 1
        if algo == choices[-1][0] or (fits and not request.network):
            return algo, [f"Chose {algo}: {reason}."]
    raise AssertionError("there is always a last choice")


def _defaults(
    request: Request, algo: str, interface: Interface
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings for this kind of space, and those tuned for this very environment."""
    source = request.env
    defaults = resolve.preset("continuous", algo) if interface.actions.n_continuous else {}
    defaults |= resolve.preset("images", algo) if interface.n_pixels else {}
    defaults |= resolve.preset("started", algo) if request.init or request.demos else {}
    if not source.is_shipped or request.given.get("preset") is False:
        return defaults, {}
    if atari.is_atari(source.target):
        whole_game = {"max_episode_steps": atari.LONGEST_GAME}
        return defaults | whole_game, resolve.preset("atari", algo) if interface.n_pixels else {}
    is_changed = source.args.keys() - {"max_episode_steps", *source.varying} and not source.is_task
    return defaults, {} if is_changed else resolve.preset(source.label, algo)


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
        return dataclasses.replace(source, target=env.env if source.varying else env), True
    close_all([second])
    return source, False


def _inner(env: Any) -> Any:
    return getattr(env, "unwrapped", env)


def _fitted(
    request: Request, settings: Settings, defaults: dict[str, Any], n_envs: int
) -> Settings:
    """Settings for a number of environments that is not ours to choose, with rollouts as large."""
    if request.given.get("n_envs", n_envs) != n_envs:
        raise InputError(
            f"n_envs={settings.n_envs}, but {request.env.label} is one object with {n_envs}"
            " environment(s). Leave n_envs out, or pass a class or a factory that can build more."
        )
    fitted = {"n_envs": int(n_envs)}
    values = settings.model_dump()
    if "train_freq" not in values:
        fitted["n_steps"] = max(8, values["n_steps"] * settings.n_envs // n_envs)
    elif "gradient_steps" in values and n_envs > settings.n_envs:
        fitted["gradient_steps"] = values["gradient_steps"] * (n_envs // settings.n_envs)
    return resolve.resolve(settings.algo, request.given, defaults | fitted)


def _probed(source: EnvSource, env: Any, *what: Any) -> Probed:
    try:
        return probe(source, env, *what)
    except Fault as fault:
        message = f"{source.label} failed in a trial of random play, before any work: {fault}"
        raise InputError(message, fault.user_traceback) from fault.__cause__


def fitting_setup(
    source: EnvSource, interface: Interface, settings: Settings, budget: int, seed: int
) -> tuple[Setup, Probed]:
    """A policy's setup for an environment that it was not trained on. Its spaces must fit."""
    source = _with_limit(source, settings.max_episode_steps)
    trial = Setup(source, interface, Traits(0, seed=seed))
    envs = trial.build(1)
    try:
        trial.check_ranges(envs[0])
        probed = _probed(source, envs[0], interface, settings, budget, seed)
    finally:
        trial.close(envs)
    return _setup(source, interface, probed.traits), probed


def saved_setup(record: EnvRecord, source: EnvSource, interface: Interface) -> Setup:
    return _setup(source, interface, Traits(**record.model_dump(include=set(vars(Traits(0))))))


def _setup(source: EnvSource, interface: Interface, traits: Traits) -> Setup:
    masked = interface.masked or traits.masks == "read"
    single = traits.single or source.is_instance
    return Setup(
        source,
        dataclasses.replace(interface, masked=masked),
        dataclasses.replace(traits, single=single),
    )


def saved_settings(manifest: Manifest) -> Settings:
    return resolve.resolve(resolve.check_algo(manifest.algo), manifest.settings, {})


def resumed_plan(manifest: Manifest, objects: trust.Objects) -> Plan:
    settings, interface = saved_settings(manifest), Interface(**manifest.policy["interface"])
    setup, twin = saved_setup(manifest.env, objects.env, interface), None
    if manifest.compiled:
        envs = setup.build(1)
        steering = _steering(settings, _objective_of(manifest), objects.potential)
        twin, obstacle = _twin(setup.source, envs[0], settings, steering)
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
