"""Spreads batches over the processor's cores, and keeps small work on one."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from itertools import islice
from threading import RLock
from typing import Any, TypeVar

import torch
from threadpoolctl import ThreadpoolController

_MOST_WORKERS = 8  # each holds a batch's working set
_lock = RLock()
_borrowed: list[int] = []  # torch's own number of threads, once for each call that has them
_blas_limits: list[Any] = []  # the first call's, once for each call that is under way

Task = TypeVar("Task")
Result = TypeVar("Result")


def in_parallel(
    work: Callable[[Task], Result], tasks: Iterable[Task]
) -> Generator[Result, None, None]:
    """`map`, with torch's threads taking a task each and only a few tasks drawn ahead.

    The methods' operations are too small for torch to split well, and results that come from one
    thread do not depend on how many cores a machine has.
    """
    with _borrowing_threads() as threads:
        workers = min(threads, _MOST_WORKERS)
        pending: deque[Callable[[], Result]] = deque()
        pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,))
        try:
            for task in tasks:
                pending.append(_begin(pool, partial(work, task)))
                if len(pending) > workers:
                    yield pending.popleft()()
            while pending:
                yield pending.popleft()()
        finally:
            pool.shutdown(cancel_futures=True)


def ahead(results: Iterable[Result]) -> Generator[Result, None, None]:
    """The same results, each made on another thread while the one before is in use."""
    source = iter(results)

    def next_if_any() -> list[Result]:
        return list(islice(source, 1))

    with ThreadPoolExecutor(1) as pool:
        coming = _begin(pool, next_if_any)
        while made := coming():
            coming = _begin(pool, next_if_any)
            yield made[0]


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For small matrices in NumPy and Numba. Waking a thread on a busy core takes milliseconds."""
    with _lock:
        _blas_limits.append(_blas_limits[0] if _blas_limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            limit = _blas_limits.pop()
            if not _blas_limits:
                limit.restore_original_limits()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _begin(pool: ThreadPoolExecutor, work: Callable[[], Result]) -> Callable[[], Result]:
    """What to call for the result."""
    try:
        return pool.submit(work).result
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
        return work  # pools refuse a caller's thread once the program's main thread has ended


@contextmanager
def _borrowing_threads() -> Iterator[int]:
    """Torch keeps one thread meanwhile. Calls that overlap all give back what the first found."""
    with _lock:
        threads = _borrowed[0] if _borrowed else torch.get_num_threads()
        _borrowed.append(threads)
        torch.set_num_threads(1)
    try:
        yield threads
    finally:
        with _lock:
            _borrowed.pop()
            torch.set_num_threads(threads)
