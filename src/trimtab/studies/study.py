"""A study's folder: what was asked for, so that the same study can go on after a kill."""

import hashlib
import json
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from pydantic import ValidationError

from trimtab.envs.setup import Traits, close_all
from trimtab.envs.source import EnvSource
from trimtab.errors import InputError, Interrupted
from trimtab.runs import files, folder, trust
from trimtab.runs.studies import StudyManifest, Trial
from trimtab.studies import statistics, tasks
from trimtab.studies.executors import Executor, Spread
from trimtab.studies.tasks import Failure, Task
from trimtab.studies.venue import Venue
from trimtab.training import bundles, cluster, helpers
from trimtab.training.plan import Plan, new_plan
from trimtab.training.request import Request


class Observer(Protocol):
    def note(self, text: str) -> None: ...

    def tried(self, trial: Trial, total: int) -> None: ...

    def finished(
        self, name: str, path: Path, failure: str | None, done: int, total: int
    ) -> None: ...


@dataclass
class Study:
    path: Path
    manifest: StudyManifest
    executor: Executor
    observer: Observer
    plans: list[Plan]  # one for each request that the study was opened with
    callback: Callable[[dict[str, float]], Any] | None

    def save(self) -> None:
        files.write_json(self.path / folder.STUDY, self.manifest.model_dump(mode="json"))

    def finish(self, result: dict[str, Any]) -> None:
        self.manifest.result = result
        self.save()

    def task(self, request: Request, seed: int, until: float = 1.0) -> Task:
        cpu_only = all(plan.manifest.device == "cpu" for plan in self.plans)
        return Task(replace(request, seed=seed), until, self.callback, cpu_only)

    def train(
        self, groups: dict[str, Request], seeds: Sequence[int]
    ) -> dict[str, dict[Path, Failure | None]]:
        """Train each group's seeds in the folder of its name, skipping runs that are finished."""
        runs = {
            self.path / name / f"seed-{seed}": (name, self.task(request, seed))
            for seed in seeds
            for name, request in groups.items()
        }
        results: dict[str, dict[Path, Failure | None]] = {name: {} for name in groups}
        for path, (name, _) in runs.items():
            results[name][path] = None
        waiting = [path for path in runs if not tasks.is_finished(path)]
        self._compile_once([(runs[path][1], path) for path in waiting[: len(groups)]])

        def record(path: Path, failure: Failure | None, done: int) -> None:
            results[runs[path][0]][path] = failure
            shown = path.relative_to(self.path).as_posix()
            self.observer.finished(shown, path, failure and failure.message, done, len(runs))

        done = len(runs) - len(waiting)
        if isinstance(self.executor, Spread):
            futures = {self.executor.submit(runs[path][1], path): path for path in waiting}
            statistics.load()
            outcomes = ((futures[future], future.result()) for future in as_completed(futures))
        else:
            outcomes = (
                (path, self.executor.submit(runs[path][1], path).result()) for path in waiting
            )
        for count, (path, failure) in enumerate(outcomes, done + 1):
            record(path, failure, count)
        return results

    def _compile_once(self, leads: list[tuple[Task, Path]]) -> None:
        """One round of one seed fills the compile cache, and the other processes read it."""
        compiled = all(plan.manifest.compiled for plan in self.plans)
        if compiled and self.executor.shares_disk and len(leads) < self.executor.slots:
            for future in [
                self.executor.submit(replace(task, until=0.0), path) for task, path in leads
            ]:
                future.result()


@contextmanager
def opened(
    kind: str,
    requests: Sequence[Request],
    fixed: dict[str, Any],
    amounts: dict[str, Any],
    most_tasks: int,
    venue: Venue,
    observer: Observer,
    common: Request | None = None,
) -> Iterator[Study]:
    """Check every request, take the folder, and start the executor.

    `fixed` says which study this is. `amounts`, such as the number of seeds, may grow later.
    """
    first = common or requests[0]
    call = repr(
        {"algo": first.algo, "steps": first.steps, "seed": first.seed} | fixed | first.named
    )
    objects = first.objects._replace(env=first.env)
    asked = StudyManifest(
        id=uuid.uuid4().hex,
        kind=kind,
        env=trust.record_of(first.env, Traits(0), objects),
        eval_env=trust.record_of(first.eval_env, Traits(0)) if first.eval_env else None,
        custom_network=first.network is not None,
        code=_digest(first.env),
        call=call,
        amounts=amounts,
    )
    if venue.out:
        _matching(venue.out, asked)
    with ExitStack() as stack:
        executor: Executor | None = None
        slots = min(venue.jobs or helpers.usable_cores(), most_tasks)
        can_send = not (first.env.is_instance or venue.callback)
        if venue.jobs != 1 and can_send and not venue.ray:
            # They load JAX while the requests are checked.
            executor = stack.enter_context(
                closing(Spread(helpers.Process, slots, shares_disk=True))
            )
        with bundles.files_read(bool(venue.ray)) as read:
            plans = [checked(request) for request in requests]
        if any(plan.setup.traits.single for plan in plans):
            can_send, executor = False, None
        if venue.ray:
            if not can_send:
                raise InputError(
                    "An instance or a callback cannot go to a cluster. Pass a class or a factory."
                )
            send = [
                *venue.send,
                *filter(None, [first.init]),
                *(first.demos.paths if first.demos else ()),
            ]
            nodes = stack.enter_context(cluster.joined(venue.ray, first, read, send, observer.note))
            slots = min(venue.jobs or max(nodes.cores, 1), most_tasks)
            executor = stack.enter_context(closing(Spread(nodes.helper, slots, shares_disk=False)))

        path = folder.create(venue.out, f"{first.env.label}-{kind}")
        stack.enter_context(folder.locked(path))
        manifest = (_matching(path, asked) or asked).model_copy(update={"result": None})
        study = Study(
            path.absolute(), manifest, executor or Executor(), observer, plans, venue.callback
        )
        trust.remember(manifest, objects)
        study.save()
        try:
            yield study
        except KeyboardInterrupt:
            raise Interrupted(
                f"Interrupted. Finished runs are kept. Go on with: {folder.resume_command(path)}"
            ) from None


