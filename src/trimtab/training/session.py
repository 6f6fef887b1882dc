"""One sitting of a run: it takes the folder, starts the environments, and cleans up after."""

import shlex
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from threadpoolctl import threadpool_limits

from trimtab import compiling, devices
from trimtab.algorithms.learner import Learner
from trimtab.demos.demonstrations import Demonstrations
from trimtab.envs.faults import Fault
from trimtab.envs.setup import close_all
from trimtab.errors import InputError, Interrupted, RunError, TrimtabError
from trimtab.nets.actor import Diverged
from trimtab.nets.table import Table
from trimtab.runs import files, folder, trust
from trimtab.runs.manifest import Manifest
from trimtab.runs.policy import Policy
from trimtab.runs.record import Record
from trimtab.training import checkpoints, starts, workers
from trimtab.training.checkpoints import Training
from trimtab.training.collector import Collector
from trimtab.training.compiled import Compiled
from trimtab.training.helpers import Helper, Process, WorkerDied
from trimtab.training.host import Host, Job
from trimtab.training.loop import Loop
from trimtab.training.plan import DEMONSTRATIONS, Plan
from trimtab.training.signals import StopRequest
from trimtab.training.stepped import Stepped, acting_program
from trimtab.wording import number

MOST_REPLACEMENTS = 3
Ready = tuple[Collector, Host | workers.Workers]


class Observer(Protocol):
    def begin(
        self, manifest: Manifest, path: Path, step: int, device: str, workers: int
    ) -> None: ...

    def row(self, metrics: dict[str, float]) -> None: ...

    def note(self, text: str) -> None: ...


class Silent:
    def begin(self, manifest: Manifest, path: Path, step: int, device: str, workers: int) -> None:
        pass

    def row(self, metrics: dict[str, float]) -> None:
        pass

    def note(self, text: str) -> None:
        pass


