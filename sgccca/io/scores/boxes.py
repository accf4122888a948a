"""The labelled boxes that a table names, checked and put in order."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from sgccca.core.recording import BOX_COLUMNS
from sgccca.errors import InputError, note, warn
from sgccca.io.box_files import is_person
from sgccca.io.own_rig import identities
from sgccca.io.own_rig.boxes import number_identities, read_identities, refuse_crowds
from sgccca.io.own_rig.config import MOST_CAMERAS
from sgccca.io.own_rig.labels import LABELLED, labelled_rows, stated_labels
from sgccca.io.tables import Table, read_table
from sgccca.metrics.truth import Truth


@dataclass(frozen=True, eq=False)
class LabelledBoxes:
    """One box for each row of `table`, which gives an error its line."""

    table: Table
    frame: np.ndarray
    camera: np.ndarray  # names
    identity: np.ndarray  # names; empty for a false detection
    labelled: np.ndarray  # false for a box that counts in no score

    @classmethod
    def read(cls, path: Path) -> Self:
        optional = ["frame", "instant", "time", "cluster", "track", LABELLED, *BOX_COLUMNS]
        table = read_table(path, ["camera", "id"], optional)
        require_rows(table)
        frame, identity = frames_in(table), read_identities(table)
        labelled = labelled_rows(frame, identity != "", stated_labels(table))
        require_labels(table.path, labelled)
        return cls(table, frame, camera_names(table, "camera"), identity, labelled)

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, rows: np.ndarray) -> Self:
        columns = self.frame[rows], self.camera[rows], self.identity[rows], self.labelled[rows]
        return type(self)(self.table.take(rows), *columns)

    def people(self) -> Self:
        """Without the rows that the table marks as no person."""
        kept = self if (person := is_person(self.table)).all() else self.take(person)
        require_rows(kept.table)
        return kept

    def coordinates(self) -> list[np.ndarray]:
        """x, y, w and h, if the table has them. Ties are settled in this order, as in a run."""
        known = all(name in self.table for name in BOX_COLUMNS)
        return [self.table.numbers(name, empty=0) for name in BOX_COLUMNS] if known else []

    def truth(
        self, cameras: Sequence[str], keys: Sequence[np.ndarray] = ()
    ) -> tuple[Truth, Tensor]:
        """The boxes sorted by frame, camera and `keys`, and the index [rows] that each gets."""
        if len(cameras) > MOST_CAMERAS:
            cause = f"names {len(cameras):,} cameras, and the limit is {MOST_CAMERAS}"
            raise InputError(cause, "check that the columns are headed rightly", self.table.path)
        spelling: dict[str, str] = {}
        for name in cameras:
            if (first := spelling.setdefault(normalised_name(name), name)) != name:
                warn(f'{self.table.path}: "{first}" and "{name}" are counted as two cameras')
        frames, scene, sizes = np.unique(self.frame, return_inverse=True, return_counts=True)
        refuse_crowds(frames, sizes, self.table.path)
        camera = pd.Index(cameras).get_indexer(pd.Index(self.camera))
        identity = number_identities(self.identity)
        twice = pd.MultiIndex.from_arrays([scene, camera, identity]).duplicated()
        if (twice := twice & (self.identity != "")).any():
            row = int(twice.argmax())
            raise self.table.error(
                row,
                f'identity "{self.identity[row]}" is twice in one view: camera '
                f'"{self.camera[row]}" in frame {self.frame[row]}',
                "give each person one box per camera, and leave the id of the others empty",
            )
        order = np.lexsort([*keys[::-1], camera, scene])
        columns = frames, np.full(len(frames), len(cameras)), scene[order], camera[order]
        truth = Truth(*map(torch.tensor, (*columns, identity[order])))
        return truth, torch.from_numpy(order.argsort())

    def clusters(self) -> tuple[Truth, Tensor]:
        """The labelled boxes with their `cluster`, or else `track`. Empty or -1 means alone."""
        known = self if self.labelled.all() else self.take(self.labelled)
        truth, index = known.truth(sorted(set(self.camera)))
        return truth, torch.tensor(known._groups())[index.argsort()]

    def require_shared_ids(self) -> None:
        """Stop if the ids are each camera's own numbers, against which right groups score as wrong.

        Groups that are wrong in the same way all the time look alike. So only a table with
        positions, whose groups come from geometry, is refused; any other gets a warning.
        """
        camera, identity = pd.factorize(self.camera)[0], number_identities(self.identity)
        if not identities.by_cluster(self.frame, camera, identity, self._groups()):
            return
        error = InputError(
            "its ids are each camera's own, as a tracker gives them, and no true identities: the "
            "same boxes stay grouped over time, under different ids in different cameras",
            "give a person one id in every camera; or, if they have one, add --ids shared",
            self.table.path,
        )
        if "ground_x" in self.table:
            raise error
        warn(f"{error}. If the ids are not shared, the figures mean nothing")

    def _groups(self) -> np.ndarray:
        label = identities_in(self.table, "cluster" if "cluster" in self.table else "track")
        return np.where(label == "", -1 - np.arange(len(self)), pd.factorize(label)[0])


def frames_in(table: Table) -> np.ndarray:
    """[rows] the rig's frames. Where `sgccca associate` added an `instant`, that is the frame."""
    return table.integers("instant" if "instant" in table else "frame")


def identities_in(table: Table, column: str) -> np.ndarray:
    """Any column, read as the `id` of a rig's detections is."""
    renamed = table.cells.select([]).append_column("id", table.column(column))
    return read_identities(replace(table, cells=renamed))


def camera_names(table: Table, column: str) -> np.ndarray:
    names = table.text(column)
    table.refuse(names == "", f"{column} is empty", "name the camera, or remove the row")
    return names


def normalised_name(camera: str) -> str:
    """What is left of a name without case, punctuation at its ends, and padding zeros."""
    name = unicodedata.normalize("NFKC", camera).casefold()
    return re.sub(r"^\W*0*(?=.)|\W+$", "", name)


def spelt_as(written: Sequence[str], known: Collection[str]) -> list[str]:
    """Each camera as it is `known`, such as "1" for "01" after a spreadsheet, if that is clear."""
    unused = set(known).difference(written)
    spare = {normalised_name(name): name for name in unused}
    if len(spare) < len(unused):
        return list(written)
    return [name if name in known else spare.pop(normalised_name(name), name) for name in written]


def require_labels(path: Path | str, labelled: np.ndarray) -> None:
    """Stop if no row is labelled, and say how many are not."""
    if not labelled.any():
        fix = "fill in the ids; sgccca label copies them from a truth"
        raise InputError("gives no identities to score against", fix, path)
    if left := int((~labelled).sum()):
        note(f"{path}: {left:,} of its {len(labelled):,} rows are not labelled, and do not count")


def require_rows(table: Table) -> None:
    if len(table) == 0:
        raise InputError("has no rows", "give at least one frame", table.path)
