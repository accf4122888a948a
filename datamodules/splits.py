"""Named recordings, and ways to divide them into training, validation and test data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from itertools import count
from typing import Any

import numpy as np

from sgccca.core.recording import Recording
from sgccca.core.scenes import warn_above_horizon
from sgccca.errors import InputError, require_between, require_choice, suggest
from sgccca.geometry.rig import Rig
from sgccca.simulate import simulate

_SEEDS_PER_SET = 10_000
# The shares of a recording's stretches, and which is for training (0), validation (1) or neither.
_VALIDATIONS: dict[str, tuple[list[float], list[int]]] = {
    "spread": ([41, 4, 10, 4, 41] * 4, [0, -1, 1, -1, 0] * 4),
    "last_tenth": ([9, 1], [0, 1]),
}


@dataclass(frozen=True)
class Splits:
    """What a function under `setup.split` returns: the recordings of each split."""

    train: list[Recording]
    val: list[Recording]
    test: list[Recording]  # empty if the data have no labels

    @property
    def validates_on_test(self) -> bool:
        """Whether the test data also select the model and its thresholds."""
        return bool(self.test) and self.val == self.test

    @property
    def protocol(self) -> str:
        return "paper" if self.validates_on_test else "held_out"

    def frame_counts(self) -> dict[str, int]:
        return {name: sum(len(r.frames) for r in part) for name, part in vars(self).items()}


def simulated_rigs(
    rigs: Mapping[str, int], frames: int, seed: int = 0, **conditions: Any
) -> dict[str, Recording]:
    """The recordings of `setup=sim`, each of `frames` frames and of a rig of its own.

    `seed` decides all of them, and `conditions` are those of `sgccca.simulate.simulate`.

    >>> list(simulated_rigs({"train": 2, "test": 1}, frames=3))
    ['train-0', 'train-1', 'test-0']
    """
    seeds = count(seed * _SEEDS_PER_SET)
    return {
        f"{split}-{index}": simulate(next(seeds), frames, **conditions)
        for split, number in rigs.items()
        for index in range(number)
    }


def leave_one_out(
    recordings: Mapping[str, Recording],
    held_out: str,
    protocol: str,
    validation: str = "last_tenth",
) -> Splits:
    """Test on the recording named `held_out`, and train on the others.

    `protocol="paper"` selects the model on the test recording, as SGC-CCA's Table 3 does, and
    `protocol="held_out"` on a tenth of each training recording. `validation` says which:
    `last_tenth`, or `spread`, which is the middle of each quarter. A hundredth of the recording on
    either side of those stretches is left out, since neighbouring frames are nearly the same.

    A run that resumes, or that is given a checkpoint of the same setup, keeps the frames that those
    weights were validated on, unless `setup.split.validation` is typed.
    """
    require_choice("protocol", protocol, ("held_out", "paper"))
    require_choice("setup.split.held_out", held_out, recordings)
    require_choice("setup.split.validation", validation, _VALIDATIONS)
    test = [recordings[held_out]]
    others = [recording for name, recording in recordings.items() if name != held_out]
    if protocol == "paper":
        return Splits(others, test, test)
    shares, part = _VALIDATIONS[validation]
    parts = [np.take(part, _stretches(recording, shares)) for recording in others]
    train, val = ([r.take(p == k) for r, p in zip(others, parts, strict=True)] for k in (0, 1))
    return Splits(train, val, test)


def by_name(recordings: Mapping[str, Recording], train: str, val: str, test: str) -> Splits:
    """Whole recordings. `train`, `val` and `test` are each a name, or a pattern like `train-*`."""

    def matching(pattern: str) -> list[Recording]:
        pattern = str(pattern)  # Hydra reads a name such as 2024 as a number
        found = [recording for name, recording in recordings.items() if fnmatch(name, pattern)]
        if not found:
            raise InputError(f'no recording is called "{pattern}"', suggest(pattern, recordings))
        return found

    splits = Splits(matching(train), matching(val), matching(test))
    seen = splits.train + ([] if splits.validates_on_test else splits.val)
    for name, recording in recordings.items():
        if recording in splits.test and recording in seen:
            fix = "give setup.split.test recordings of its own"
            raise InputError(f'recording "{name}" is in the test split and in another', fix)
    return splits


def in_time_order(
    recordings: Mapping[str, Recording], train: float, val: float, test: float
) -> Splits:
    """Three stretches of each recording, with frames in the ratio `train` : `val` : `test`."""
    for name, share in (("train", train), ("val", val), ("test", test)):
        require_between(f"setup.split.{name}", share, 1e-9)
    parts = zip(*(_cut(r, [train, val, test]) for r in recordings.values()), strict=True)
    return Splits(*map(list, parts))


def _cut(recording: Recording, shares: list[float]) -> list[Recording]:
    stretch = _stretches(recording, shares)
    return [recording.take(stretch == index) for index in range(len(shares))]


def _stretches(recording: Recording, shares: list[float]) -> np.ndarray:
    """[rows] which stretch each is in. The shares are of the labelled frames, if any."""
    frames = recording.frames if recording.identity is None else recording.labelled_frames
    ends = np.round(np.cumsum(shares) / sum(shares) * len(frames)).astype(int)
    parts = np.split(frames, ends[:-1])
    if not all(map(len, parts)):
        raise InputError(
            f"{len(frames)} frames are too few to split as {':'.join(map(str, shares))}",
            "give more labelled frames",
            recording.name,
        )
    return np.searchsorted(frames[ends[:-1]], recording.table["frame"], side="right")


def with_recovered_rigs(splits: Splits, seed: int) -> Splits:
    """For `data.calibration=self`: each rig is calibrated from the first split that it is in."""
    from sgccca.calibrate import self_calibrated

    recovered: dict[Rig, Rig] = {}

    def recalibrated(recording: Recording) -> Recording:
        if recording.rig not in recovered:
            recovered[recording.rig] = self_calibrated(replace(recording, identity=None), seed)
        recording = replace(recording, rig=recovered[recording.rig])
        warn_above_horizon(recording)
        return recording

    train, val = (list(map(recalibrated, part)) for part in (splits.train, splits.val))
    test = val if splits.validates_on_test else list(map(recalibrated, splits.test))
    return Splits(train, val, test)