@dataclass
class Session:
    plan: Plan
    observer: Observer
    callback: Callable[[dict[str, float]], Any] | None
    n_workers: int | None
    until: float = 1.0  # the share of the budget at which to pause, with no evaluation
    remote: Callable[[int], Helper] | None = None  # makes workers on a cluster
    resumed_from: int | None = None
    exact: bool | None = None

    def __post_init__(self) -> None:
        self._learner: Learner = self.plan.learner()
        self._environments = ExitStack()

    def start(self, out: Path | None) -> Path:
        plan = self.plan
        with self._resources() as stack:
            plan.manifest.policy = self._learner.actor.describe()
            training = checkpoints.first(plan, self._learner)
            self._prepare(training)
            # All that can still be refused comes before the folder, so a refusal leaves none.
            ready = self._collecting(training)
            stop = stack.enter_context(StopRequest())
            trust.remember(plan.manifest, plan.objects)
            path = folder.create(out, f"{plan.manifest.env.label}-{plan.manifest.algo}")
            stack.enter_context(folder.locked(path))
            folder.check_free(path)  # another process may have been quicker
            starts.save_demonstrations(path, plan)
            self._finish(path, training, ready, stop)
        return path

    def _prepare(self, training: Training) -> None:
        """Give a new run the policy that it begins with, if it has one."""
        if self.plan.earlier:
            starts.inherit(training, self._learner, self.plan)
        if demos := self.plan.demos:
            starts.imitate(training, self._learner, self.plan)
            paid = (
                f"mean return {number(demos.returns.mean())}" if demos.has_rewards else "no rewards"
            )
            self.plan.manifest.notes.append(
                f"Cloned {demos.n_episodes:,} demonstrated episode{'s' * (demos.n_episodes != 1)}"
                f" ({len(demos):,} steps, {paid})."
            )

    def resume(self, path: Path, budget: int | None) -> Path:
        with self._resources() as stack:
            stack.enter_context(folder.locked(path))
            training, manifest = checkpoints.latest(path, self.plan, self._learner)
            if manifest.demos is not None:
                interface = self.plan.setup.interface
                self.plan.demos = Demonstrations.saved(path / DEMONSTRATIONS, interface)
            self.resumed_from = step = training.progress.steps
            if budget is not None and budget != manifest.steps:
                if budget < step:
                    raise InputError(
                        f"--steps is the new total, and the run is already at step {step:,}."
                        f" For {budget:,} more, give --steps {step + budget}."
                    )
                training.progress.change_budget(manifest.steps)
                manifest.steps = budget
            self.plan.manifest = manifest.model_copy(update={"status": "training", "outcome": None})
            if self._device != manifest.device:
                self.plan.manifest.device, self.exact = self._device, False
                self.observer.note("The run began on a GPU. With none here, it goes on on the CPU.")
            ready = self._collecting(training)
            with files.writing(path / folder.FAULT):
                (path / folder.FAULT).unlink(missing_ok=True)
            self._finish(path, training, ready, stack.enter_context(StopRequest()))
        return path

    def _resources(self) -> ExitStack:
        stack = ExitStack()
        stack.callback(close_all, self.plan.held)
        stack.callback(self._environments.close)
        self._device = stack.enter_context(devices.using(self.plan.manifest.device))
        # BLAS threads only spin on products this small, and take the cores from the learner.
        stack.enter_context(threadpool_limits(1, "blas"))
        return stack

    def _collecting(self, training: Training) -> Ready:
        plan, learner = self.plan, self._learner
        seed, steering = plan.manifest.seed, plan.steering
        acting = None if plan.twin else acting_program(learner, training.last(learner))
        n_envs = plan.settings.n_envs
        job = Job(plan.setup, plan.scoring, learner.actor, seed, n_envs, steering, acting)
        hosts = self._environments.enter_context(closing(self._hosts(job, training)))
        collector: Collector
        if plan.twin:
            collector = Compiled(learner, plan.twin(), plan.setup.traits.limit, seed, steering)
        else:
            collector = Stepped(learner, hosts, plan.setup.traits.replayable, steering)
        try:
            exact = collector.begin(training.collector, training.running[::2])
        except (Fault, WorkerDied) as fault:
            message = f"{plan.manifest.env.label} could not start its episodes: {fault}"
            raise InputError(message, getattr(fault, "user_traceback", "")) from fault.__cause__
        if training.collector is not None:
            self.exact = exact and training.whole and self.exact is not False
        return collector, hosts

    def _hosts(self, job: Job, training: Training) -> Host | workers.Workers:
        plan, wanted = self.plan, self.n_workers
        setups = [setup for setup in (plan.setup, plan.scoring) if setup]
        movable = all(setup.traits.replayable for setup in setups) and not plan.twin
        if (self.remote or (wanted and wanted > 1 and not plan.twin)) and not movable:
            raise InputError(
                "Workers need an environment that each can build for itself: an id, a class or a"
                " factory, and neither a vector environment nor a compiled one."
            )
        # Asking for workers changes no result, so it changes no setting either.
        if wanted and wanted > 1 and plan.twin:
            self.observer.note("A compiled run needs no workers. To use them: --set compiled=false")
            wanted = 1
        elif wanted and wanted > job.n_envs:
            advice = f"To use {wanted} workers: --set n_envs={wanted}"
            self.observer.note(
                f"Each worker needs an environment, and n_envs={job.n_envs}. {advice}"
            )
            wanted = job.n_envs
        remaining = plan.manifest.steps - training.progress.steps
        count = wanted or 1
        if movable and not wanted:
            pace = self._learner.segment_size, plan.manifest.step_seconds
            count = workers.worthwhile(job, remaining, *pace)
        if count > 1 or self.remote:
            try:
                started = workers.Workers(
                    job, count, plan.settings.step_timeout, self.remote or Process
                )
                self._count = count
                return started
            except (Fault, TrimtabError) as error:
                if wanted:
                    message = f"The workers could not start: {error}"
                    raise InputError(message, error.user_traceback) from None
        self._count = 1
        return Host(job, range(0 if plan.twin else job.n_envs))

    def _finish(self, path: Path, training: Training, ready: Ready, stop: StopRequest) -> None:
        for replacements in range(MOST_REPLACEMENTS + 1):
            with closing(Record(path, training.record_lengths)) as record:
                loop = Loop(path, self.plan, self._learner, training, *ready, record, self._on_row)
                try:
                    return self._run(loop, stop, announce=not replacements)
                except WorkerDied as death:
                    if replacements == MOST_REPLACEMENTS:
                        raise _failure(loop, f"{death}, as had three before it.") from None
                    self.observer.note(
                        f"After step {loop.progress.steps:,}, {death}."
                        f" Going on from step {loop.saved_step:,} with new workers."
                    )
                except (Fault, RunError) as error:
                    raise _explained(loop, error) from error.__cause__
                except KeyboardInterrupt:
                    raise Interrupted(f"Interrupted. {_way_on(loop)}") from None
            self._environments.close()
            del loop, training
            training, _ = checkpoints.latest(path, self.plan, self._learner)
            ready = self._collecting(training)
        return None

    def _run(self, loop: Loop, stop: StopRequest, announce: bool) -> None:
        manifest, path = self.plan.manifest, loop.path
        loop.save()
        checkpoints.describe(path, manifest)
        if announce:
            self.observer.begin(
                manifest, path, loop.progress.steps, compiling.device_name(), self._count
            )
        loop.train(stop, self.until)
        if stop.asked:
            raise KeyboardInterrupt
        reached = loop.progress.steps >= manifest.steps
        if not (reached or loop.stopped):
            return
        stop.asked = True  # all is saved, so from here a signal can interrupt at once
        manifest.outcome = loop.outcome()
        manifest.status = "finished" if reached else "stopped"
        if isinstance(self._learner.actor.network, Table):
            best = loop.training.best or loop.training.last(self._learner)
            text = Policy(self._learner.actor, best).q_table_csv()
            files.write_atomically(path / folder.Q_TABLE, text.encode())
        checkpoints.describe(path, manifest)

    def _on_row(self, row: dict[str, float]) -> Any:
        self.observer.row(row)
        return self.callback(dict(row)) if self.callback else None


