"""A policy's setup: as a run saved it, or fitted to an environment that is new to it."""

from dataclasses import replace

from trimtab.envs.interface import Interface
from trimtab.envs.setup import Setup, Traits
from trimtab.envs.source import EnvSource
from trimtab.runs.manifest import EnvRecord, Manifest
from trimtab.settings import resolve
from trimtab.settings.schema import Settings
from trimtab.training.probe import Probed, probe


def fitting_setup(
    source: EnvSource, interface: Interface, settings: Settings, budget: int, seed: int
) -> tuple[Setup, Probed]:
    """A policy's setup for an environment that it was not trained on. Its spaces must fit."""
    source = source.limited(settings.max_episode_steps)
    trial = Setup(source, interface, Traits(0, seed=seed))
    envs = trial.build(1)
    try:
        trial.check_ranges(envs[0])
        probed = probe(source, envs[0], interface, settings, budget, seed)
    finally:
        trial.close(envs)
    return _setup(source, interface, probed.traits), probed


def saved_setup(record: EnvRecord, source: EnvSource, interface: Interface) -> Setup:
    return _setup(source, interface, Traits(**record.model_dump(include=set(vars(Traits(0))))))


def _setup(source: EnvSource, interface: Interface, traits: Traits) -> Setup:
    masked = interface.masked or traits.masks == "read"
    single = traits.single or source.is_instance
    return Setup(
        source,
        replace(interface, masked=masked),
        replace(traits, single=single),
    )


def saved_settings(manifest: Manifest) -> Settings:
    return resolve.resolve(resolve.check_algo(manifest.algo), manifest.settings, {})
