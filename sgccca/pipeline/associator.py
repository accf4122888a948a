"""The Python entry point for a user's own cameras."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from sgccca.check import LiveCheck, require_sound
from sgccca.core.floor import floor_in_doubt
from sgccca.errors import InputError
from sgccca.geometry.rig import Camera, Rig
from sgccca.io.own_rig import RigConfig, read_rig, read_rig_config, to_recording
from sgccca.io.own_rig.config import MOST_CAMERAS
from sgccca.methods import Method
from sgccca.pipeline.answers import ANSWER, answers, for_rows, with_columns
from sgccca.pipeline.detector_outputs import PersonClasses
from sgccca.pipeline.driver import run
from sgccca.pipeline.instant import Instant
from sgccca.pipeline.runner import Runner
from sgccca.pipeline.sources import table_source

Classes = Iterable[str | int] | str | int | None


@dataclass(frozen=True, eq=False)
class Matches:
    """One camera's answers, in the order of its boxes. NaN stands for unknown."""

    cluster: np.ndarray  # [boxes] equal within an instant = the same person; -1 for no person
    confidence: np.ndarray  # [boxes] probability that the box's group is exactly right
    ground: np.ndarray  # [boxes, 2] metres, in the calibration's ground frame
    track: np.ndarray | None = None  # [boxes] from a `Tracker`: the person, from 1; -1 for none


class Associator:
    """Says which boxes of a rig show the same person, for a table or for one instant.

    Args:
        rig: A rig's folder, or its cameras.
        method: A method or its name. It is RayLink unless this or `checkpoint` is given.
        checkpoint: A `best.ckpt` that `sgccca train` wrote.
        units_per_metre: Of the calibration's ground frame. It overrides `rig.yaml`.
        classes: The names or numbers of those that count as people. It overrides `rig.yaml`.
        device: Where the method runs.
        compiled: Lets `instant` run RayLink through Numba, which is compiled once.

    Two cameras face each other, 10 m apart, and one person stands halfway between them:

    >>> north = [[800, 640, 0, 3200], [0, 360, -800, 3400], [0, 1, 0, 5]]
    >>> south = [[-800, -640, 0, 3200], [0, -360, -800, 3400], [0, -1, 0, 5]]
    >>> size = 1280, 720
    >>> rig = [Camera("a", size, projection=north), Camera("b", size, projection=south)]
    >>> associator = Associator(rig, units_per_metre=1, compiled=False)
    >>> found = associator.instant({"a": [[600, 408, 680, 680]], "b": [[600, 408, 680, 680]]})
    >>> found["a"].cluster.tolist(), found["b"].cluster.tolist()
    ([0], [0])
    """

    def __init__(
        self,
        rig: Path | str | Sequence[Camera],
        method: str | Method | None = None,
        *,
        checkpoint: Path | str | None = None,
        units_per_metre: float | None = None,
        classes: Classes = None,
        device: torch.device | str = "cpu",
        compiled: bool = True,
    ) -> None:
        self._config = rig_config(rig, units_per_metre, classes)
        self._people = PersonClasses(self._config.classes)
        self._cameras = tuple(camera.name for camera in self._config.cameras)
        self._runner = Runner(method, checkpoint, device, compiled)
        self._runner.require_calibration(self._config)
        self._live: LiveCheck | None = None

    def associate(self, table: pd.DataFrame, embeddings: Any = None) -> pd.DataFrame:
        """A copy of the table with `cluster`, `confidence`, `ground_x` and `ground_y`.

        The table has the columns of `detections.csv`; `embeddings` is [rows, values].
        """
        source = table_source(self._config, table, embeddings)
        _, ((_, added),) = run(source, self._runner, BytesIO())
        return with_columns(table, added)

    def instant(
        self,
        boxes: Mapping[str, Any],
        embeddings: Mapping[str, Any] | None = None,
        *,
        scores: Mapping[str, Any] | None = None,
    ) -> dict[str, Matches]:
        """Each camera's matches. Earlier instants serve only to check the rig and find its floor.

        A camera's boxes are rows of x1, y1, x2, y2, and perhaps a score and a class, in an array
        or a tensor; or `supervision.Detections`; or Ultralytics' `Results` or `Boxes`. A camera
        that saw nobody may be left out. `embeddings` [boxes, values] and the detector's `scores`
        [boxes] are listed by camera too.
        """
        if self._live is None:
            self._live = self._watch(*self._live_rig())
        instant = Instant(self._cameras, self._people, boxes, embeddings, scores)
        batch = instant.batch(self._live.see(instant.fields), self._runner.method.reads_ground)
        found = np.empty(0, ANSWER)
        if len(batch):
            self._runner.require_features(batch.rig, batch.embedding)
            found = answers(batch, self._runner.infer_instant(batch))
        return by_camera(instant, found)

    def warm_up(self, instants: Sequence[Mapping[str, Any]]) -> None:
        """Find the floor and the ground's unit for `instant`, from a sample of boxes."""
        given = [Instant(self._cameras, self._people, boxes) for boxes in [*instants] or [{}]]
        tables = [pd.DataFrame(one.fields).assign(frame=frame) for frame, one in enumerate(given)]
        recording = to_recording(self._config, pd.concat(tables, ignore_index=True))
        if not any(instant.batch(recording.rig).located.any() for instant in given):
            raise InputError("the warm-up has no box on the ground", "give instants with people")
        require_sound(recording, ignore=True, harmless=self._runner.harmless())
        self._live = self._watch(recording.rig, settled=True)

    def _watch(self, rig: Rig, settled: bool) -> LiveCheck:
        unit, ignore = self._config.units_per_metre, self._runner.harmless()
        return LiveCheck(rig, unit, ignore=ignore, settled=settled)

    def _live_rig(self) -> tuple[Rig, bool]:
        """The rig for the first instant, and whether boxes have shown its floor already."""
        config = self._config
        rig = Rig.from_cameras(config.cameras, config.units_per_metre or 1.0)
        if not (rig.has_homography | rig.has_projection).any():
            return rig, True
        files = filter(None, [config.table, *config.box_files.values()])
        needed = not config.units_per_metre or floor_in_doubt(rig)
        if (
            needed
            and any(map(Path.exists, files))
            and len(own := read_rig(config, embeddings=False))
        ):
            return own.rig, True
        if not config.units_per_metre:
            raise InputError(
                "the unit of the ground is unknown, and one instant is too little to estimate it",
                "give units_per_metre, or call warm_up with some instants first",
            )
        # Any origin near the cameras keeps float32 precise.
        near = rig.to_ground(rig.size * torch.tensor([0.5, 1.0]), torch.arange(len(rig)))
        return rig.reframed(centre=near.nanmedian(0).values.nan_to_num()), False


