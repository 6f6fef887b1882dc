"""`record`."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium as gym

from trimtab import seeds
from trimtab.commands import evaluation, options
from trimtab.commands.options import Place
from trimtab.demos import datasets
from trimtab.demos.played import Bounded, PolicyPlayer
from trimtab.envs import controllers, rollouts, spaces
from trimtab.envs.controllers import Controller
from trimtab.envs.faults import BadValue, Fault
from trimtab.envs.setup import Setup, close_all
from trimtab.errors import InputError
from trimtab.runs import folder
from trimtab.runs.manifest import Data, Evaluation
from trimtab.settings.resolve import whole_number
from trimtab.training import baselines
from trimtab.training.episodes import Played
from trimtab.training.plan import new_plan


class Recording(Data):
    """A Minari data set. It can stand wherever the path of demonstrations is taken."""

    path: Path
    dataset_id: str
    env: str
    player: str
    episodes: int
    steps: int
    evaluation: Evaluation  # of the recorded episodes
    notes: list[str]

    def __fspath__(self) -> str:
        return str(self.path)

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


def record(
    run: Any,
    episodes: int = 10,
    out: Place | None = None,
    *,
    baseline: Any = None,
    seed: int = 0,
    which: evaluation.Which = "best",
    sample: bool = False,
    env: Any = None,
    env_args: dict[str, Any] | None = None,
    network: Callable[..., Any] | None = None,
    **env_options: Any,
) -> Recording:
    """Play episodes, and write them as a Minari data set.

    Args:
        run: A run, whose policy plays. Or an environment, in any form that `train` takes. Or,
            together with `env`, a function of the user's.
        episodes: How many.
        out: The data set's folder. Nothing in it is overwritten.
        baseline: Who plays instead of a policy: a task's baseline by name, "file.py:function" or
            a callable. On a task, the default is its first baseline.
        seed: Picks the episodes, which are never those that runs are scored on.
        which: A run's "best" or "last" policy.
        sample: Draw the policy's actions at random, as in training, instead of taking its best.
        env: The run's environment again, or another with the same spaces.
        env_options: With an environment: `randomize`, `features` and `max_episode_steps`.
    """
    count = whole_number(episodes, "episodes", 1, evaluation.MAX_EPISODES)
    seed = whole_number(seed, "seed", 0, seeds.MAX_SEED)
    datasets.storage_class()
    if not isinstance(out, str | PathLike):
        raise InputError("Name the data set's folder: --out DIR, or out= in Python.")
    datasets.check_free(path := Path(out).expanduser())
    baseline = env_options.pop("expert", baseline)
    if env is not None and baseline is None and not _is_run(run):
        run, baseline, env = env, run, None
    rival = None if baseline is None else controllers.find(baseline)
    with ExitStack() as stack:
        if _is_run(run):
            if env_options:
                raise InputError(f"A run keeps its own {', '.join(env_options)}. Name ENV instead.")
            _, policy, setup = evaluation.opened(run, which, env, env_args, network)
        elif env is not None:
            raise InputError(
                f"{run!r:.80} is no run, so it names the environment. Leave --env out."
            )
        else:
            policy, setup = None, _setup(run, env_args, env_options, stack)
        world = stack.enter_context(evaluation.built(setup, 1, None))[0]
        player: rollouts.Player
        if policy and not rival:
            policy.reset(seed)
            player, label = PolicyPlayer(policy, setup.interface.masked, not sample), str(Path(run))
        elif sample:
            raise InputError("--sample is for a run's policy, not for a controller.")
        else:
            player = controller = _controller(setup, world, rival)
            label = controller.label
        first = seeds.first_episode_seed(seed, seeds.Purpose.ENVIRONMENT)
        bounded, played = Bounded(player, setup.interface), Played()

        def scored() -> Iterator[rollouts.Episode]:
            for episode in rollouts.episodes(setup, world, bounded, range(first, first + count)):
                played.add(episode)
                yield episode

        about = _about(setup, world, label)
        try:
            datasets.write(path, setup.interface, spaces.of(world)[0], scored(), about)
        except BadValue as error:
            raise Fault.of(error, "a recorded episode") from None
    return Recording(
        path=path.absolute(),
        dataset_id=datasets.dataset_id(path),
        env=setup.source.label,
        player=label,
        episodes=count,
        steps=sum(played.lengths),
        evaluation=played.evaluation(),
        notes=bounded.notes() + datasets.notes(path),
    )


def _about(setup: Setup, env: Any, player: str) -> dict[str, Any]:
    about = {
        "algorithm_name": player,
        "description": f"{player} on {setup.source.label}, recorded by trimtab.",
    }
    # With the spec, Minari's `recover_environment` builds the same environment.
    if getattr(env, "spec", None) and not setup.source.varying:
        with suppress(TypeError, ValueError):
            about["env_spec"] = env.spec.to_json()
    return about


def _is_run(target: Any) -> bool:
    """Whether it names a run, or was meant to. An id such as trimtab/Maze-v0 has a slash too."""
    if not isinstance(target, str):
        return isinstance(target, PathLike)
    path = Path(target).expanduser()
    if folder.holds_run(path):
        return True
    is_id = re.search(r"-v\d+$", target) or any(
        known.startswith(f"{target}-v") for known in gym.registry
    )
    return not (is_id or target in gym.registry or ":" in path.name or path.suffix == ".py")


def _setup(env: Any, args: Any, given: dict[str, Any], stack: ExitStack) -> Setup:
    """Probing finds the time limit and the masks, as it does for training."""
    for name in given.keys() - {"randomize", "features", "max_episode_steps", "action_masks"}:
        raise InputError(f"record has no option {name!r}.")
    plan = new_plan(
        options.request(env, given | {"algo": "ppo", "compiled": False}, args, None, None)
    )
    stack.callback(close_all, plan.held)
    return plan.setup


def _controller(setup: Setup, env: Any, given: Controller | None) -> Controller:
    if found := baselines.chosen(setup, env, [given] if given else controllers.of_task(env)[:1]):
        return found[0]
    raise InputError(
        f"{setup.source.label} has no baseline to record. Name a run instead, or your own"
        " controller with --baseline file.py:function."
    )
