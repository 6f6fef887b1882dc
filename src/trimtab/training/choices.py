"""The algorithm, the budget and the settings, from the request and the spaces alone."""

from dataclasses import dataclass
from typing import Any

from trimtab.algorithms import catalog
from trimtab.envs import atari
from trimtab.envs.interface import Interface
from trimtab.errors import InputError
from trimtab.settings import resolve
from trimtab.settings.schema import ALGORITHMS, Settings
from trimtab.training.earlier import Earlier
from trimtab.training.request import Request


@dataclass(frozen=True)
class Choices:
    settings: Settings
    budget: int
    preset: dict[str, Any]  # the settings that came from one
    defaults: dict[str, Any]  # all that the given settings were laid over

    def for_count(self, request: Request, n_envs: int) -> Settings:
        """For a number of environments that is not ours to choose, with rollouts as large."""
        usual, values = self.settings.n_envs, self.settings.model_dump()
        if request.given.get("n_envs", n_envs) != n_envs:
            raise InputError(
                f"n_envs={usual}, but {request.env.label} is one object with {n_envs}"
                " environment(s). Leave n_envs out, or pass a class or a factory that can build"
                " more."
            )
        fitted = {"n_envs": int(n_envs)}
        if "train_freq" not in values:
            fitted["n_steps"] = max(8, values["n_steps"] * usual // n_envs)
        elif "gradient_steps" in values and n_envs > usual:
            fitted["gradient_steps"] = values["gradient_steps"] * (n_envs // usual)
        return resolve.resolve(self.settings.algo, request.given, self.defaults | fitted)


def choose(request: Request, algo: str, spaces: Interface, earlier: Earlier | None) -> Choices:
    defaults, tuned = _defaults(request, algo, spaces)
    inherited = earlier.defaults(algo) if earlier else {}
    usual = tuned.get("steps") or resolve.DEFAULT_STEPS.get(algo, resolve.GENERAL_STEPS)
    overruled = {*request.given, *inherited, "steps"}
    preset = {name: value for name, value in tuned.items() if name not in overruled}
    defaults |= inherited | preset
    settings = resolve.resolve(algo, request.given, defaults)
    if earlier:
        earlier.check(settings)
    catalog.require(algo, spaces, settings.history)
    if request.network and "net_arch" not in type(settings).model_fields:
        raise InputError(f"{algo} has no network to replace. Choose another algorithm.")
    return Choices(settings, request.steps or usual, preset, defaults)


def algorithm(request: Request, spaces: Interface) -> tuple[str, list[str]]:
    """Its name, and a note of the reason if it was ours to choose."""
    if request.algo != "auto":
        return request.algo, []
    *special, general = catalog.choose(spaces, request.env.is_shipped)
    # Of those that suit the spaces, take the first that has all that the user has set.
    names = {*request.given, *request.searched}
    is_plain = request.given.get("history", 1) == 1 and not request.network
    able = (each for each in special if names <= ALGORITHMS[each[0]].model_fields.keys())
    algo, reason = next(able, general) if is_plain else general
    return algo, [f"Chose {algo}: {reason}."]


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