def _way_on(loop: Loop) -> str:
    if loop.training.file is None:
        return "Nothing was saved yet."
    return (
        f"The checkpoint of step {loop.saved_step:,} is safe. Go on with:"
        f" {folder.resume_command(loop.path)}"
    )


def _failure(loop: Loop, problem: str, step: int = 0, user_traceback: str = "") -> RunError:
    at = loop.progress.steps + step
    return RunError(f"Training stopped at step {at:,}: {problem}\n{_way_on(loop)}", user_traceback)


def _explained(loop: Loop, error: Fault | RunError) -> RunError:
    if isinstance(error, Diverged):
        advice = "Train again with a lower learning_rate, and with scaling and max_grad_norm on."
        advice += " If rewards pass 1e15, set reward_scale too."
        advice += f" `trimtab doctor {shlex.quote(str(loop.path))}` looks for the cause."
        with suppress(RunError):
            about = {"problem": str(error), "diverged": True, "step": loop.progress.steps}
            files.write_json(loop.path / folder.FAULT, about)
        return _failure(loop, f"the optimiser diverged: {error}. {advice}")
    if not isinstance(error, Fault):
        return _failure(loop, str(error))
    problem = str(error)
    if error.seed is not None:
        with suppress(RunError):
            recipe = {"problem": error.problem, "seed": error.seed, "actions": error.actions}
            files.write_json(loop.path / folder.FAULT, recipe)
            problem += f"\nThe seed and all the actions are in {loop.path / folder.FAULT}."
    return _failure(loop, problem, error.steps_into_segment, error.user_traceback)
