"""The Python entry point for identities over time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from sgccca.check import LiveCheck
from sgccca.core.pace import warn_if_contradicted, warn_of_estimated_rate
from sgccca.errors import InputError, require_between, warn
from sgccca.geometry.rig import Camera
from sgccca.io.own_rig import RigConfig
from sgccca.io.own_rig.footage import read_stamps
from sgccca.methods import Method
from sgccca.pipeline.answers import ANSWER, with_columns
from sgccca.pipeline.associator import Classes, Matches, by_camera, rig_config
from sgccca.pipeline.detector_outputs import PersonClasses
from sgccca.pipeline.instant import Instant
from sgccca.pipeline.online import RATE_CHECKS, OnlineTracking
from sgccca.pipeline.runner import Runner
from sgccca.pipeline.sources import table_source
from sgccca.pipeline.track_driver import TableTracking, require_trackable
from sgccca.tracking.base import TrackingMethod
from sgccca.tracking.building import chosen_tracker

_RATES = 1e-3, 1e4  # frames a second


class Tracker:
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
    ) -> None:
        self._config = with_rate(rig_config(rig, units_per_metre, classes), fps)
        self._people = PersonClasses(self._config.classes)
        self._cameras = tuple(camera.name for camera in self._config.cameras)
        self._runner = Runner(method, checkpoint, device, compiled)
        self._runner.require_calibration(self._config)
        self._tracker = chosen_tracker(tracker)
        require_trackable(self._config, self._tracker)
        self._rate = self._config.fps or read_stamps(self._config).config.fps
        self.reset()

    def reset(self) -> None:
        """Forget everybody, as for a new recording."""
        tracker = chosen_tracker(self._tracker)
        self._online = OnlineTracking(self._config, self._runner, tracker, self._rate)
        self._frame, self._rate_checked = 0, False
        harmless = self._runner.harmless(tracked=True)
        self._check = LiveCheck(self._online.rig, ignore=harmless, settled=True)

    def update(
        self,
        boxes: Mapping[str, Any],
        embeddings: Mapping[str, Any] | None = None,
        *,
        time: float | None = None,
        scores: Mapping[str, Any] | None = None,
        ids: Mapping[str, Any] | None = None,
    ) -> dict[str, Matches]:
        """Each camera's matches at the next instant, with `track`. It equals `track --online`.

        Args:
            boxes: By camera, in any form that `Associator.instant` takes, with the scores, classes
                and ids that it holds. A camera that saw nobody may be left out.
            embeddings: By camera, [boxes, values] appearance features.
            time: In seconds. Without it each call is one frame, so call it for empty ones too.
            scores: By camera, [boxes] the detector's.
            ids: By camera, [boxes] the numbers from that camera's own tracker.
        """
        instant = Instant(self._cameras, self._people, boxes, embeddings, scores, ids)
        instant.fields["frame"] += self._frame
        if time is not None:
            require_between("time", time := _number(time), -1e18, 1e18)
            instant.fields["time"] = np.full(len(instant.fields["frame"]), float(time))
        found = np.empty(0, ANSWER)
        if len(instant.fields["frame"]):
            found, _ = self._online(instant.fields, instant.embedding)
            if self._online.instants in RATE_CHECKS and not self._rate_checked:
                self._check_rate()
        self._frame += 1
        self._check.see(instant.fields, self._online.rig)
        return by_camera(instant, found, tracks=True)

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
        source = table_source(self._config, table, embeddings)
        tracking = TableTracking(source, self._runner, chosen_tracker(self._tracker), online)
        ((_, added),) = tracking.run(BytesIO())
        return with_columns(table, added)

    def _check_rate(self) -> None:
        stamped, moving = self._online.timeline.stamped_rate, self._online.moving_rate
        self._rate_checked = moving is not None
        if fault := self._online.timeline.fault():
            warn(str(fault))
        elif stated := stamped or self._rate:
            warn_if_contradicted(stated, moving, "the times" if stamped else "fps")
        else:
            warn_of_estimated_rate(moving, "give fps, or each instant's time")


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
