"""Answers that were given earlier, in time order and in bounded memory, for pages and videos."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product
from string import ascii_lowercase

import numpy as np
import pandas as pd
import torch

from sgccca.core.batch import Association, Batch
from sgccca.core.clock import WallClock
from sgccca.core.pace import rate_of_motion
from sgccca.core.recording import FALSE_DETECTION, Recording
from sgccca.core.scenes import split_batch, to_batch
from sgccca.core.timeline import USUAL_RATE, Timeline
from sgccca.errors import InputError
from sgccca.metrics.box_errors import paired
from sgccca.tracking.building import chosen_tracker
from sgccca.tracking.run import Tracking

GROUND_COLUMNS = ["ground_x", "ground_y"]
UNLABELLED = FALSE_DETECTION - 1

Stretch = tuple[float, float]  # the first frame, and the one after the last
WHOLE: Stretch = -np.inf, np.inf


class Replay:
    """A recording with its answers. Beside the boxes, the tables of its `windows` have:

        group                equal for the boxes of one person in one frame; -1 if left out
        person               that person over all frames, as an index into `names`; -1 if left out
        cluster, label       indices too; -1 for none and a false box, and `UNLABELLED`
        confidence           from 0 to 1, or NaN
        ground_x, ground_y   metres in the user's ground frame, or NaN

    Groups that are no tracks stay as they are, and take the number of the label or the track that
    most of their boxes have. A group that gets none has a letter, which holds for its frame alone.

    Attributes:
        sample: Some of its frames, with its rig, name and footage.
        frames: Those with a box.
        timed: Whether `seconds` are known, and no guess.
        letters: The indices of the names that are letters.
    """

    frames: np.ndarray
    boxes: int

    def __init__(self, sample: Recording) -> None:
        self.sample, self.rig = sample, sample.rig
        self.wall: WallClock | None = None
        self.tracked = self.labelled = self.timed = False
        self.names: dict[str, int] = {}
        self.letters: list[int] = []
        self._track: np.ndarray | None = None  # [rows] if a tracker numbers the groups

    def windows(self, stretch: Stretch = WHOLE) -> Iterator[Recording]:
        """Runs of whole frames."""
        for table in self._tables(*stretch):
            table = table.assign(person=table["group"] if self.tracked else self._people(table))
            yield replace(self.sample, table=table, identity=None, embedding=None)

    def frames_in(self, stretch: Stretch) -> np.ndarray:
        """Refuses a stretch without any."""
        if not len(frames := self.frames[slice(*self.frames.searchsorted(stretch))]):
            fix = f"the boxes lie in frames {self.frames[0]}:{self.frames[-1] + 1}"
            raise InputError("there are no boxes in the frames asked for", fix)
        return frames

    def seconds(self, frames: np.ndarray) -> np.ndarray:
        """On the rig's clock, for any frames."""
        known, seconds = self._clock
        return (
            np.interp(frames, known, seconds) + (frames - frames.clip(*known[[0, -1]])) / self.rate
        )

    def paths(self) -> pd.DataFrame:
        """Each person's place at each instant, by `track` (an index into `names`) and `time`."""
        places = (
            window.table.query("person >= 0").groupby(["person", "frame"])[GROUND_COLUMNS].mean()
            for window in self.windows()
        )
        paths = pd.concat(places).sort_index().reset_index(names=["track", "frame"])
        paths = paths[~paths["track"].isin(self.letters)]
        return paths.assign(time=self.seconds(paths["frame"].to_numpy()))

    def numbers(self, names: Iterable[object]) -> np.ndarray:
        """The indices of these names, which become known if they were not; -1 for an empty one."""
        member, distinct = pd.factorize(np.asarray(names))
        known = [self.names.setdefault(n, len(self.names)) if n else -1 for n in map(str, distinct)]
        return np.array(known, np.int64)[member]

    def time_by(self, windows: Iterable[Recording]) -> None:
        """Take the clock of these boxes; without any, the rate at which people seem to move."""
        clock = pd.Series(dtype=float)
        if "time" in self.sample.fields():
            stamps = (pd.DataFrame(w.fields()).groupby("frame")["time"].min() for w in windows)
            clock = pd.concat([clock, *stamps]).dropna().cummax()
        frames, seconds = clock.index.to_numpy(np.int64), clock.to_numpy()
        stamped = np.ptp(frames) / span if len(clock) and (span := np.ptp(seconds)) else None
        rate = self.sample.fps or stamped
        self.timed = bool(rate)
        if not rate:
            rate = rate_of_motion(to_batch(replace(self.sample, table=next(self._tables()))))
        self.rate = float(rate or USUAL_RATE)  # frames a second
        self._clock = (frames, seconds) if self.timed and len(clock) else np.zeros((2, 1))

    def number_by_tracker(self) -> None:
        tracker = chosen_tracker("default" if self.rig.has_homography.all() else "kalman")
        tracking, label = Tracking(tracker, Timeline(self.rate)), np.full(self.boxes, -1, np.int32)
        for batch, boxes in tracking.follow(self._as_answers()):
            label[batch.row.numpy()] = boxes["label"]
        track = tracking.person(label)
        self._track = np.where(track > 0, self.numbers(track), -1)

    def _tables(self, first: float = -np.inf, stop: float = np.inf) -> Iterator[pd.DataFrame]:
        """Those of `windows` without `person`. Their `row` counts through all boxes."""
        raise NotImplementedError

    def _as_answers(self) -> Iterator[tuple[Batch, Association]]:
        no_pairs = torch.empty(2, 0, dtype=torch.long), torch.empty(0)
        for table in self._tables():
            if len(table := table[table["group"] >= 0]):
                table = table.assign(time=self.seconds(table["frame"].to_numpy()))
                rows = torch.tensor(table["row"].to_numpy())
                groups = torch.tensor(table.groupby(["frame", "group"]).ngroup().to_numpy())
                for batch in split_batch(to_batch(Recording(self.rig, table))):
                    cluster = groups[batch.row].unique(return_inverse=True)[1]
                    yield replace(batch, row=rows[batch.row]), Association(*no_pairs, cluster)

    def _people(self, table: pd.DataFrame) -> np.ndarray:
        known = table["label"] if self._track is None else self._track[table["row"]]
        rows = table[["frame", "group"]].assign(label=known).query("group >= 0")
        groups = rows[["frame", "group"]].drop_duplicates().sort_values(["frame", "group"])
        groups = groups.merge(paired(rows.query("label >= 0")), "left")
        turn = groups[groups["label"].isna()].groupby("frame").cumcount()
        groups.loc[turn.index, "label"] = self._letters(turn.to_numpy())
        return (
            table[["frame", "group"]].merge(groups, "left")["label"].fillna(-1).to_numpy(np.int64)
        )

    def _letters(self, turn: np.ndarray) -> np.ndarray:
        words = ("".join(w) for size in range(1, 5) for w in product(ascii_lowercase, repeat=size))
        while len(self.letters) <= turn.max(initial=-1):
            self.letters += [*self.numbers([next(w for w in words if w not in self.names)])]
        return np.array(self.letters, np.int64)[turn]


class LabelledAnswers(Replay):
    """A method's groups, numbered by their labels. The table has `id` and the method's answers."""

    def __init__(self, recording: Recording) -> None:
        super().__init__(recording)
        table, self.labelled = recording.table, True
        self.frames, self.boxes = recording.frames, len(recording)
        label = np.where(table["id"] < 0, FALSE_DETECTION, self.numbers(table["id"]))
        cluster = self.numbers(table["cluster"])
        self._table = table.assign(group=table["cluster"], cluster=cluster, label=label)
        self.time_by([recording])

    def _tables(self, first: float = -np.inf, stop: float = np.inf) -> Iterator[pd.DataFrame]:
        yield self._table[self._table["frame"].between(first, stop, "left")].reset_index(drop=True)
