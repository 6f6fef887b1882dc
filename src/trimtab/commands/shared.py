"""The options of `train` that `compare` and `tune` take too, and that no config may hold."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from trimtab.commands import options
from trimtab.studies.venue import Venue
from trimtab.training.request import Request


class Shared(NamedTuple):
    out: options.Place | None = None
    env_args: dict[str, Any] | None = None
    eval_env: Any = None
    config: options.Place | None = None
    jobs: int | None = None
    ray: str | None = None
    send: Sequence[options.Place] = ()
    network: Callable[..., Any] | None = None
    quiet: bool = False

    @staticmethod
    def taken_from(keywords: dict[str, Any]) -> "Shared":
        return Shared(**{name: keywords.pop(name) for name in Shared._fields if name in keywords})

    def venue(self) -> Venue:
        return options.venue(self.out, self.jobs, self.ray, self.send, None)

    def request(self, env: Any, given: dict[str, Any]) -> Request:
        return options.request(env, given, self.env_args, self.eval_env, self.network)
