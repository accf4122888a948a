"""The loop from Python: `Associator` and `Tracker`, for a table or for one instant at a time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from sgccca.core.floor import floor_in_doubt
from sgccca.core.scenes import to_batch
from sgccca.errors import InputError, require_between, require_choice, warn
from sgccca.geometry.rig import Camera
from sgccca.io.own_rig import RigConfig, read_rig, read_rig_config, to_recording
from sgccca.io.own_rig.config import MOST_CAMERAS
from sgccca.io.own_rig.footage import read_stamps
from sgccca.methods import Method
from sgccca.pipeline.answers import for_rows, with_columns
from sgccca.pipeline.detector_outputs import PersonClasses
from sgccca.pipeline.instant import CameraBoxes
from sgccca.pipeline.loop import Loop
from sgccca.pipeline.runner import Runner
from sgccca.pipeline.sinks import AnswerTable
from sgccca.pipeline.sources import table_source
from sgccca.tracking.base import TrackingMethod
from sgccca.tracking.building import chosen_tracker

Classes = Iterable[str | int] | str | int | None

_RATES = 1e-3, 1e4  # frames a second


@dataclass(frozen=True, eq=False)
class Matches:
    """One camera's answers, in the order of its boxes. NaN stands for unknown."""

    cluster: np.ndarray  # [boxes] equal within an instant = the same person; -1 for no person
    confidence: np.ndarray  # [boxes] probability that the box's group is exactly right
    ground: np.ndarray  # [boxes, 2] metres, in the calibration's ground frame
    track: np.ndarray | None = None  # [boxes] from a `Tracker`: the person, from 1; -1 for none


class _Driver:
    """A live loop, and a new one for each table."""

    def __init__(
        self,
        config: RigConfig,
        runner: Runner,
        tracker: TrackingMethod | None,
        ignore_faults: bool,
    ) -> None:
        self._config, self._runner, self._tracker = config, runner, tracker
        self._ignore_faults, self._people = ignore_faults, PersonClasses(config.classes)
        self._cameras = tuple(camera.name for camera in config.cameras)

    def _start(self, config: RigConfig) -> None:
        self._live, self._frame = self._loop(config), 0

    def _loop(self, config: RigConfig) -> Loop:
        tracker = None if self._tracker is None else chosen_tracker(self._tracker)
        return Loop(config, self._runner, tracker, self._ignore_faults)

    def _table(self, table: pd.DataFrame, embeddings: Any, online: bool = False) -> pd.DataFrame:
        source = table_source(self._config, table, embeddings)
        loop, answered = self._loop(source.detections.config), AnswerTable(source, BytesIO())
        loop.run(source, [answered], online)
        ((_, added),) = answered.chunks(person=loop.tracking.person if loop.tracking else None)
        return with_columns(table, added)

    def _step(
        self, given: CameraBoxes, time: float | None = None, examined: np.ndarray | None = None
    ) -> dict[str, Matches]:
        answers = self._live.step(given.instant(self._frame, time, examined))
        self._frame += 1
        found = for_rows(answers.rows, 0, len(given.is_person))
        columns = [found["cluster"].astype(np.int64), found["confidence"].copy()]
        columns.append(np.column_stack([found["ground_x"], found["ground_y"]]))
        if self._live.tracking:
            columns.append(found["track"].astype(np.int64))
        return {name: Matches(*(c[own] for c in columns)) for name, own in given.rows.items()}


