"""Spreads batches over the processor's cores."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

import torch

_MOST_WORKERS = 8  # each holds a batch's working set

Task = TypeVar("Task")
Result = TypeVar("Result")


def in_parallel(
    work: Callable[[Task], Result], tasks: Iterable[Task]
) -> Generator[Result, None, None]:
    """`map`, with torch's threads taking a task each and only a few tasks drawn ahead.

    The methods' operations are too small for torch to split well, and results that come from one
    thread do not depend on how many cores a machine has.
    """
    threads = torch.get_num_threads()
    workers = min(threads, _MOST_WORKERS)
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,))
    torch.set_num_threads(1)
    try:
        for task in tasks:
            pending.append(pool.submit(work, task))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def ahead(results: Iterable[Result]) -> Generator[Result, None, None]:
    """The same results, each made on another thread while the one before is in use."""
    source = iter(results)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(list, islice(source, 1))
        while made := coming.result():
            coming = pool.submit(list, islice(source, 1))
            yield made[0]
