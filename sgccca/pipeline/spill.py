"""An external sort: records go to a file in any order, and come back in the order of one key."""

from collections.abc import Iterator
from itertools import pairwise
from typing import IO

import numpy as np


class Spill:
    """Each `append` writes one run that is sorted by `key`; reading merges parts of all runs.

    The file is read explicitly, as pages of a memory map would count towards the process's memory.
    """

    def __init__(self, file: IO[bytes], key: str) -> None:
        self._file, self._key = file, key
        self._dtype = np.dtype([(key, np.int64)])  # until the first records say more
        self._bounds = [0]

    def __len__(self) -> int:
        return self._bounds[-1]

    def append(self, records: np.ndarray) -> None:
        self._dtype = records.dtype
        self._file.seek(len(self) * self._dtype.itemsize)
        self._file.write(records.take(np.argsort(records[self._key], kind="stable")).tobytes())
        self._bounds.append(len(self) + len(records))

    def runs(self) -> Iterator[np.ndarray]:
        """The records of each `append`."""
        return map(self._read, self._bounds, self._bounds[1:])

    def between(self, edges: np.ndarray) -> Iterator[np.ndarray]:
        """For every two neighbouring `edges`, the records with first <= key < second."""
        cuts = np.array([np.searchsorted(run[self._key], edges) for run in self.runs()], np.int64)
        cuts = cuts.reshape(-1, len(edges)).T + np.array(self._bounds[:-1], np.int64)
        for starts, stops in pairwise(cuts):
            parts = map(self._read, starts[starts < stops], stops[starts < stops])
            yield np.concatenate([np.empty(0, self._dtype), *parts], dtype=self._dtype)

    def _read(self, start: int, stop: int) -> np.ndarray:
        self._file.seek(int(start) * self._dtype.itemsize)
        return np.frombuffer(self._file.read(int(stop - start) * self._dtype.itemsize), self._dtype)
