"""Ray: the one module that imports it, and only when a run asks for it.

It uses some of Ray's private names, so pyproject.toml allows only the releases that were read.
"""

import contextlib
import logging
import os
import pickle
import signal
import socket
import sys
import threading
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

from qwell.errors import InputError, RunError, import_extra
from qwell.parallel.pickling import attempt, run_pickled, unpack
from qwell.system.machine import CORES_VARIABLE
from qwell.system.variables import environment_variables

LOCAL = "local"
ANSWER_SECONDS = 10
QUIET = {"logging_level": logging.ERROR, "log_to_driver": True}

# Ray's own switch for a node that no other machine may join, which binds everything to loopback.
PRIVATE = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
# A node that is left to count its TPUs asks Google's metadata address about any that it finds.
PRIVATE_NODE: dict[str, Any] = {"include_dashboard": False, "resources": {"TPU": 0}}


def _ray() -> Any:
    return import_extra("ray", "ray", "Training with actors or on a cluster")


@contextlib.contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    if not hasattr(owner, name):
        raise InputError(
            f"Ray {_ray().__version__} cannot be kept private to this machine. Install Qwell's "
            "'ray' extra, which brings a release that can, or give a cluster's address."
        )
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextlib.contextmanager
def privately() -> Iterator[Any]:
    """Yield Ray, set so that a node with `PRIVATE_NODE` listens on loopback and calls nobody."""
    ray = _ray()
    with (
        environment_variables(PRIVATE),
        _replaced(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard and usage statistics off, this process would start, and would ask
        # the clouds' metadata addresses where it is. Ray has no setting for that.
        _replaced(ray._private.node.Node, "start_api_server", lambda node, **options: None),
    ):
        yield ray


def _require_answer(address: str) -> None:
    """Refuse an address with no cluster, where Ray itself would keep trying for many minutes."""
    try:
        place = urlsplit(f"//{address}")
        if "://" in address or not (place.hostname and place.port):
            raise ValueError
    except ValueError:
        raise InputError(
            f"ray={address!r} is not an address. Give the head node's HOST:PORT, auto, or local."
        ) from None
    try:
        socket.create_connection((place.hostname, place.port), ANSWER_SECONDS).close()
        _within(ANSWER_SECONDS, lambda: _ray()._raylet.GcsClient(address=address))
    except Exception as error:
        raise InputError(
            f"No Ray cluster answers at {address} ({str(error)[:200]}). Check the address and "
            "Ray's token, or give ray=local."
        ) from None


def _within(seconds: float, call: Callable[[], Any]) -> None:
    outcome: list[Any] = []
    thread = threading.Thread(target=lambda: outcome.append(attempt(call)), daemon=True)
    thread.start()
    thread.join(seconds)
    if not outcome:
        raise TimeoutError("what listens there is silent, or is not Ray's head")
    if isinstance(outcome[0], Exception):
        raise ConnectionError(str(outcome[0]).strip().splitlines()[-1])


@contextlib.contextmanager
def _private_ray() -> Iterator[None]:
    """Start Ray for this process alone, and afterwards end every process that it started."""
    import psutil  # slow to import, and most runs never start Ray

    me = psutil.Process()
    before = set(me.children())
    with privately() as ray:
        try:
            with warnings.catch_warnings():  # Ray forks only to run other programs at once
                warnings.filterwarnings("ignore", "os.fork")
                ray.init(LOCAL, **PRIVATE_NODE, **QUIET)
            ours = set(me.children()) - before
            try:
                yield
            finally:
                for process in list(ours):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        ours |= set(process.children(recursive=True))
                ray.shutdown()
                for process in ours:  # Ray leaves its workers and agents to notice by themselves
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.kill()
                psutil.wait_procs(list(ours), timeout=3)
        finally:
            ray.shutdown()


@contextlib.contextmanager
def connected(address: str) -> Iterator[None]:
    """Connect to Ray. A connection that the program has already made is used, and left open."""
    ray = _ray()
    if ray.is_initialized():
        yield
        return
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # Ray takes over SIGTERM
            stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        stack.callback(setattr, sys, "excepthook", sys.excepthook)
        if address == LOCAL:
            stack.enter_context(_private_ray())
        else:
            if address == "auto":
                try:
                    address = ray._private.services.get_ray_address_from_environment(address, None)
                except ConnectionError:
                    raise InputError(
                        "ray=auto found no cluster on this machine. Give its address."
                    ) from None
            _require_answer(address)
            stack.callback(ray.shutdown)
            ray.init(address, **QUIET)
        yield


def _task_options(gpu: bool) -> dict[str, Any]:
    """A task that reserves no GPU would still see them all, and must keep off them."""
    variables = {CORES_VARIABLE: "1"}
    if gpu:  # JAX gives a GPU's memory back only when its process ends
        return {"num_gpus": 1, "max_calls": 1, "runtime_env": {"env_vars": variables}}
    return {"runtime_env": {"env_vars": variables | {"JAX_PLATFORMS": "cpu"}}}


def spread(jobs: Sequence[bytes], wants_gpu: bool) -> Generator[tuple[int, Any]]:
    """Run pickled jobs on the cluster, and yield each one's index with its result or error."""
    ray = _ray()
    offered = ray.cluster_resources()
    if not offered.get("CPU"):
        raise InputError("The Ray cluster offers no CPU to run on. Add a node that does.")
    options = _task_options(gpu=wants_gpu and offered.get("GPU", 0) >= 1)
    do = ray.remote(scheduling_strategy="SPREAD", **options)(run_pickled)
    waiting = {do.remote(job): index for index, job in enumerate(jobs)}
    try:
        while waiting:
            (done,), _ = ray.wait(list(waiting))
            try:
                outcome = pickle.loads(ray.get(done))
            except ray.exceptions.RayError as error:
                outcome = RunError(f"Ray could not finish the run: {error}")
            yield waiting.pop(done), outcome
    finally:
        for task in waiting if ray.is_initialized() else ():
            ray.cancel(task, force=True)


class _ActorHost:
    """Lives in an actor's process, and passes calls to the object that a pickled job returns."""

    def __init__(self, job: bytes) -> None:
        os.environ["JAX_PLATFORMS"] = "cpu"  # any accelerator is the learner's
        self._object = attempt(unpack, job)

    def call(self, method: str, *arguments: Any) -> Any:
        if isinstance(self._object, Exception):
            return self._object
        return attempt(getattr(self._object, method), *arguments)


class ActorDied(RunError):
    """An actor's process ended before it answered."""


class Actor:
    """A remote object that answers calls in order. It reserves no core: simulators often wait."""

    def __init__(self, job: bytes) -> None:
        host = _ray().remote(_ActorHost).options(num_cpus=0, scheduling_strategy="SPREAD")
        self._handle = host.remote(job)

    def ask(self, method: str, *arguments: Any) -> Any:
        """Start a call, and return a reference for `collect`."""
        return self._handle.call.remote(method, *arguments)

    def close(self) -> None:
        _ray().kill(self._handle)


def share(value: Any) -> Any:
    """Wrap an argument so that it goes to each machine once, however many actors get it."""
    return _ray().put(value)


def collect(reference: Any) -> Any:
    ray = _ray()
    try:
        answer = ray.get(reference)
    except ray.exceptions.RayError as error:
        raise ActorDied(str(error)) from error
    if isinstance(answer, Exception):
        raise answer
    return answer
