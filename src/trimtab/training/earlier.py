"""The earlier run that `--init` names, and whether it fits what is trained now."""

import dataclasses
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trimtab.arrays import Array
from trimtab.envs import spaces
from trimtab.envs.interface import Interface
from trimtab.errors import InputError
from trimtab.nets.actor import Weights
from trimtab.runs import folder, snapshots, trust
from trimtab.runs.manifest import Manifest
from trimtab.settings import spelling
from trimtab.settings.schema import ALGORITHMS, Settings

_ONE_POLICY = {"reinforce", "a2c", "ppo"}  # each can go on with another's
_STRUCTURE = ("net_arch", "activation", "history", "normalize_obs", "tanh_mean", "state_sigma")
# These say how one environment was run, or how learning began from nothing.
_NOT_INHERITED = (
    *("max_episode_steps", "compiled", "action_masks", "probe_steps", "eval_every"),
    *("eval_episodes", "checkpoint_every", "learn_from", "objective_weight", "preset"),
    *("critic_pretrain_steps", "exploration_initial_eps", "device"),
)


@dataclass(frozen=True)
class Earlier:
    path: Path
    manifest: Manifest
    weights: Weights

    @staticmethod
    def at(path: Path) -> "Earlier":
        snapshot = snapshots.for_policy(folder.existing(path))
        return Earlier(path, snapshot.manifest, snapshot.weights("best"))

    def state(self) -> dict[str, Array]:
        """The arrays of its newest checkpoint, if it has kept one."""
        with suppress(snapshots.NothingWhole):
            return snapshots.newest(self.path, folder.checkpoints(self.path), lambda s: s.arrays)
        return {}

    def algorithm(self, asked: str) -> str:
        own = self.manifest.algo
        if asked in ("auto", own) or {asked, own} <= _ONE_POLICY:
            return own if asked == "auto" else asked
        raise InputError(
            f"{self.path} holds a policy of {own}, which {asked} cannot go on with. Leave --algo"
            " out, or carry the policy over as demonstrations: trimtab record, then train --demos."
        )

    def network(self, given: Callable[..., Any] | None) -> Callable[..., Any] | None:
        known = given or trust.session_network(self.manifest)
        return trust.network_of(self.manifest.policy["custom"], known)

    def defaults(self, algo: str) -> dict[str, Any]:
        """Its settings. Under another algorithm, only those that shape the policy."""
        saved = self.manifest.settings
        names = saved.keys() - {*_NOT_INHERITED} if algo == self.manifest.algo else _STRUCTURE
        unusual = {"n_envs", "n_steps", "gradient_steps"} if self._set_its_own_size else set()
        known = ALGORITHMS[algo].model_fields.keys() - unusual
        return {name: saved[name] for name in names if name in known and name in saved}

    @property
    def _set_its_own_size(self) -> bool:
        return self.manifest.env.single or self.manifest.env.vector

    def check(self, settings: Settings) -> None:
        saved, now = self.manifest.settings, settings.model_dump(mode="json")
        for name in (name for name in _STRUCTURE if now.get(name) != saved.get(name)):
            raise InputError(
                f"The policy of {self.path} was built with {name}={spelling.plain(saved[name])},"
                f" so it cannot go on with {name}={now[name]}. Leave that setting out."
            )

    @property
    def _interface(self) -> Interface:
        return Interface(**self.manifest.policy["interface"])

    def check_spaces(self, now: Interface, label: str) -> None:
        own = self._interface
        for name in ("observation_space", "action_space"):
            before, after = getattr(own, name), getattr(now, name)
            if spaces.layout(before) != spaces.layout(after):
                raise self._misfit(name, label, before, after)

    def fitted(self, now: Interface, label: str, notes: list[str]) -> Interface:
        """The policy's own way of reading observations, for an environment whose spaces fit."""
        own = self._interface
        if now.kept != own.kept:
            used = ",".join(self.manifest.features or ["all"])
            raise InputError(
                f"The policy of {self.path} uses these features: {used}. Leave --features out."
            )
        fitted = dataclasses.replace(own, action_space=now.action_space, masked=False)
        if [f.path for f in fitted.actions.fields] != [f.path for f in own.actions.fields] or (
            fitted.actions.choices != own.actions.choices
        ):
            raise self._misfit("action_space", label, own.action_space, now.action_space)
        if now.action_space != own.action_space:
            notes.append(
                f"The policy's actions now span {spaces.build(now.action_space)}, and not"
                f" {spaces.build(own.action_space)}."
            )
        return fitted

    def _misfit(self, name: str, label: str, before: Any, after: Any) -> InputError:
        return InputError(
            f"The {name} of {label} is {spaces.build(after)}, but the policy of {self.path} has"
            f" {spaces.build(before)}. --init needs the same entries and shapes."
        )
