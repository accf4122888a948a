"""Ways to divide named recordings into training, validation and test data."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatch

import numpy as np

from sgccca.core.recording import Recording
from sgccca.errors import InputError, require_between, require_choice, suggest


@dataclass(frozen=True)
class Splits:
    train: list[Recording]
    val: list[Recording]
    test: list[Recording]

    @property
    def validates_on_test(self) -> bool:
        """Whether the test data also select the model and its thresholds."""
        return self.val == self.test

    @property
    def protocol(self) -> str:
        return "paper" if self.validates_on_test else "held_out"

    def frame_counts(self) -> dict[str, int]:
        parts = {"train": self.train, "val": self.val, "test": self.test}
        return {name: sum(len(r.frames) for r in part) for name, part in parts.items()}


def leave_one_out(recordings: Mapping[str, Recording], held_out: str, protocol: str) -> Splits:
    """Test on one environment and train on the others.

    Protocol `held_out` selects the model on the last tenth of each training environment.
    Protocol `paper` selects it on the test environment, as SGC-CCA's Table 3 does.
    """
    require_choice("protocol", protocol, ("held_out", "paper"))
    require_choice("setup.split.held_out", held_out, recordings)
    test = [recordings[held_out]]
    others = [recording for name, recording in recordings.items() if name != held_out]
    if protocol == "paper":
        return Splits(others, test, test)
    train, val = zip(*(_cut(recording, [9, 1]) for recording in others), strict=True)
    return Splits(list(train), list(val), test)


def by_name(recordings: Mapping[str, Recording], train: str, val: str, test: str) -> Splits:
    """Whole recordings, each split given by a name or a pattern such as `train-*`."""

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
    """Three stretches of each recording, whose numbers of frames are in the given proportion."""
    for name, share in (("train", train), ("val", val), ("test", test)):
        require_between(f"setup.split.{name}", share, 1e-9)
    parts = zip(*(_cut(r, [train, val, test]) for r in recordings.values()), strict=True)
    return Splits(*map(list, parts))


def _cut(recording: Recording, shares: list[float]) -> list[Recording]:
    frames = recording.frames
    ends = np.round(np.cumsum(shares) / sum(shares) * len(frames)).astype(int)
    parts = np.split(frames, ends[:-1])
    if not all(map(len, parts)):
        raise InputError(
            f"{len(frames)} frames are too few to split as {':'.join(map(str, shares))}",
            "give more labelled frames",
            recording.name,
        )
    return [recording.at_frames(part) for part in parts]