class Associator(_Driver):
    """Says which boxes of a rig show the same person, for a table or for one instant.

    Args:
        rig: A rig's folder, or its cameras.
        method: A method, which is copied, or its name. It is RayLink unless this or `checkpoint`
            is given.
        checkpoint: A `best.ckpt` that `sgccca train` wrote.
        units_per_metre: Of the calibration's ground frame. It overrides `rig.yaml`.
        classes: The names or numbers of those that count as people. It overrides `rig.yaml`.
        device: Where the method runs.
        compiled: Lets `instant` run RayLink through Numba, which is compiled once.
        ignore_faults: Whether a table that shows a plainly broken rig gets only a warning, in
            place of an error. Live instants never get more than a warning.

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
        ignore_faults: bool = False,
    ) -> None:
        config = _rig_config(rig, units_per_metre, classes)
        super().__init__(config, Runner(method, checkpoint, device, compiled), None, ignore_faults)
        self._start(config)

    def associate(self, table: pd.DataFrame, embeddings: Any = None) -> pd.DataFrame:
        """A copy of the table with `cluster`, `confidence`, `ground_x` and `ground_y`.

        The table has the columns of `detections.csv`, and the copy keeps its index. `embeddings`
        is [rows, values]; the rig's own file of them is not read, as it describes the rig's table.
        """
        return self._table(table, embeddings)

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
        [boxes] are listed by camera too. Frame offsets do not apply: give boxes seen together.

        People are told from other classes as in files: by `classes`, else by their class's name.
        Without names, class 0 is believed in arrays and `Boxes` if it has at least half of the
        upright boxes, and a sole class 0 or 1 in `supervision.Detections`. Any other numbers are
        refused until `classes` is given.
        """
        if not (self._frame or self._live.warm_up.is_over):
            self._warm_up_from_files()
        return self._step(CameraBoxes(self._cameras, self._people, boxes, embeddings, scores))

    def warm_up(self, instants: Sequence[Mapping[str, Any]]) -> None:
        """Find the floor and the ground's unit for `instant` from a sample, and check the rig."""
        given = (CameraBoxes(self._cameras, self._people, one) for one in [*instants] or [{}])
        tables = [pd.DataFrame(one.instant(frame).fields) for frame, one in enumerate(given)]
        sample = to_recording(self._config, pd.concat(tables, ignore_index=True))
        if not to_batch(sample).located.any():
            raise InputError("the warm-up has no box on the ground", "give instants with people")
        self._live.check(sample)
        self._live.warm_up.settle(sample.rig)

    def _warm_up_from_files(self) -> None:
        """A cluster is final at once, so the unit has to be known from the first instant on."""
        config, rig = self._config, self._live.rig
        is_plain = config.units_per_metre and not floor_in_doubt(rig)
        if is_plain or len(config.uncalibrated) == len(rig):
            return
        files = filter(None, [config.table, *config.box_files.values()])
        if any(map(Path.exists, files)) and len(own := read_rig(config, embeddings=False)):
            self._live.warm_up.settle(own.rig)
        elif not config.units_per_metre:
            raise InputError(
                "the unit of the ground is unknown, and one instant is too little to estimate it",
                "give units_per_metre, or call warm_up with some instants first",
            )


