"""How a run begins with a policy: an earlier run's, or a clone of demonstrations."""

from pathlib import Path

import numpy as np

from trimtab import compiling, seeds
from trimtab.algorithms.guidance import Guidance
from trimtab.algorithms.learner import Context, Cues, Learner, learned_reward
from trimtab.arrays import Array, Tree
from trimtab.demos.cloning import Cloned, clone
from trimtab.demos.demonstrations import Demonstrations
from trimtab.errors import InputError
from trimtab.nets.scaling import Moments
from trimtab.runs import files
from trimtab.settings.schema import CriticSettings
from trimtab.training import rings, trees
from trimtab.training.checkpoints import Training
from trimtab.training.plan import DEMONSTRATIONS, Plan

SETTLED = 1e15  # as a count of observations, so that no later one moves their statistics
# Parts of an earlier state that follow its own course of training, or its own experience.
_BEGUN_ANEW = {"buffer", "adam", "plateau", "clip_factor"}
REHEARSED_STEPS, MOST_REHEARSALS, ACTORS_SHARE = 20_000, 100, 0.35
REHEARSED_WARM_UP = 1000
WARM_UP_SHARE, LONGEST_WARM_UP = 0.05, 20_000


def adopt(training: Training, learner: Learner, params: Array) -> None:
    """Make these deployed parameters the learner's policy, and fix the scaling that they need."""
    settle(training, learner, training.statistics.scaling(learner.actor.features))
    state = learner.with_policy(training.learner_state, np.array(params))
    training.learner_state = compiling.on_device(state)


def settle(training: Training, learner: Learner, scaling: Array) -> None:
    """A policy's inputs must keep their meaning: drifting statistics alone would make it forget."""
    (offset, factor), n = scaling.astype(float), len(learner.actor.features.numbers)
    training.statistics = training.statistics._replace(
        values=Moments(np.float64(SETTLED), offset[:n], factor[:n] ** -2),
        darkest=offset[n:],
        brightest=offset[n:] + 1 / factor[n:],
    )


def inherit(training: Training, learner: Learner, plan: Plan) -> None:
    """Take over the earlier run's best policy, and its critics where they fit."""
    assert plan.earlier is not None
    weights, saved = plan.earlier.weights, plan.earlier.state()
    if weights.params.size != learner.actor.network.size:
        raise InputError(
            f"The policy of {plan.earlier.path} has {weights.params.size:,} parameters, but this"
            f" network has {learner.actor.network.size:,}. Pass the one that it was trained with."
        )
    blank = rings.without_data(training.learner_state)
    arrays = trees.named(blank)
    for name, array in trees.under("learner", saved).items():
        if _BEGUN_ANEW.isdisjoint(name.split(".")) and array.shape == arrays[name].shape:
            arrays[name] = array
    state = trees.restored(blank, arrays)
    training.learner_state = rings.filled(state, training.learner_state, learner.is_native)
    if rewards := trees.under("statistics.rewards", saved):  # the unit of an off-policy critic
        moments = Moments(**rewards)
        training.statistics = training.statistics._replace(
            rewards=moments if moments.n else training.statistics.rewards
        )
    settle(training, learner, weights.scaling)
    adopt(training, learner, learner.renewed(weights.params, plan.given))


def count_in(training: Training, learner: Learner, demos: Demonstrations) -> None:
    """Let the scales follow the demonstrations too, which go where random play does not."""
    steps, before = demos.steps, training.statistics
    rewards = learned_reward(learner.settings, steps.reward)
    after = before.updated(learner.actor.features, steps.frame, rewards)
    if before.values.n >= SETTLED:
        after = before._replace(rewards=after.rewards)
    training.statistics = after if demos.has_rewards else after._replace(rewards=before.rewards)


def imitate(training: Training, learner: Learner, plan: Plan) -> Cloned:
    assert plan.demos is not None
    count_in(training, learner, plan.demos)
    cloned = clone(learner.actor, training.last(learner), plan.demos, plan.manifest.seed)
    adopt(training, learner, cloned.params)
    return cloned


