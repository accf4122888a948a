"""Shares a long job's tasks among processes, GPUs, or the machines of a Ray cluster.

A worker calls `start` once, for instance to load a network, and gives its result to each task.
A task whose worker dies goes to another.
"""

import logging
import multiprocessing
import os
import pickle
import signal
import socket
import traceback
import uuid
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from itertools import islice
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urlsplit

import torch

from sgccca.errors import InputError, InputWarning, warn
from sgccca.utils.runtimes import import_extra

Task = Callable[[Any], Any]

_TRIES = 3  # after which it is the task that kills its workers
_CONNECT_SECONDS = 10
_on_this_ray_worker: dict[str, "_Worker"] = {}


class Pool(Protocol):
    size: int  # the tasks that run at a time

    def finished(self, tasks: Sequence[Task]) -> Iterator[tuple[int, Any]]:
        """Each task's index and result, as soon as it has one. Tasks begin in their order."""


class OneProcess:
    size = 1

    def __init__(self, state: Any) -> None:
        self._state = state

    def finished(self, tasks: Sequence[Task]) -> Iterator[tuple[int, Any]]:
        return enumerate(task(self._state) for task in tasks)


class Processes:
    """They share torch's threads, and take the GPUs in turn if `spread`. Close it to end them."""

    def __init__(self, start: Callable[[], Any], size: int, spread: bool) -> None:
        try:
            self._worker = pickle.dumps(_Worker(start))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            cause = f"the work cannot be sent to other processes ({error})"
            raise InputError(cause, "define the function at the top level of a module") from error
        self.size, self._threads = size, max(torch.get_num_threads() // size, 1)
        count, visible = torch.cuda.device_count() * spread, os.environ.get("CUDA_VISIBLE_DEVICES")
        self._gpus = (visible.split(",") if visible else list(map(str, range(count))))[:count]
        self._running: dict[int, tuple[Any, Connection]] = {}

    def finished(self, tasks: Sequence[Task]) -> Iterator[tuple[int, Any]]:
        waiting, tries = deque(range(len(tasks))), Counter[int]()
        idle = list(range(self.size))[::-1]
        busy: dict[Connection, tuple[int, int]] = {}
        while waiting or busy:
            while waiting and idle:
                slot, index = idle.pop(), waiting.popleft()
                busy[pipe := self._pipe(slot)] = slot, index
                with suppress(OSError):  # its death shows below
                    pipe.send(tasks[index])
            ready: Any = wait(list(busy))[0]
            slot, index = busy.pop(ready)
            idle.append(slot)
            try:
                result = ready.recv()
            except (EOFError, OSError):
                status, tries[index] = self._end(slot), tries[index] + 1
                if tries[index] == _TRIES:
                    raise _kept_dying(f"the last with status {status}") from None
                warn(f"a worker died with status {status}; another does its part", lasting=False)
                waiting.appendleft(index)
                continue
            yield index, _unless_error(result)

    def close(self) -> None:
        for slot in list(self._running):
            self._end(slot)

    def _pipe(self, slot: int) -> Connection:
        if slot not in self._running:
            context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
            ours, theirs = context.Pipe()
            gpu = self._gpus[slot % len(self._gpus)] if self._gpus else None
            process = context.Process(
                target=_serve, args=(theirs, self._worker, self._threads, gpu)
            )
            process.start()
            theirs.close()
            self._running[slot] = process, ours
        return self._running[slot][1]

    def _end(self, slot: int) -> int:
        process, pipe = self._running.pop(slot)
        process.kill()
        process.join()
        pipe.close()
        return process.exitcode


class RayCluster:
    """A task takes a GPU if the cluster has any and `gpus` allows it, and else a core.

    Args:
        size: By default there is one task for each. More than there are GPUs share them.
    """

    def __init__(self, ray: Any, start: Callable[[], Any], size: int | None, gpus: bool) -> None:
        resources = ray.cluster_resources()
        cores, cards = (int(resources.get(kind, 0)) for kind in ("CPU", "GPU"))
        cards *= gpus
        self.size = max(min(size or cards or cores, cores), 1)
        share = 1 / -(-self.size // cards) if cards else 0
        self._ray, self._job = ray, (uuid.uuid4().hex, Path.cwd(), _Worker(start))
        needs = {"num_cpus": 1, "num_gpus": int(share * 1000) / 1000}
        self._remote = ray.remote(**needs, max_retries=_TRIES - 1, max_calls=0)(_on_ray).remote

    def finished(self, tasks: Sequence[Task]) -> Iterator[tuple[int, Any]]:
        ray, waiting, job = self._ray, enumerate(tasks), self._ray.put(self._job)
        busy: dict[Any, int] = {}
        while True:
            for index, task in islice(waiting, self.size - len(busy)):
                busy[self._remote(job, task)] = index
            if not busy:
                return
            [ready], _ = ray.wait(list(busy))
            try:
                result = ray.get(ready)
            except ray.exceptions.RayError as error:
                raise _kept_dying(str(error).strip().partition("\n")[0]) from None
            if isinstance(result, InputError):
                fix = f"{result.fix}. Every machine needs the same files at the same paths"
                raise InputError(f"on the Ray cluster: {result.cause}", fix, result.file)
            yield busy.pop(ready), _unless_error(result)


@contextmanager
def connected_ray(address: str) -> Iterator[Any]:
    """Yield `ray`. A connection that the caller's program has made is used, and stays."""
    ray = import_extra("ray")
    with ExitStack() as stack:
        if not ray.is_initialized():
            try:
                place = urlsplit(address if "//" in address else f"//{address}")
                if address != "auto":  # Ray itself would try for many minutes
                    if not (place.hostname and place.port):
                        raise ValueError("it is not HOST:PORT")
                    socket.create_connection((place.hostname, place.port), _CONNECT_SECONDS).close()
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            except (OSError, ValueError, RuntimeError) as error:
                reason = str(error).strip().partition("\n")[0]
                fix = "start one with: ray start --head, and give its HOST:PORT, or auto"
                raise InputError(f'no Ray cluster answers at "{address}" ({reason})', fix) from None
            stack.callback(ray.shutdown)
        yield ray


class _Worker:
    def __init__(self, start: Callable[[], Any]) -> None:
        self._start = start

    @cached_property
    def _state(self) -> Any:
        return self._start()

    def __call__(self, task: Task) -> Any:
        """An error is returned, so that it reaches the user and is not taken for a death."""
        try:
            with warnings.catch_warnings(action="ignore", category=InputWarning):  # given before
                return task(self._state)
        except InputError as error:
            return error
        except Exception:  # it may not survive pickling
            return RuntimeError(f"a worker failed:\n{traceback.format_exc()}")


def _serve(pipe: Connection, pickled: bytes, threads: int, gpu: str | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which ends this
    os.dup2(2, 1)  # standard output is for the result alone
    if gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    torch.set_num_threads(threads)
    worker = pickle.loads(pickled)
    while True:
        try:
            task = pipe.recv()
        except (EOFError, OSError):  # the parent was killed
            return
        result = worker(task)
        with suppress(OSError):
            pipe.send(result)


def _on_ray(job: tuple[str, Path, _Worker], task: Task) -> Any:
    name, folder, worker = job
    if name not in _on_this_ray_worker:
        _on_this_ray_worker.clear()
        _on_this_ray_worker[name] = worker
        with suppress(OSError):
            os.chdir(folder)
    return _on_this_ray_worker[name](task)


def _unless_error(result: Any) -> Any:
    if isinstance(result, Exception):
        raise result
    return result


def _kept_dying(how: str) -> InputError:
    fix = "if memory ran out, give fewer --workers or a smaller --batch-size"
    return InputError(f"{_TRIES} workers died on the same part ({how})", fix)
