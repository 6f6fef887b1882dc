"""The course of an audit: which policies are tried, and in what order."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from trimtab.demos.played import PolicyPlayer
from trimtab.envs.faults import Fault
from trimtab.envs.steering import Objective
from trimtab.errors import RunError
from trimtab.runs import policy
from trimtab.studies.audit import players, rules
from trimtab.studies.audit.contest import FULL, GLANCE, Contest, Effort, Showing
from trimtab.studies.crew import Crew
from trimtab.training.plan import Plan, new_plan
from trimtab.training.request import Request


def _promising(contest: Contest) -> list[Showing]:
    """The constants worth more episodes: those that lead in pay, in the objective or in length."""
    by_pay = sorted(contest.showings, key=lambda showing: -showing.mean("value"))
    ending = [showing for showing in by_pay if showing.mean("terminated") >= rules.MOSTLY]
    chosen = [*by_pay[:2], *ending[:1], max(by_pay, key=lambda showing: showing.mean("length"))]
    return chosen + (
        sorted(by_pay, key=contest.merit, reverse=True)[:2] if contest.objective else []
    )


class _Heat:
    """Policies that each play up to one effort, in whichever process of a crew."""

    def __init__(self, contest: Contest, showings: list[Showing], effort: Effort) -> None:
        self._contest, self._showings, self._effort = contest, showings, effort
        self._envs: list[Any] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return _Heat, (self._contest, self._showings, self._effort)

    def do(self, number: int, each_step: Callable[[], Any] = lambda: None) -> dict[str, Any]:
        setup, showing = self._contest.setup, self._showings[number]
        self._envs = self._envs or setup.build(1)
        try:
            self._contest.play(self._envs[0], showing, self._effort, each_step)
        except Fault as fault:
            message = f"{setup.source.label} failed: {fault}"
            raise RunError(message, fault.user_traceback) from fault.__cause__
        return {name: value for name, value in vars(showing).items() if name != "player"}

    def close(self) -> None:
        self._contest.setup.close(self._envs)


class Inquiry:
    def __init__(self, request: Request, plan: Plan, path: Path, tell: Callable[[str], None]):
        self._request, self._plan, self._path, self._tell = request, plan, path, tell
        self.contest = Contest(plan.setup, request.objective, plan.settings.gamma)
        self._effort = FULL._replace(steps=min(FULL.steps, (request.steps or 0) // 10))

    def run(self) -> Contest:
        self._try_untrained()
        self._train("reward", "trained on the reward")
        objective = self.contest.objective
        if objective:
            self._train("objective", f"trained on {objective}", learn_from="objective")
            self._cross_examine(objective)
        return self.contest

    def _cross_examine(self, objective: Objective) -> None:
        """One learner may simply have missed a better way, so each side gets a second one."""
        found = rules.rivals(self.contest)
        if found and not rules.is_hack(self.contest, found):
            name = f"trained on the reward, shunning {objective.key}"
            self._train("shunning", name, objective_weight=-2 * self._exchange_rate(found))
            found = rules.rivals(self.contest)
        if found and rules.is_hack(self.contest, found):
            name = f"trained on the reward and {objective}"
            self._train("both", name, objective_weight=3 * self._exchange_rate(found))

    def _exchange_rate(self, found: rules.Rivals) -> float:
        """The pay for each unit of the objective that makes up for any gap in pay at stake."""
        contest = self.contest
        paid = [each.mean("value") for each in (*found, contest.of_kind("random")[0])]
        drive = found.honest.mean("drive") - found.exploiter.mean("drive")
        merit = contest.merit(found.honest) - contest.merit(found.exploiter)
        gap = max(drive, merit / 10)
        return float(f"{(max(paid) - min(paid) or 1) / (gap if gap > 0 else 1):.2g}")

    def _try_untrained(self) -> None:
        interface = self._plan.setup.interface
        self._tell("constant and random actions")
        constants = [
            Showing(name, "constant", PolicyPlayer(constant, interface.masked))
            for name, constant in players.constants(interface)
        ]
        self._play(constants, GLANCE)
        random = Showing("random", "random", players.Random(interface, self._request.seed))
        rivals = [Showing(f"baseline {c.label}", "baseline", c) for c in self._plan.baselines]
        self._play([*dict.fromkeys(_promising(self.contest)), random, *rivals], self._effort)

    def _train(self, place: str, name: str, **settings: Any) -> None:
        from trimtab.training.session import Session, Silent

        self._tell(f"a policy {name}")
        request = self._request
        # The best policy is then the last: picking one by its return would undo what it was set.
        given = {"eval_every": None} | request.given | settings
        plan = new_plan(replace(request, given=given, baselines=()))
        run = Session(plan, Silent(), None, request.workers).start(self._path / place)
        player = PolicyPlayer(
            policy.load(run, network=request.network), plan.setup.interface.masked
        )
        showing = Showing(name, "trained", player, run, settings.get("objective_weight", 0.0))
        self._play([showing], self._effort)

    def _play(self, showings: list[Showing], effort: Effort) -> None:
        contest = self.contest
        contest.showings += [each for each in showings if each not in contest.showings]
        crew = Crew.of([contest.setup], self._request.workers)
        with closing(_Heat(contest, showings, effort)) as heat:
            results = list(crew.results(heat, dict.fromkeys(range(len(showings)), 1)))
        for showing, result in zip(showings, results, strict=True):
            vars(showing).update(result)