class Tracker(_Driver):
    """Gives each person one number, across all cameras and over time.

    Args:
        rig: A rig's folder, or its cameras.
        method: A method or its name. It is RayLink unless this or `checkpoint` is given.
        tracker: A tracker or its name: `default`, `kalman` or `package.module:Class`.
        fps: Frames a second. It overrides `rig.yaml`. Without a rate or times, the rate is
            estimated from how people move.
        checkpoint: A `best.ckpt` that `sgccca train` wrote.
        units_per_metre: Of the calibration's ground frame. It overrides `rig.yaml`.
        classes: The names or numbers of those that count as people. It overrides `rig.yaml`.
        device: Where the method runs. Tracking itself runs on the CPU.
        compiled: Lets `update` run RayLink through Numba, which is compiled once.
        ignore_faults: Whether a table that shows a plainly broken rig gets only a warning, in
            place of an error. Live instants never get more than a warning.

    Two cameras face each other, 10 m apart, and one person stands halfway between them:

    >>> north = [[800, 640, 0, 3200], [0, 360, -800, 3400], [0, 1, 0, 5]]
    >>> south = [[-800, -640, 0, 3200], [0, -360, -800, 3400], [0, -1, 0, 5]]
    >>> size = 1280, 720
    >>> rig = [Camera("a", size, projection=north), Camera("b", size, projection=south)]
    >>> tracker = Tracker(rig, fps=25, units_per_metre=1, compiled=False)
    >>> box = [[600, 408, 680, 680]]
    >>> tracker.update({"a": box, "b": box})["a"].track.tolist()
    [1]
    >>> tracker.update({"b": box})["b"].track.tolist()
    [1]
    """

    def __init__(
        self,
        rig: Path | str | Sequence[Camera],
        method: str | Method | None = None,
        *,
        tracker: str | TrackingMethod | None = None,
        fps: float | None = None,
        checkpoint: Path | str | None = None,
        units_per_metre: float | None = None,
        classes: Classes = None,
        device: torch.device | str = "cpu",
        compiled: bool = True,
        ignore_faults: bool = False,
    ) -> None:
        config = with_rate(_rig_config(rig, units_per_metre, classes), fps)
        runner = Runner(method, checkpoint, device, compiled)
        super().__init__(config, runner, chosen_tracker(tracker), ignore_faults)
        self._start(replace(config, fps=config.fps or read_stamps(config).config.fps))

    def reset(self) -> None:
        """Forget everybody, as for a new recording."""
        self._start(self._live.config)

    def update(
        self,
        boxes: Mapping[str, Any],
        embeddings: Mapping[str, Any] | None = None,
        *,
        time: float | None = None,
        scores: Mapping[str, Any] | None = None,
        ids: Mapping[str, Any] | None = None,
        missing: Iterable[str] | None = None,
    ) -> dict[str, Matches]:
        """Each camera's matches at the next instant, with `track`. It equals `track --online`.

        Args:
            boxes: By camera, in any form that `Associator.instant` takes, with the scores, classes
                and ids that it holds. A camera that saw nobody may be left out.
            embeddings: By camera, [boxes, values] appearance features.
            time: In seconds. Without it each call is one frame, so call it for empty ones too.
            scores: By camera, [boxes] the detector's.
            ids: By camera, [boxes] the numbers from that camera's own tracker.
            missing: The cameras that gave no picture, so that nobody is taken to have left for
                it. Give it with `time` at every instant, even if empty. Without it, only a stall
                of up to 10 s with several people in view is noticed.
        """
        given = CameraBoxes(self._cameras, self._people, boxes, embeddings, scores, ids)
        if time is None:
            if missing is not None:
                raise InputError("missing is given without a time", "give the time in seconds too")
            return self._step(given)
        require_between("time", time := _number(time), -1e18, 1e18)
        if missing is None:
            return self._step(given, float(time))
        for name in (names := [missing] if isinstance(missing, str) else list(missing)):
            require_choice("camera", name, self._cameras)
        return self._step(given, float(time), ~np.isin(self._cameras, names))

    def track(
        self, table: pd.DataFrame, embeddings: Any = None, *, online: bool = False
    ) -> pd.DataFrame:
        """A copy of the table with the columns of `sgccca track`. It leaves `update` as it is.

        The table has the columns of `detections.csv`; `embeddings` is [rows, values].
        """
        if embeddings is None and self._config.embeddings:
            warn(
                f"{self._config.embeddings} is not used, since it describes the rig's own table; "
                "pass the table's features as the second argument"
            )
        return self._table(table, embeddings, online)


def with_rate(config: RigConfig, fps: float | None) -> RigConfig:
    if fps is None:
        return config
    require_between("fps", fps, *_RATES)
    if config.camera_fps and fps != config.fps:
        cause = "states different rates for its cameras, which one fps cannot replace"
        raise InputError(cause, "leave fps out", config.file)
    return replace(config, fps=float(fps))


def _number(value: Any) -> Any:
    """A plain number in place of a tensor or an array that holds one."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _rig_config(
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
