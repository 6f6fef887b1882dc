"""Pickles what builds an environment, for another process. Never an environment itself."""

import sys
from dataclasses import replace
from io import BytesIO
from types import ModuleType
from typing import Any

import cloudpickle
from gymnasium.envs.registration import EnvSpec, load_env_creator

from trimtab.envs.faults import summary
from trimtab.envs.mirror import local_path
from trimtab.envs.source import EnvSource, find
from trimtab.errors import InputError


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: BytesIO) -> None:
        super().__init__(file)
        self.by_value: set[ModuleType] = set()

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, EnvSource):
            return self._source(thing)
        module = sys.modules.get(getattr(thing, "__module__", None) or "")
        if callable(thing) and module and module not in self.by_value and _is_hidden(module):
            cloudpickle.register_pickle_by_value(module)
            self.by_value.add(module)
        return super().reducer_override(thing)

    @staticmethod
    def _source(source: EnvSource) -> Any:
        if source.from_file:  # the other process loads the file, so nothing in it has to pickle
            return _from_file, (source.name, source.args)
        spec = source.target
        if (
            isinstance(spec, EnvSpec)
            and isinstance(spec.entry_point, str)
            and not source.is_shipped
        ):
            # The entry point may lie in a script or a notebook, which cannot be imported.
            creator: Any = load_env_creator(spec.entry_point)
            source = replace(source, target=replace(spec, entry_point=creator))
        return EnvSource, tuple(vars(source).values())


def _from_file(name: str, args: dict[str, Any]) -> EnvSource:
    file, _, attribute = name.rpartition(":")
    return replace(find(f"{local_path(file)}:{attribute}", args), name=name)


def _is_hidden(module: ModuleType) -> bool:
    """Whether another process could not import it by its name."""
    top = module.__name__.partition(".")[0]
    loaded_from_file = module.__name__.rpartition(".")[2].startswith("_env_")
    return top != "__main__" and (
        loaded_from_file or not any(finder.find_spec(top, None) for finder in sys.meta_path)
    )


def dumps(thing: Any) -> bytes:
    file = BytesIO()
    pickler = _Pickler(file)
    try:
        pickler.dump(thing)
    except Exception as error:
        raise InputError(
            f"The code and arguments that build the environment cannot be sent to another process"
            f" ({summary(error)}). Name it as file.py:Name, or keep to one process."
        ) from None
    finally:
        for module in pickler.by_value:
            cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue()
