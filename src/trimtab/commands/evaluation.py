"""`evaluate` and `play`: a saved policy in its real environment."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

from gymnasium.error import DependencyNotInstalled

from trimtab import seeds
from trimtab.commands import options
from trimtab.envs.faults import Fault
from trimtab.envs.setup import Setup
from trimtab.envs.steering import Objective
from trimtab.errors import InputError, RunError, install_hint
from trimtab.runs import files, folder, snapshots, trust
from trimtab.runs.manifest import Evaluation, Manifest
from trimtab.runs.policy import Policy, from_snapshot
from trimtab.settings.resolve import whole_number
from trimtab.studies.matches import Court, Match
from trimtab.training import baselines, host, setups
from trimtab.training.episodes import Played
from trimtab.views.screens import Gif, Window

MAX_EPISODES = 1_000_000
Which = Literal["best", "last"]


class Score(Evaluation):
    """An evaluation, with the run and the policy that it is of."""

    run: str
    which: str
    gif: str | None = None

    @property
    def evaluation(self) -> Evaluation:
        return Evaluation(**dict(self))

    def as_json(self) -> dict[str, Any]:
        own = self.model_dump(include={"run", "which", "gif"}, exclude_none=True)
        return own | {"evaluation": self.evaluation.model_dump()}


def evaluate(
    run: options.Place,
    episodes: int = 50,
    *,
    which: Which = "best",
    seed: int | None = None,
    env: Any = None,
    env_args: dict[str, Any] | None = None,
    network: Callable[..., Any] | None = None,
    objective: str | None = None,
    baseline: Any = None,
    workers: int | None = None,
) -> Score:
    """Score a run's policy on the episodes with seeds `seed`, `seed + 1`, and so on.

    By default they begin as the run's own score did. `objective` and `baseline` are as for
    `train`; the default is the run's objective, and a task's own baselines. `workers` processes
    play, by default as many as pay.
    """
    path = folder.existing(run)
    manifest, policy, setup = opened(path, which, env, env_args, network)
    numbers, given = episode_seeds(seed, episodes, setup), options.baselines(baseline)
    text, count = manifest.objective if objective is None else objective, options.workers(workers)
    wanted = None if text is None else Objective.parse(text)
    match = Match("", setup, policy, numbers, manifest.step_seconds[0])
    with closing(Court()) as court:
        rivals = baselines.chosen(setup, court.envs(match)[0], given)
        matches = [match, *(match._replace(label=r.label, player=r) for r in rivals)]
        with closing(court.play_all(matches, count)) as results:
            played = next(results)
            evaluation = played.evaluation(wanted)
            if wanted and objective is not None:
                where = f"the info of {setup.source.label} when an episode ended"
                wanted.require_among(list(evaluation.info), where)
            for rival, theirs in zip(rivals, results, strict=True):
                evaluation.baselines.append(baselines.beside(played, theirs, rival, wanted))
    return Score(**dict(evaluation), run=str(path), which=which)


def play(
    run: options.Place,
    gif: options.Place | None = None,
    episodes: int = 1,
    *,
    which: Which = "best",
    seed: int | None = None,
    env: Any = None,
    env_args: dict[str, Any] | None = None,
    network: Callable[..., Any] | None = None,
) -> Score:
    """Show a run's policy acting: in a window, or in the file `gif`."""
    path = folder.existing(run)
    _, policy, setup = opened(path, which, env, env_args, network)
    numbers = episode_seeds(seed, episodes, setup)
    if gif is None:
        played = show(policy, setup, numbers, Window(setup.source.label))
    else:
        screen, file = Gif(), _gif_file(gif)
        played = show(policy, setup, numbers, screen)
        files.write_atomically(file, screen.data())
    return Score(
        **dict(played.evaluation()), run=str(path), which=which, gif=str(gif) if gif else None
    )


def _gif_file(gif: options.Place) -> Path:
    file = Path(gif).expanduser()
    if file.suffix.lower() != ".gif" or not file.parent.is_dir() or file.is_dir():
        raise InputError(
            f"--gif takes a file name that ends in .gif, in a folder that exists, not {file}."
        )
    return file


def show(policy: Policy, setup: Setup, numbers: range, screen: Gif | Window) -> Played:
    with built(setup, 1, "rgb_array") as envs, screen:
        screen.fps = getattr(envs[0], "metadata", {}).get("render_fps") or 30
        return host.play(
            setup.pool(envs),
            policy.actor,
            policy.weights,
            numbers,
            lambda: screen.show(lambda: _picture(envs[0], setup.source.label)),
        )


def _picture(env: Any, label: str) -> Any:
    try:
        picture = env.render() if hasattr(env, "render") else None
    except NotImplementedError:
        picture = None
    except DependencyNotInstalled:
        raise InputError(f"Drawing needs the 'render' extra. {install_hint('render')}") from None
    except Exception as error:
        raise Fault.of(error, "render()") from error
    picture = picture[0] if isinstance(picture, tuple) and picture else picture
    if getattr(picture, "ndim", 0) not in (2, 3):
        raise InputError(
            f"{label} draws no picture. Give it a render_mode argument, and for 'rgb_array' let"
            " render() return an array of shape (height, width, 3)."
        )
    return picture


def episode_seeds(seed: Any, episodes: Any, setup: Setup) -> range:
    seed = seeds.first_scoring_seed(setup.traits.seed) if seed is None else seed
    count = whole_number(episodes, "episodes", 1, MAX_EPISODES)
    first = whole_number(seed, "seed", 0, seeds.MAX_SEED - count)
    return range(first, first + count)


class Opened(NamedTuple):
    manifest: Manifest
    policy: Policy
    setup: Setup


def opened(
    run: Any,
    which: str,
    env: Any,
    env_args: dict[str, Any] | None,
    network: Callable[..., Any] | None,
) -> Opened:
    snapshot = snapshots.for_policy(folder.existing(run))
    manifest = snapshot.manifest
    policy = from_snapshot(snapshot, which, network or trust.session_network(manifest))
    source = trust.source_of(manifest, scoring=True, env=env, env_args=env_args)
    record = manifest.eval_env or manifest.env
    setup = setups.saved_setup(record, source, policy.actor.interface)
    if source.label != record.label or (env_args or {}).keys() - {*record.unsaved_args}:
        how = setups.saved_settings(manifest), manifest.steps, manifest.seed
        setup, _ = setups.fitting_setup(source, policy.actor.interface, *how)
    return Opened(manifest, policy, setup)


@contextmanager
def built(setup: Setup, count: int, render_mode: str | None) -> Iterator[list[Any]]:
    envs = setup.build(count, render_mode, fewer_will_do=True)
    try:
        yield envs
    except Fault as fault:
        raise RunError(
            f"{setup.source.label} failed: {fault}", fault.user_traceback
        ) from fault.__cause__
    finally:
        setup.close(envs)