def save_demonstrations(path: Path, plan: Plan) -> None:
    """With the checkpoints, so that a resume depends on no file outside the run."""
    if plan.demos is not None:
        with files.writing(path / DEMONSTRATIONS):
            (path / DEMONSTRATIONS).parent.mkdir(exist_ok=True)
        plan.demos.save(path / DEMONSTRATIONS)


def guidance(plan: Plan) -> Guidance | None:
    if plan.demos is None:
        return None
    found: Guidance = compiling.on_device(
        Guidance.of(plan.setup.interface, plan.demos.segment, _has_rewards(plan))
    )
    return found


def ready(training: Training, learner: Learner, plan: Plan, guide: Guidance | None) -> None:
    """Just before the first round. A run that was only cloned comes here when it is resumed."""
    if plan.demos is None or guide is None:
        return
    state, scaling = training.learner_state, training.last(learner).scaling
    if _rehearses(learner, plan):
        state = _rehearsed(learner, state, Context(None, scaling, guide), plan)
    state = learner.primed(state, scaling, plan.demos.steps, _has_rewards(plan))
    training.learner_state = compiling.on_device(state)


def _has_rewards(plan: Plan) -> bool:
    """Demonstrations hold the environment's own rewards, and not those of a steered run."""
    return plan.demos is not None and plan.demos.has_rewards and not plan.steering


def _rehearses(learner: Learner, plan: Plan) -> bool:
    return learner.on_policy and _has_critic(learner) and _has_rewards(plan)


def _has_critic(learner: Learner) -> bool:
    return isinstance(learner.settings, CriticSettings) and getattr(learner, "has_critic", True)


def _rehearsed(learner: Learner, state: Tree, context: Context, plan: Plan) -> Tree:
    """Stretches of the demonstrations stand in for rollouts, at first for the critic alone.

    The actor then learns which of the demonstrator's slips paid and which did not, while the
    cloning term holds it near the rest.
    """
    assert plan.demos is not None
    settings, rng = learner.settings, seeds.generator(plan.manifest.seed, seeds.Purpose.WEIGHTS, 1)
    count = min(-(-REHEARSED_STEPS // learner.segment_size), MOST_REHEARSALS)
    for number in range(count):
        first = rng.integers(len(plan.demos), size=settings.n_envs)
        rows = (first + np.arange(learner.segment_length)[:, None]) % len(plan.demos)
        cued = Cues(
            acting=number >= (1 - ACTORS_SHARE) * count,
            cloning=settings.demo_weight,
            draw=number * learner.segment_size,
        )
        context = context._replace(numbers=learner.numbers(cued, 1)[0])
        inputs = context, plan.demos.segment.at(rows), learner.draws(rng, 1)[0]
        context, segment, draws = learner.at_hand(inputs)
        state = learner.update(context, state, segment, draws)[0]
    return state


def cues(learner: Learner, plan: Plan, usual: Cues, step: Array, first_budget: int) -> Cues:
    """The critic learns first, and the cloning term fades. A later budget repeats neither."""
    settings = learner.settings
    warm_up = settings.critic_warmup_steps if _has_critic(learner) else 0
    if warm_up == "auto" and _rehearses(learner, plan):
        warm_up = REHEARSED_WARM_UP
    elif warm_up == "auto":
        warm_up = min(WARM_UP_SHARE * first_budget, LONGEST_WARM_UP)
    warm_up += getattr(settings, "learning_starts", 0)
    fade = getattr(settings, "demo_fade", 0) * first_budget
    left = np.clip(1 - (step - warm_up) / fade, 0, 1) if fade else 0.0
    cloning = getattr(settings, "demo_weight", 0) * left**2
    return usual._replace(acting=step >= warm_up, cloning=cloning, draw=step % 2**24)
