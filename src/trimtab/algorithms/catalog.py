"""Which algorithms can work in which spaces. Importing this does not import JAX."""

from dataclasses import replace
from importlib import import_module
from math import prod
from typing import TYPE_CHECKING

from trimtab.envs.actions import Style
from trimtab.envs.interface import Interface
from trimtab.envs.spaces import build, fields
from trimtab.errors import InputError

if TYPE_CHECKING:
    from trimtab.algorithms.learner import Learner

MAX_COMBINATIONS = 10_000
MAX_TABLE_CELLS = 20_000_000
# With noisy rewards a table needs hundreds of visits to each cell, and PPO is surer. Gymnasium's
# tasks and ours are known to do with fewer.
SMALL_TABLE_CELLS, WELL_KNOWN_TABLE_CELLS = 500, 50_000

_LEARNERS: dict[str, tuple[str, Style]] = {
    "q-learning": ("q_learning.QLearning", "choices"),
    "dqn": ("dqn.DQN", "choices"),
    "reinforce": ("reinforce.Reinforce", "any"),
    "a2c": ("a2c.A2C", "any"),
    "ppo": ("ppo.PPO", "any"),
    "sac": ("sac.SAC", "bounded"),
    "td3": ("td3.TD3", "bounded"),
}


def style(algo: str) -> Style:
    return _LEARNERS[algo][1]


def learner_class(algo: str) -> type["Learner"]:
    module, name = _LEARNERS[algo][0].split(".")
    return getattr(import_module(f"trimtab.algorithms.{module}"), name)  # type: ignore[no-any-return]


def _obstacle(algo: str, spaces: Interface, history: int) -> str | None:
    interface = replace(spaces, style=style(algo), history=history)
    observed, acted, actions = spaces.observation_space, spaces.action_space, interface.actions
    if style(algo) == "bounded" and actions.choices:
        return f"needs continuous actions, but the action space is {build(acted)}"
    if style(algo) == "choices":
        if actions.n_continuous:
            return f"needs discrete actions, but the action space is {build(acted)}"
        if prod(actions.choices) > MAX_COMBINATIONS:
            return f"rates every action, and {build(acted)} has more than {MAX_COMBINATIONS:,}"
    if algo == "q-learning":
        if interface.n_pixels or not all(f.is_integer for f in interface.observations.fields):
            return f"needs a finite observation space for its table, not {build(observed)}"
        if _cells(interface) > MAX_TABLE_CELLS:
            return f"would need a table of more than {MAX_TABLE_CELLS:,} cells"
    return None


def _cells(interface: Interface) -> int:
    return prod(map(int, interface.counts)) * prod(interface.actions.choices)


def require(algo: str, spaces: Interface, history: int) -> None:
    """Refuse an algorithm that cannot work here, naming those that can."""
    obstacle = _obstacle(algo, spaces, history)
    if obstacle:
        able = [other for other in _LEARNERS if not _obstacle(other, spaces, history)]
        raise InputError(f"{algo} {obstacle}. These can: {', '.join(able)}.")


def choose(interface: Interface, well_known: bool) -> list[tuple[str, str]]:
    """The algorithms that `auto` would take, best first, each with its reason."""
    observed, acted = interface.observation_space, interface.action_space
    actions = interface.actions
    kind = "discrete" if not actions.n_continuous else "mixed" if actions.choices else "continuous"
    seen = "images" if interface.n_pixels else "these observations"
    choices = [("ppo", f"it is fast and robust with {seen} and {kind} actions")]
    one_discrete = observed["kind"] == "Discrete" or (
        observed["kind"] == "Tuple" and all(f.kind == "Discrete" for f in fields(observed))
    )
    most = WELL_KNOWN_TABLE_CELLS if well_known else SMALL_TABLE_CELLS
    if one_discrete and acted["kind"] == "Discrete" and _cells(interface) <= most:
        states = _cells(interface) // actions.n_options
        reason = f"{states:,} states and {actions.n_options} actions fit in a table"
        choices.insert(0, ("q-learning", reason))
    return choices
