"""Tracking one instant at a time. `Tracker.update` and `track --online` both come here."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from scipy.special import expit

from sgccca.core.batch import Association, Batch
from sgccca.core.recording import BOX_COLUMNS
from sgccca.core.scenes import to_batch
from sgccca.geometry.projective import foot_points
from sgccca.geometry.rig import Rig
from sgccca.io.own_rig import RigConfig, to_recording
from sgccca.methods.raylink.positions import mean_and_covariance
from sgccca.pipeline.answers import answers
from sgccca.pipeline.runner import Runner
from sgccca.tracking.follower import Follower
from sgccca.tracking.identities import Identities
from sgccca.tracking.records import leaders
from sgccca.tracking.timeline import Timeline, rate_of_motion

OPENING = 1, 4, 16, 64, 256  # instants with boxes, after each of which the estimates are renewed
_NO_PAIRS = torch.empty(2, 0)


class OnlineTracking:
    """What the rig does not state, its unit and its rate, is estimated from the instants so far.

    Args:
        config: The rig.
        runner: The method.
        rate: Frames a second, for instants without a time.
    """

    def __init__(self, config: RigConfig, runner: Runner, rate: float | None) -> None:
        self._config, self._runner, self._rate = config, runner, rate
        self.timeline = Timeline(rate, config.file if config.file.suffix else None)
        self.rig = Rig.from_cameras(config.cameras, config.units_per_metre or 1.0)
        self.moving_rate: float | None = None  # what the motion suggests
        self._follower, self._identities = Follower(online=True), Identities()
        self._opening: list[dict[str, np.ndarray]] = []
        self.instants = 0

    def __call__(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """The `ANSWER` and `BOX` records of one scene, with positions in the user's frame.

        The batch's own `rig` and `ground` are not used, as they may come from later instants.
        """
        time = self.timeline.of(batch)
        self.instants += 1
        if self.instants <= OPENING[-1]:
            self._open(batch)
        ground = None
        if self._runner.method.reads_ground and self.rig.has_homography.any():
            ground = self.rig.to_ground(foot_points(batch.box), batch.camera).float()
        batch = replace(batch, rig=self.rig, ground=ground)
        ((_, boxes),) = self._follower.push(batch, self._runner.infer_instant(batch), time)
        found = tracked_answers(batch, boxes, self._identities(batch, boxes))
        boxes["position"] += self.rig.origin.numpy()[0]
        return found, boxes

    def _open(self, batch: Batch) -> None:
        x1, y1, x2, y2 = batch.box.double().numpy().T
        fields = dict(zip(BOX_COLUMNS, (x1, y1, x2 - x1, y2 - y1), strict=True))
        fields |= {"frame": batch.frame.numpy().repeat(len(batch)), "camera": batch.camera.numpy()}
        self._opening.append(fields)
        if self.instants in OPENING:
            columns = {name: np.concatenate([f[name] for f in self._opening]) for name in fields}
            recording = to_recording(self._config, pd.DataFrame(columns))
            self.rig = recording.rig
            unknown = self._rate is None and self.timeline.stamped_rate is None
            if unknown or self.instants >= OPENING[-2]:
                self.moving_rate = rate_of_motion(to_batch(recording))
            self.timeline.rate = self.moving_rate if unknown else self._rate
        if self.instants == OPENING[-1]:
            self._opening.clear()


def tracked_answers(batch: Batch, boxes: np.ndarray, label: np.ndarray) -> np.ndarray:
    """`ANSWER` records for the groups in a tracker's `BOX` records, with `label` [N] as `track`."""
    cluster = leaders(boxes)
    groups = [np.bincount(cluster, term)[cluster] for term in boxes["information"].T]
    with np.errstate(invalid="ignore"):
        position = np.column_stack(mean_and_covariance(*groups)[:2])
    per_box = map(torch.from_numpy, (cluster, expit(boxes["confidence"]), position))
    found = answers(batch, Association(_NO_PAIRS, _NO_PAIRS[0], *per_box))
    found["track"] = label
    return found
