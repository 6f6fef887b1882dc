"""Findings from what can be predicted: by the present, by the past, and by each entry."""

import shlex
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from trimtab.arrays import Array
from trimtab.checks import models
from trimtab.checks.player import Episode
from trimtab.envs.interface import Interface
from trimtab.runs.findings import Finding, Fix

LAGS = 4
MOST_ROWS, FEWEST_ROWS = 10_000, 1000
MOST_COLUMNS = 300
REFINED_TARGETS, MANY_TARGETS = 5, 12
RARE_VALUE = 0.005  # of the rows
LARGE_ERROR = 0.1  # of a target's variance; below it, the predictor may be all that falls short


@dataclass
class Transitions:
    """Standardised columns. `targets` are each entry's change, then the reward."""

    names: list[str]
    present: Array  # the observation, the action and the mask
    following: Array  # the next observation, in the units of `present`
    past: Array
    targets: Array
    terminated: Array
    held_out: Array

    @staticmethod
    def of(interface: Interface, episodes: list[Episode]) -> "Transitions":
        width, parts, rows = interface.observations.width, [], 0
        for number, episode in enumerate(each for each in episodes if len(each)):
            if rows >= MOST_ROWS:
                break
            shown, reward = np.array(episode.vectors, float), np.array(episode.rewards)[:, None]
            now, change = shown[:-1], np.diff(shown[:, :width], axis=0)
            present = np.column_stack([now[:, :width], episode.actions, now[:, width:]])
            step = np.column_stack([change, episode.actions, reward])
            lagged = [np.pad(step, ((lag, 0), (0, 0)))[: len(step)] for lag in range(1, LAGS + 1)]
            first = np.broadcast_to(now[:1, :width], change.shape)  # a cue may be shown only once
            ends = (np.arange(len(step)) == len(step) - 1) & episode.terminated
            held_out = np.full(len(step), number % 4 == 1)
            parts.append(
                (present, np.hstack([*lagged, first]), np.hstack([change, reward]), ends, held_out)
            )
            rows += len(step)
        present, past, targets, ends, held_out = map(np.concatenate, zip(*parts, strict=True))
        names = [*map(interface.observations.column_name, range(width)), "the reward"]
        following = models.standardised(present[:, :width] + targets[:, :width], present[:, :width])
        present, past, targets = map(models.standardised, (present, past, targets))
        return Transitions(names, present, following, past, targets, ends, held_out)

    @property
    def are_enough(self) -> bool:
        return bool(min(self.held_out.sum() * 4, (~self.held_out).sum()) >= FEWEST_ROWS // 2)

    def split(self, values: Array) -> tuple[Array, Array]:
        return values[~self.held_out], values[self.held_out]

    def views(self) -> list[tuple[Array, Array]]:
        return [self.split(x) for x in (self.present, np.hstack([self.present, self.past]))]

    def unseen(self, target: int) -> "Transitions":
        """Where episodes replay one recording, such as prices, it can be learned by heart.

        The target's own values are then held out, in the place of whole episodes.
        """
        values = self.targets[:, target]
        _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
        rare = counts[which] < RARE_VALUE * len(values)
        new = values[rare & self.held_out]
        if len(new) < FEWEST_ROWS // 4 or np.isin(new, values[~self.held_out]).mean() < 0.5:
            return self
        return replace(self, held_out=np.where(rare, which % 4 == 1, self.held_out))


def hidden_state(data: Transitions) -> Finding | None:
    """Whether the past removes most of an error that the present leaves, and a large one."""
    (known, unknown), guesses = data.split(data.targets), _smooth_guesses(data)
    now, then = (models.error(unknown, guess) for _, guess in guesses)
    variance, reward = unknown.var(axis=0), len(now) - 1
    open_targets = np.flatnonzero((variance > 0.05) & (now > LARGE_ERROR * variance))
    promising = sorted(open_targets, key=lambda t: (t != reward, then[t] - 1.01 * now[t]))
    # Among many entries, as of a robot with contacts, some will be hard to predict by chance.
    hidden, large = [], LARGE_ERROR * (2 if len(now) > MANY_TARGETS else 1)
    for target in map(int, promising[:REFINED_TARGETS]):
        fair = data.unseen(target)
        shares = _unexplained(fair, guesses if fair is data else _smooth_guesses(fair), target)
        now[target], then[target] = shares * variance[target]
        if shares[0] > large and shares[1] < 0.6 * min(shares[0], 1):
            hidden.append(target)
    if hidden:
        # Hard dynamics yield to a larger predictor, and hidden state does not.
        x, new = data.split(data.present)
        larger = models.error(unknown, models.smooth(x, known, bends=models.MANY_BENDS)(new))
        hidden = [target for target in hidden if larger[target] > 0.75 * now[target]]
    foreseen = np.flatnonzero(((variance > 0) & (now <= LARGE_ERROR * variance))[:reward])
    if hidden and len(foreseen):
        derived = _derived_errors(data, foreseen)
        hidden = [t for t in hidden if t == reward or derived[t] > 0.6 * now[t]]
    if not hidden:
        return None
    target = min(hidden, key=lambda t: then[t] / now[t])
    left = [float(errors[target] / variance[target]) for errors in (now, then)]
    what = data.names[target] if target == reward else f"the next change in {data.names[target]}"
    return Finding(
        code="hidden-state",
        severity="warning",
        message=(
            f"the observation and the action leave {min(left[0], 1):.0%} of {what} unexplained,"
            f" but with the last {LAGS} steps only {left[1]:.0%} is"
        ),
        evidence={"target": data.names[target], "unexplained": left[0], "with_the_past": left[1]},
        fix=Fix(
            text="Add what is missing, such as a speed, to the observation, or show the past.",
            settings={"history": LAGS},
        ),
    )


def _smooth_guesses(data: Transitions) -> list[tuple[Array, Array]]:
    """From the present, and then with the past: every target, for known and held-out rows."""
    known, views = data.split(data.targets)[0], data.views()
    fits = [models.smooth(x, known) for x, _ in views]
    return [(fit(x), fit(new)) for fit, (x, new) in zip(fits, views, strict=True)]


def _unexplained(data: Transitions, guesses: list[tuple[Array, Array]], target: int) -> Array:
    """The share of a target's variance that each view leaves, once trees refine its guess."""
    (known, unknown), errors = data.split(data.targets[:, target]), []
    for (x, new), (fitted, guess) in zip(data.views(), guesses, strict=True):
        rest = models.sharp(x, known - fitted[:, target])(new)
        errors.append(min(models.error(unknown, guess[:, target] + more) for more in (0, rest)))
    return np.array(errors) / unknown.var()


def _derived_errors(data: Transitions, foreseen: Array) -> Array:
    """The error in each entry's change, if the entry is taken as a function of the foreseen ones.

    A hand's place follows from the joints' angles. It is hard to predict, but hides nothing.
    """
    x, new = data.split(np.stack([data.present[:, foreseen], data.following[:, foreseen]], axis=1))
    known, unknown = data.split(data.targets)
    return models.error(unknown, models.of_change(x, known)(new))


def timeout_as_terminal(interface: Interface, episodes: list[Episode]) -> Finding | None:
    """Episodes pile up at one length, end as terminated, and nothing observed foretells it."""
    whole = [each for each in episodes if each.has_ended]
    lengths = Counter(map(len, whole))
    limit = max(lengths, default=0)
    ended = [each for each in whole if len(each) == limit]
    piled = len(ended) >= max(5, 4 * lengths[limit - 1]) and limit > 2
    if not piled or not all(each.terminated for each in ended):
        return None
    if _foretold(interface, ended[: max(8, MOST_ROWS // limit)]):
        return None
    return Finding(
        code="timeout-as-terminal",
        severity="error",
        message=(
            f"all {len(ended)} episodes that reached step {limit} were terminated there, and the"
            " observation does not show that time is running out"
        ),
        evidence={"step": limit, "episodes": len(ended)},
        fix=Fix(
            text="Report the limit as truncated. If it is a true deadline, observe the time left."
        ),
    )


def _foretold(interface: Interface, episodes: list[Episode]) -> bool:
    """Whether the last observation can be told from the few before it."""
    shown = np.array([each.vectors[1:][-8:] for each in episodes])[..., : interface.n_values]
    last, before = shown[:, -1], shown[:, :-1].reshape(-1, shown.shape[-1])
    # A clock reaches a value that it had not had before, in every episode alike.
    if ((last.min(axis=0) > before.max(axis=0)) | (last.max(axis=0) < before.min(axis=0))).any():
        return True
    x, is_last = (
        shown.reshape(-1, shown.shape[-1]),
        np.tile(np.arange(shown.shape[1]) == shown.shape[1] - 1, len(shown)),
    )
    half = len(shown) // 2 * shown.shape[1]
    guess = models.sharp(x[:half], is_last[:half] * 1.0)(x[half:])
    return bool(models.error(is_last[half:], guess) < 0.3 * is_last.var())


def useless_features(data: Transitions) -> Finding | None:
    """An entry counts if actions move it, or if it helps to predict a reward or an end."""
    width, (x, new) = len(data.names) - 1, data.split(data.present)
    known, unknown = data.split(
        np.column_stack([data.targets, models.standardised(data.terminated * 1.0)])
    )
    new, unknown = new[:1500], unknown[:1500]
    smooth = models.smooth(x, known)
    outcomes = [t for t in (width, width + 1) if known[:, t].std() > 0]
    trees = {t: models.sharp(x, known[:, t], 40) for t in outcomes}

    def errors(x: Array) -> Array:
        by_trees = [models.error(unknown[:, t], predict(x)) for t, predict in trees.items()]
        return np.concatenate([models.error(unknown, smooth(x)), by_trees])

    usual, order = errors(new), np.random.default_rng(0).permutation(len(new))
    shuffled = (
        np.where(np.arange(new.shape[1]) == column, new[order], new)
        for column in range(new.shape[1])
    )
    rise = np.array([errors(each) - usual for each in shuffled])  # by input and target
    matters = rise > 0.08 * usual + 0.002
    moves, relevance = matters[:width, :width], rise[:width, width:].max(axis=1).clip(0)
    decides, steered = matters[:width, width:].any(axis=1), matters[width:, :width].any(axis=0)
    for _ in range(width):
        decides, steered = (
            decides | moves[:, decides].any(axis=1),
            steered | moves[steered].any(axis=0),
        )
    useless = ~(decides | steered)
    predictable = len(outcomes) and usual[width + 2 :].min() < 0.8
    if useless.sum() < max(3, 0.5 * width) or not predictable:
        return None
    ranking = sorted(range(width), key=lambda column: (useless[column], -relevance[column]))
    useful = [data.names[column] for column in ranking if not useless[column]]
    kept = ",".join(name.removeprefix("observation") for name in useful)
    flag = f" With trimtab: --features {shlex.quote(kept)}" * (0 < len(useful) <= 20)
    return Finding(
        code="useless-features",
        severity="note",
        message=(
            f"{useless.sum()} of {width} observed entries are constant, or neither answer to"
            f" actions nor help to predict the reward;"
            f" those that do: {', '.join(useful[:6]) or 'none'}"
        ),
        evidence={
            "useless": [data.names[column] for column in np.flatnonzero(useless)],
            "relevance": {
                data.names[column]: round(float(relevance[column]), 4) for column in ranking
            },
        },
        fix=Fix(text=f"Leave them out: learning to ignore them takes steps.{flag}"),
    )
