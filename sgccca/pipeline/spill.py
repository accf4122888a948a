"""Regroups a table of any length and order by frame, on disk, and then puts it back in order."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np

_WINDOW_BOXES = 50_000


@dataclass(frozen=True, eq=False)
class Window:
    """Consecutive whole frames."""

    frames: np.ndarray
    starts: np.ndarray  # of the runs of records that hold their boxes
    stops: np.ndarray


class Spill:
    """Records with a `frame`, kept as one run per chunk of the table, each sorted by frame.

    Every record has room for an answer. Both are read and written explicitly: pages of a memory
    map would count towards the process's memory.
    """

    def __init__(self, records: "RecordFile", answers: "RecordFile") -> None:
        self._records, self._answers = records, answers
        self._bounds = [0]
        self._census = [(np.arange(0), np.arange(0))]

    def __len__(self) -> int:
        return self._bounds[-1]

    def append(self, records: np.ndarray) -> None:
        self._records.write(len(self), records.take(np.argsort(records["frame"], kind="stable")))
        self._bounds.append(len(self) + len(records))
        self._census.append(np.unique(records["frame"], return_counts=True))
        if sum(len(frames) for frames, _ in self._census) > 3 * len(self._census[0][0]):
            self.census()

    def census(self) -> tuple[np.ndarray, np.ndarray]:
        """The frames in time order, and the boxes in each."""
        frames, counts = map(np.concatenate, zip(*self._census, strict=True))
        frames, index = np.unique(frames, return_inverse=True)
        self._census = [(frames, np.bincount(index, counts, len(frames)).astype(np.int64))]
        return self._census[0]

    def at_frames(self, frames: np.ndarray) -> np.ndarray:
        return np.concatenate([run.compress(np.isin(run["frame"], frames)) for run in self._runs()])

    def windows(self) -> Iterator[Window]:
        """They depend on the frames alone, not on the order of the table."""
        frames, counts = self.census()
        if len(frames) == 0:
            return
        _, first = np.unique((counts.cumsum() - counts) // _WINDOW_BOXES, return_index=True)
        edges = np.append(frames[first], frames[-1] + 1)
        cuts = np.array([np.searchsorted(run["frame"], edges) for run in self._runs()])
        cuts = cuts.T + self._bounds[:-1]  # [windows + 1, runs]
        for own, starts, stops in zip(np.split(frames, first[1:]), cuts, cuts[1:], strict=False):
            yield Window(own, starts[starts < stops], stops[starts < stops])

    def read(self, window: Window) -> np.ndarray:
        return np.concatenate(list(map(self._records.read, window.starts, window.stops)))

    def answer(self, window: Window, answers: np.ndarray) -> None:
        """Store one answer per record that `read` gave."""
        parts = np.split(answers, (window.stops - window.starts).cumsum()[:-1])
        for start, part in zip(window.starts, parts, strict=True):
            self._answers.write(start, part)

    def answered(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each chunk's records and answers, in the order of their `row`."""
        for start, run in zip(self._bounds, self._runs(), strict=False):
            order = np.empty(len(run), dtype=np.int64)
            order[run["row"] - start] = np.arange(len(run))
            yield run.take(order), self._answers.read(start, start + len(run)).take(order)

    def _runs(self) -> Iterator[np.ndarray]:
        return map(self._records.read, self._bounds, self._bounds[1:])


@dataclass(frozen=True)
class RecordFile:
    """An array in a file. What was never written reads as zeros."""

    file: IO[bytes]
    dtype: np.dtype

    def write(self, start: int, records: np.ndarray) -> None:
        self.file.seek(int(start) * self.dtype.itemsize)
        self.file.write(records.tobytes())

    def read(self, start: int, stop: int) -> np.ndarray:
        self.file.seek(int(start) * self.dtype.itemsize)
        size = int(stop - start) * self.dtype.itemsize
        return np.frombuffer(self.file.read(size).ljust(size, b"\0"), self.dtype)