def by_camera(instant: Instant, found: np.ndarray, tracks: bool = False) -> dict[str, Matches]:
    """An instant's `ANSWER` records, in the order in which its boxes were given."""
    if not instant.is_person.all():
        found = found.copy()
        found["row"] = np.flatnonzero(instant.is_person)[found["row"]]
    found = for_rows(found, 0, len(instant.is_person))
    columns = [found["cluster"].astype(np.int64), found["confidence"].copy()]
    columns.append(np.column_stack([found["ground_x"], found["ground_y"]]))
    if tracks:
        columns.append(found["track"].astype(np.int64))
    return {name: Matches(*(c[own] for c in columns)) for name, own in instant.rows.items()}


def rig_config(
    rig: Path | str | Sequence[Camera], units_per_metre: float | None, classes: Classes = None
) -> RigConfig:
    """What a caller has said of a rig: its folder or its cameras, and perhaps their unit."""
    if isinstance(rig, Path | str):
        config = read_rig_config(rig)
    elif 0 < len({camera.name for camera in rig}) == len(rig) <= MOST_CAMERAS:
        config = RigConfig(Path("cameras"), tuple(rig))
    else:
        cause = f"the rig does not have 1 to {MOST_CAMERAS} cameras of different names"
        raise InputError(cause, "list each camera once")
    if units_per_metre is not None and not 0 < units_per_metre < np.inf:
        raise InputError(f"units_per_metre is {units_per_metre}", "give a positive number")
    if classes is not None:
        listed = (
            classes if isinstance(classes, Iterable) and not isinstance(classes, str) else [classes]
        )
        config = replace(config, classes=tuple(map(str, listed)))
    return replace(config, units_per_metre=units_per_metre or config.units_per_metre)
