"""Tracking one instant at a time. `Tracker.update` and `track --online` both come here."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from torch import Tensor

from sgccca.core.pace import rate_of_motion
from sgccca.core.recording import REQUIRED_FIELDS
from sgccca.core.scenes import pack, to_batch
from sgccca.core.timeline import Timeline
from sgccca.errors import InputError
from sgccca.geometry.rig import Rig
from sgccca.io.own_rig import RigConfig, to_recording
from sgccca.pipeline.answers import tracked_answers
from sgccca.pipeline.runner import Runner
from sgccca.tracking.base import TrackingMethod
from sgccca.tracking.run import Tracking

OPENING = 1, 2, 4, 8, 32, 256  # instants with boxes, after each of which the estimates are renewed
RATE_CHECKS = OPENING[-2:]


class OnlineTracking:
    """What the rig does not state, its unit and its rate, is estimated from the instants so far.

    Args:
        config: The rig.
        runner: The method.
        tracker: It is started anew.
        rate: Frames a second, for instants without a time.
    """

    def __init__(
        self, config: RigConfig, runner: Runner, tracker: TrackingMethod, rate: float | None
    ) -> None:
        self._config, self._runner, self._rate = config, runner, rate
        self.timeline = Timeline(rate, config.file if config.file.suffix else None, online=True)
        self.rig = Rig.from_cameras(config.cameras, config.units_per_metre or 1.0)
        self.moving_rate: float | None = None  # what the motion suggests
        self.tracking = Tracking(tracker, self.timeline, online=True)
        self._opening: list[dict[str, np.ndarray]] = []
        self.instants = 0
        self._width: int | None = None  # of the features

    def __call__(
        self, fields: Mapping[str, np.ndarray], embedding: Tensor | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The `ANSWER` and `TRACKED` records of one instant's detections, given field by field.

        `row` counts within the instant, and positions are in the user's ground frame.
        """
        self._runner.require_features(self.rig, embedding)
        width = None if embedding is None else embedding.shape[1]
        if width and self._width not in (None, width):
            cause = f"the features have {width} values, and earlier ones had {self._width}"
            raise InputError(cause, "use one encoder, or reset the tracker")
        time = self.timeline.of_boxes(fields["frame"], fields["camera"], fields.get("time"))
        self.instants, self._width = self.instants + 1, width or self._width
        if self.instants <= OPENING[-1]:
            self._open(fields)
        batch = pack(self.rig, fields, embedding, self._runner.method.reads_ground)
        instants = self.tracking.instants(batch, self._runner.infer_instant(batch), time)
        boxes = self.tracking.update(instants)
        if self.timeline.in_doubt:  # after a pause, these would be other people
            boxes["label"] = -1
        found = tracked_answers(batch, boxes)
        boxes["position"] += self.rig.origin.numpy()[0]
        return found, boxes

    def _open(self, fields: Mapping[str, np.ndarray]) -> None:
        score = fields.get("score", np.full(len(fields["frame"]), np.nan, np.float32))
        self._opening.append({name: fields[name] for name in REQUIRED_FIELDS} | {"score": score})
        if self.instants in OPENING:
            columns = {k: np.concatenate([f[k] for f in self._opening]) for k in self._opening[0]}
            recording = to_recording(self._config, pd.DataFrame(columns))
            self.rig = recording.rig
            unknown = self._rate is None and self.timeline.stamped_rate is None
            if unknown or self.instants in RATE_CHECKS:
                self.moving_rate = rate_of_motion(to_batch(recording))
            self.timeline.rate = self.moving_rate if unknown else self._rate
        if self.instants == OPENING[-1]:
            self._opening.clear()
