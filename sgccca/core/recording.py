"""What every reader returns: a rig and the boxes that it saw."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from pandas.api.types import is_numeric_dtype
from torch import Tensor

from sgccca.core.clock import picture_numbers
from sgccca.errors import InputError
from sgccca.geometry.rig import Rig

BOX_COLUMNS = ["x", "y", "w", "h"]
FALSE_DETECTION = -1

# The one list of a detection's fields. Tables, files on disk and batches are all laid out from it.
REQUIRED_FIELDS: dict[str, type] = {
    "frame": np.int64,  # the instant, on the rig's clock
    "camera": np.int64,  # index into the rig
    **dict.fromkeys(BOX_COLUMNS, np.float64),  # top left corner and size, in pixels
}
OPTIONAL_FIELDS: dict[str, type] = {
    "time": np.float64,  # when the picture was taken, in seconds
    "score": np.float32,  # the detector's; NaN if unknown
    "local_id": np.int64,  # the number from that camera's own tracker; negative if it gave none
}


# A video, a folder of images, a recorder's consecutive videos, or each picture's file.
Source = Path | str | tuple[Path, ...] | Mapping[int, Path]


def only_labelled(identity: Tensor, labelled: Tensor) -> Tensor:
    """[N] the identities, with a number of its own below -1 for each box that is not `labelled`."""
    return identity.where(labelled, FALSE_DETECTION - (~labelled).cumsum(0))


@dataclass(frozen=True)
class Footage:
    """Where one camera's pictures are. The recording's frame n is picture `first + rate × n`."""

    source: Source
    first: int = 0
    rate: float = 1.0  # below 1 for a camera that is slower than the rig
    # [2, K] rising frames and their pictures, where time stamps and no steady rate relate the two
    known: np.ndarray | None = field(default=None, compare=False, repr=False)

    def numbers(self, frames: ArrayLike) -> np.ndarray:
        """The picture that is nearest in time to each frame."""
        return picture_numbers(frames, self.first, self.rate, self.known)


@dataclass(frozen=True, eq=False)
class Recording:
    """Boxes over time. Rows may come in any order; all per-box tensors follow that order.

    Args:
        rig: The cameras.
        table: One row per box: `frame`, `camera` (an index into the rig) and `x`, `y`, `w`, `h` in
            pixels; optionally `time` in seconds, the detector's `score`, and `local_id`, the
            number that the camera's own tracker gave.
        identity: [rows] who each box shows; -1 for a false detection. Numbers below -1, a
            different one for each box, mark boxes where nobody was labelled: methods see them, and
            a run leaves them out of loss and score.
        embedding: [rows, D] appearance features.
        name: What results and messages call the recording.
        encoder: What made `embedding`, as results name it.
        footage: The pictures, by camera name.
        fps: Frames a second. It gives the times if the table has none.
    """

    rig: Rig
    table: pd.DataFrame
    identity: Tensor | None = None
    embedding: Tensor | None = None
    name: str = "recording"
    encoder: str = "appearance"
    footage: Mapping[str, Footage] = field(default_factory=dict)
    fps: float | None = None

    def __post_init__(self) -> None:
        columns = list(REQUIRED_FIELDS)
        if missing := [name for name in columns if name not in self.table]:
            raise InputError(f"the table has no {missing[0]}", f"give {columns}", self.name)
        box = self.table[BOX_COLUMNS].to_numpy(float)
        self._require(np.isfinite(box).all(1) & (box[:, 2:] >= 0).all(1), "an impossible box")
        self._require(self.table["camera"].isin(range(len(self.rig))), "a camera not in the rig")
        for kind, values in (("identities", self.identity), ("features", self.embedding)):
            if values is not None and len(values) != len(self):
                raise InputError(
                    f"there are {len(values):,} {kind} for {len(self):,} boxes",
                    "give one per box, in the table's order",
                    self.name,
                )
        if self.embedding is not None:
            self._require(self.embedding.isfinite().all(1).cpu(), "a feature that is not finite")

    def _require(self, good: ArrayLike, fault: str) -> None:
        if len(bad := np.flatnonzero(~np.asarray(good))):
            raise InputError(f"row {bad[0]} (from 0) has {fault}", "correct the row", self.name)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def frames(self) -> np.ndarray:
        """The frames that have a box, in time order."""
        return np.unique(self.table["frame"].to_numpy(np.int64))

    @property
    def labelled_frames(self) -> np.ndarray:
        """The frames that have a labelled box, in time order."""
        if self.identity is None:
            return np.empty(0, np.int64)
        labelled = (self.identity >= FALSE_DETECTION).numpy()
        return np.unique(self.table["frame"].to_numpy(np.int64)[labelled])

    def fields(self) -> dict[str, np.ndarray]:
        """[rows] each known field of the detections. A column that holds no numbers is left out."""
        table = self.table
        known = {
            name: table[name].to_numpy(kind)
            for name, kind in (REQUIRED_FIELDS | OPTIONAL_FIELDS).items()
            if name in REQUIRED_FIELDS or (name in table and is_numeric_dtype(table[name]))
        }
        return ({"time": known["frame"] / self.fps} if self.fps else {}) | known

    @property
    def camera(self) -> Tensor:
        """[rows] index into the rig."""
        return torch.tensor(self.table["camera"].to_numpy(np.int64))

    @property
    def box(self) -> Tensor:
        """[rows, 4] float64 xyxy pixels."""
        xywh = torch.tensor(self.table[BOX_COLUMNS].to_numpy(float))
        return torch.cat([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]], 1)

    @property
    def embedding_size(self) -> int | None:
        return None if self.embedding is None else self.embedding.shape[1]

    def take(self, rows: ArrayLike) -> Self:
        """The given rows, by position or by mask."""
        index = np.arange(len(self))[np.asarray(rows)]
        return replace(
            self,
            table=self.table.iloc[index].reset_index(drop=True),
            identity=None if self.identity is None else self.identity[index],
            embedding=None if self.embedding is None else self.embedding[index],
        )

    def at_frames(self, frames: ArrayLike) -> Self:
        """Only the rows of the given frames, in their present order."""
        return self.take(np.isin(self.table["frame"].to_numpy(), frames))

    def with_shared_people(self) -> Self:
        """Only the frames in which some identity is seen by two cameras."""
        assert self.identity is not None
        seen = self.table[["frame", "camera"]].assign(identity=self.identity.numpy())
        seen = seen[seen["identity"] != FALSE_DETECTION].drop_duplicates()
        return self.at_frames(seen.loc[seen.duplicated(["frame", "identity"]), "frame"].unique())