def _digest(env: EnvSource) -> str:
    file = Path((env.name or "").rpartition(":")[0])
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else ""


def accept_edit(path: Path, env: EnvSource) -> None:
    """The user says that the environment's file, though changed, is the same environment."""
    with folder.locked(path):
        manifest = read(path).model_copy(update={"code": _digest(env)})
        files.write_json(path / folder.STUDY, manifest.model_dump(mode="json"))


def checked(request: Request) -> Plan:
    plan = new_plan(request)
    close_all(plan.held)
    if plan.scoring is None:
        raise InputError("A study rests on scores, so eval_episodes cannot be switched off.")
    # Building the networks checks them, but imports JAX: only the user's own are worth that.
    if request.network or request.given.keys() & {"net_arch", "critic_net_arch"}:
        _ = plan.learner().actor.network
    return plan


def read(path: Path) -> StudyManifest:
    file = path / folder.STUDY
    try:
        data = json.loads(file.read_bytes())
        files.check_format(file, data.get("format") if isinstance(data, dict) else None)
        return StudyManifest(**data)
    except (OSError, json.JSONDecodeError, UnicodeDecodeError, ValidationError) as error:
        raise files.Damaged(file, type(error).__name__) from None


def _whole(value: Any, otherwise: int) -> int:
    return value if type(value) is int else otherwise


def _matching(path: Path, asked: StudyManifest) -> StudyManifest | None:
    """The study that the folder holds, if it is the one asked for. Any other is left untouched."""
    if not (path / folder.STUDY).exists():
        folder.check_free(path)
        if path.exists() and any(entry.name != folder.LOCK for entry in path.iterdir()):
            raise InputError(f"A study needs a folder of its own, but {path} is not empty.")
        return None
    held = read(path)
    parts = {
        "kind": True,
        "call": True,
        "custom_network": True,
        "env": {"label": True, "args": True, "ranges": True, "potential": {"label"}},
        "eval_env": {"label"},
    }
    if held.model_dump(include=parts) != asked.model_dump(include=parts):  # type: ignore[arg-type]
        raise InputError(
            f"{path} holds another study, which is left untouched. Choose another --out, or go on"
            f" with that one: {folder.resume_command(path)}"
        )
    if held.code != asked.code and any(
        tasks.is_finished(f.parent) for f in path.rglob(folder.MANIFEST)
    ):
        raise InputError(
            f"The file of {asked.env.label} has changed since the runs in {path} were trained, so"
            " new ones would not compare with them. Choose another --out. If the change does not"
            f" matter: {folder.resume_command(path)} --env {asked.env.name}"
        )
    # Asking for less than before forgets nothing.
    more = {
        k: v for k, v in held.amounts.items() if type(v) is int and v > _whole(asked.amounts[k], v)
    }
    # From here on it names what the user has just named, and nothing that a stranger wrote.
    return held.model_copy(
        update={
            "env": asked.env,
            "eval_env": asked.eval_env,
            "code": asked.code,
            "amounts": asked.amounts | more,
        }
    )


def one_of_many(request: Request) -> Request:
    """The runs themselves fill the cores, so none starts workers unless asked to."""
    return replace(request, workers=request.workers or 1)


def only_compared(request: Request) -> Request:
    """One of many whose scores are set against each other, so that it needs no task's baselines."""
    return replace(one_of_many(request), baselines=request.baselines or ())


def defining(request: Request) -> dict[str, Any]:
    return {"settings": dict(sorted(request.given.items()))}
