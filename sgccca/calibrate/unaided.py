"""A rig from the boxes alone that can be scored whatever became of its cameras."""

from dataclasses import replace

import numpy as np

from sgccca.calibrate.calibration import calibrate
from sgccca.calibrate.result import Calibration
from sgccca.core.recording import Recording
from sgccca.errors import warn
from sgccca.geometry.rig import Camera, Rig


def self_calibrated(recording: Recording, seed: int = 0) -> Rig:
    """A complete rig in metres from the boxes alone, for cameras that are in step.

    A camera that fails is warned of and gets ground of its own, so that its boxes stay alone.
    """
    calibration = calibrate(uncalibrated(recording), max_offset=0, seed=seed)
    for message in calibration.messages:
        warn(f"{recording.name}: {message}")
    return replace(complete_rig(calibration), frame_offset=recording.rig.frame_offset)


def uncalibrated(recording: Recording) -> Recording:
    """The same boxes, under cameras of which only the picture sizes are known."""
    sizes = zip(recording.rig.names, recording.rig.size.tolist(), strict=True)
    return replace(recording, rig=Rig.from_cameras([Camera(n, (w, h)) for n, (w, h) in sizes]))


def complete_rig(calibration: Calibration) -> Rig:
    """A failed camera gets its picture as a plan 10 m across, where no group is ever laid out."""
    cameras = list(calibration.cameras)
    for index, verdict in enumerate(calibration.verdicts):
        if verdict.status == "failed":
            scale = 10 / max(cameras[index].size)
            plan = np.array([[scale, 0, 0], [0, -scale, -200.0 * (index + 1)], [0, 0, 1]])
            cameras[index] = replace(cameras[index], homography=plan)
    return Rig.from_cameras(cameras)
