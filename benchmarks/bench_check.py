"""`check` and `calibrate` on simulated rigs whose area and crowd grow with their cameras."""

from collections.abc import Iterator
from functools import partial

from benchmarks.timing import Timing, seconds
from sgccca.calibrate import calibrate
from sgccca.calibrate.calibration import uncalibrated
from sgccca.check import check
from sgccca.core.recording import Recording
from sgccca.simulate import simulate


def hall(cameras: int, frames: int) -> Recording:
    """Each camera overlaps its neighbours alone."""
    return simulate(
        0,
        frames,
        cameras=cameras,
        people=2 * cameras,
        area=40.0 * cameras,
        reach=5.0,
        fps=2.0,
        camera_height=4.0,
    )


def measure() -> Iterator[Timing]:
    small = simulate(0, 10, cameras=16)
    for recording in (small, hall(16, 100), hall(64, 100), hall(256, 100)):
        yield _timing("check", recording, partial(check, recording))
    for recording in (hall(16, 200), hall(64, 200)):
        yield _timing("calibrate", recording, partial(calibrate, uncalibrated(recording)))


def _timing(command: str, recording: Recording, work: partial) -> Timing:
    what = f"`{command}`, {len(recording.rig)} simulated cameras, {len(recording):,} boxes"
    return Timing(what, "run", seconds(work, repeats=1))
