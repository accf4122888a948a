"""What a rig does not state is estimated from its boxes: its floor, its unit and its rate."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from sgccca.core.pace import rate_of_motion
from sgccca.core.recording import REQUIRED_FIELDS, Recording
from sgccca.core.scenes import to_batch
from sgccca.core.timeline import Timeline
from sgccca.geometry.rig import Rig
from sgccca.io.own_rig import RigConfig, to_recording

_RENEWALS = 1, 2, 4, 8, 32, 256  # instants with boxes, after which the estimates are renewed
_ENOUGH_MOTION = 32  # instants, to hold a stated rate against
_DISTANT = 1_000.0  # metres from the people to the calibration's origin, as on a map


class WarmUp:
    """The estimates come from the instants so far, unless a sample has settled them beforehand.

    Attributes:
        rig: In metres from an origin among the people, as methods and trackers take it.
        reported: The same with the origin that positions are reported from. A new estimate of the
            unit scales them about the calibration's origin, which would move everybody by
            kilometres if that is distant. They are then scaled about the people.
        moving_rate: The frames a second that the motion suggests.
    """

    saved = "moving_rate", "_opening", "_count", "_ground"

    def __init__(self, config: RigConfig) -> None:
        self._config = config
        self.rig = self.reported = Rig.from_cameras(config.cameras, config.units_per_metre or 1.0)
        self.moving_rate: float | None = None
        self._opening: dict[str, np.ndarray] = {}  # the first instants' boxes, field by field
        self._count, self._used = 0, 0  # instants, and the boxes that `rig` rests on

    @property
    def is_over(self) -> bool:
        return self._count >= _RENEWALS[-1]

    @property
    def knows_motion(self) -> bool:
        """Whether `moving_rate` is good enough to warn by, or will not get better."""
        return self.is_over or (self._count >= _ENOUGH_MOTION and self.moving_rate is not None)

    def settle(self, rig: Rig) -> None:
        """Take the rig that a sample of the whole recording gave."""
        self.rig = self.reported = rig
        self._opening, self._count = {}, _RENEWALS[-1]

    def see(self, fields: Mapping[str, np.ndarray], timeline: Timeline | None) -> None:
        """The next instant with boxes. A `timeline` that has no rate is given the motion's."""
        if self.is_over:
            return
        score = fields.get("score", np.full(len(fields["frame"]), np.nan, np.float32))
        for name, new in (
            {name: fields[name] for name in REQUIRED_FIELDS} | {"score": score}
        ).items():
            self._opening[name] = np.append(self._opening.get(name, new[:0]), new)
        self._count += 1
        if self._count not in _RENEWALS:
            return
        self._used = len(self._opening["frame"])
        self._renew((recording := self._recording()).rig)
        if timeline:
            is_unknown = self._config.fps is None and timeline.stamped_rate is None
            is_wanted = self._count >= _ENOUGH_MOTION and self.moving_rate is None
            if is_unknown or is_wanted:
                self.moving_rate = rate_of_motion(to_batch(recording))
            timeline.rate = self.moving_rate if is_unknown else self._config.fps

    @property
    def _ground(self) -> tuple[int, np.ndarray]:
        """What is saved in place of the rigs, which are then estimated again."""
        return self._used, self.reported.origin.numpy()

    @_ground.setter
    def _ground(self, saved: tuple[int, np.ndarray]) -> None:
        self._used = saved[0]
        self.rig = self._recording().rig if self._used else self.rig
        self.reported = replace(self.rig, origin=torch.from_numpy(saved[1]))

    def _recording(self) -> Recording:
        return to_recording(self._config, pd.DataFrame(self._opening)[: self._used])

    def _renew(self, rig: Rig) -> None:
        old, reported = self.rig, rig
        if min(old.origin[0].norm(), rig.origin[0].norm()) > _DISTANT:
            as_before = rig.origin * (rig.units_per_metre / old.units_per_metre)[:, None]
            reported = replace(rig, origin=as_before - old.origin + self.reported.origin)
        self.rig, self.reported = rig, reported
