"""Helpers on a Ray cluster, in the place of local processes."""

import logging
import os
import signal
import socket
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from platformdirs import user_cache_path

from trimtab import __version__
from trimtab.envs import mirror
from trimtab.envs.faults import summary
from trimtab.errors import InputError, RunError, import_extra
from trimtab.training import worker
from trimtab.training.bundles import Bundle
from trimtab.training.helpers import Helper, WorkerDied
from trimtab.training.request import Request

KNOCK_SECONDS = 3.0
CONNECT_SECONDS = 20.0
_LOOPBACK_SWITCH = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
_HOME = ("HOME", "USERPROFILE")
_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def kept_to_this_machine() -> Iterator[None]:
    """The conditions under which a new Ray cluster listens on loopback and calls nobody.

    Without the switch, Ray replaces 127.0.0.1 by the outward address. And even with usage
    statistics off, its head asks cloud metadata addresses where it runs, unless it finds
    ray_bootstrap_config.yaml in the home folder.
    """
    if "ray" in sys.modules and sys.modules["ray"]._private.ray_constants.ENABLE_RAY_CLUSTER:
        raise InputError(
            "Ray is already imported, and would listen on this machine's outward address. Set"
            f" {_LOOPBACK_SWITCH}=0 before importing it, or give the address of your own cluster."
        )
    # It lasts, because Ray keeps its access token there and remembers it between clusters.
    home = user_cache_path("trimtab") / "ray-home"
    home.mkdir(0o700, parents=True, exist_ok=True)
    if not (home / "ray_bootstrap_config.yaml").exists():
        (home / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    changes = {_LOOPBACK_SWITCH: "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with _environment(changes | dict.fromkeys(_HOME, str(home))), warnings.catch_warnings():
        # Ray forks only to start a program at once, which JAX's threads do not mind.
        warnings.filterwarnings("ignore", r"os\.fork\(\) was called")
        yield


@contextmanager
def _environment(changes: dict[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(changes)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def check_address(address: str) -> None:
    """Ray itself retries a silent address for many minutes."""
    if address in ("local", "auto"):
        return
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), KNOCK_SECONDS).close()
    except ValueError:
        raise InputError(
            f"--ray takes local, auto, HOST:PORT or ray://HOST:PORT, not {address!r}."
        ) from None
    except OSError as error:
        raise InputError(
            f"No Ray cluster answers at {address} ({error.strerror or error}). Check the address"
            " with `ray status`, or use --ray local."
        ) from None


@contextmanager
def joined(
    address: str, request: Request, read: set[str], send: Sequence[Any], tell: Callable[[str], None]
) -> Iterator["Cluster"]:
    """Connect, and say which of the user's files will travel."""
    sources = [source for source in (request.env, request.eval_env) if source]
    named = [path for source in sources for path in source.files.values()]
    bundle = Bundle.of(sources, read, [*send, *named])
    with _connected(address) as (ray, home):
        if names := ", ".join(Path(name).name for name in bundle.files):
            tell(f"Sending to the cluster: {names:.400}")
        yield Cluster(ray, bundle, home)


@contextmanager
def _connected(address: str) -> Iterator[tuple[Any, dict[str, str]]]:
    """Gives Ray, and the variables that bring its actors back to the user's home folder."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield sys.modules["ray"], {}  # the user's own connection, which stays open
        return
    # Under `uv run`, Ray would upload the whole working folder.
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    is_local, home = address == "local", dict.fromkeys(_HOME, str(Path.home()))
    with kept_to_this_machine() if is_local else nullcontext():
        ray = import_extra("ray", "ray")
        with ExitStack() as stack:
            if is_local:
                stack.callback(ray.shutdown)
                _start(ray)
                os.environ.update(home)  # only Ray's own processes need another
            else:
                _join(ray, address)  # if this hangs, so would a shutdown
                stack.callback(ray.shutdown)
            yield ray, home if is_local else {}


def _start(ray: Any) -> None:
    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init("local", include_dashboard=False, _node_ip_address="127.0.0.1", **_QUIET)
    finally:  # Ray puts in its own for good, which exits with no word of how to resume
        if handler is not None and signal.getsignal(signal.SIGTERM) is not handler:
            signal.signal(signal.SIGTERM, handler)


def _join(ray: Any, address: str) -> None:
    problems: list[str] = []

    def join() -> None:
        try:
            ray.init(address, **_QUIET)
        except Exception as error:
            problems.append(summary(error))

    attempt = threading.Thread(target=join, daemon=True)
    attempt.start()
    attempt.join(CONNECT_SECONDS)
    if attempt.is_alive():
        problems.append(f"no answer in {CONNECT_SECONDS:g} s")
    if problems:
        raise InputError(f"Cannot join a Ray cluster at {address}: {problems[0]}.")


class _Remote:
    """Runs in a Ray actor, as `worker.main` does in a local process."""

    def __init__(self, home: dict[str, str]) -> None:
        os.environ.update(home)
        self._desk = worker.Desk()

    def install(self, version: str, bundle: Bundle) -> tuple[str, Any]:
        if version != __version__:
            return "error", InputError(f"A node has trimtab {__version__}, and this is {version}.")
        bundle.install()
        return "result", None

    def execute(self, method: str, args: tuple[Any, ...]) -> tuple[str, Any]:
        return self._desk.execute(method, args)

    def close(self) -> None:
        self._desk.execute("close", ())
        mirror.end()  # Ray kills an actor without running its exit handlers

    def pulse(self) -> int:
        return self._desk.pulse


class Cluster:
    def __init__(self, ray: Any, bundle: Bundle, home: dict[str, str]) -> None:
        self.ray, self.bundle, self.home = ray, ray.put(bundle), home
        # Pulses get a thread of their own, so that they are answered during a long call.
        self.remote = ray.remote(concurrency_groups={"pulse": 1})(_Remote)

    @property
    def cores(self) -> int:
        return int(self.ray.cluster_resources().get("CPU", 0))

    def helper(self, peers: int = 1) -> Helper:
        """`peers` helpers must all run at once, so they share the cores if there are too few."""
        return _Actor(self, min(1, int(100 * max(self.cores, 1) / peers) / 100))


class _Actor(Helper):
    def __init__(self, cluster: Cluster, cores: float) -> None:
        self._ray, self._pulse = cluster.ray, 0
        placed = cluster.remote.options(num_cpus=cores, scheduling_strategy="SPREAD")
        self._actor = placed.remote(cluster.home)
        self._installing = self._actor.install.remote(__version__, cluster.bundle)
        self._pending: Any = None

    def call(self, method: str, *args: Any) -> None:
        self._pending = self._actor.execute.remote(method, args)

    def _next_message(self) -> tuple[str, Any]:
        errors = self._ray.exceptions
        try:
            if self._installing is not None:
                kind, value = self._ray.get(self._installing, timeout=worker.PULSE_SECONDS)
                self._installing = None
                if kind == "error":
                    return kind, value
            return self._ray.get(self._pending, timeout=worker.PULSE_SECONDS)  # type: ignore[no-any-return]
        except errors.GetTimeoutError:
            return ("pulse" if self._has_moved() else "waiting"), None
        except errors.RayError as error:
            if getattr(error, "actor_init_failed", False) or isinstance(error, errors.RayTaskError):
                last_line = str(error).strip().splitlines()[-1]
                raise RunError(
                    f"A node could not run trimtab, which each needs installed: {last_line}"
                ) from None
            raise WorkerDied("a worker on the cluster died, or its node was lost") from None

    def _has_moved(self) -> bool:
        if self._installing is not None:  # it has no core yet
            return False
        before = self._pulse
        with suppress(self._ray.exceptions.RayError):
            asked = self._actor.pulse.options(concurrency_group="pulse").remote()
            self._pulse = self._ray.get(asked, timeout=worker.PULSE_SECONDS)
        return self._pulse != before

    def hang_up(self) -> None:
        self._pending = self._actor.close.remote()

    def reap(self) -> None:
        self._ray.wait([self._pending], timeout=worker.GRACE_SECONDS)
        self._ray.kill(self._actor)
