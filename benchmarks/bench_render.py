"""`render` against real time, from the files to the finished MP4, in CPU time of all threads."""

import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.footage import drifting_video
from benchmarks.timing import Timing
from sgccca.core.recording import BOX_COLUMNS
from sgccca.io.own_rig import read_rig_config, write_rig_config
from sgccca.io.own_rig.writer import write_rig
from sgccca.report.render import write_movie
from sgccca.simulate import simulate

_FRAMES, _FPS, _SIZE = 250, 25, (360, 288)


def measure() -> Iterator[Timing]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rig, tracks = _small_rig(folder)
        start = time.process_time()
        write_movie(rig, tracks, folder / "out.mp4")
        total = time.process_time() - start
    work = f"`render`, four videos of {_SIZE[0]}×{_SIZE[1]} and the map"
    yield Timing(work, "frame", total / _FRAMES, f"real time at {_FPS} a second", 1 / _FPS)


def _small_rig(folder: Path) -> tuple[Path, Path]:
    """The simulator's boxes, with their identities as tracks, over videos of a moving texture."""
    write_rig(simulate(0, _FRAMES, fps=_FPS), folder / "large")
    config = read_rig_config(folder / "large")
    scale = np.divide(_SIZE, config.cameras[0].size)
    rows = pd.read_csv(folder / "large" / "detections.csv").rename(columns={"id": "track"})
    rows[BOX_COLUMNS] *= np.tile(scale, 2)
    rows.to_csv(tracks := folder / "tracks.csv", index=False)
    cameras = tuple(
        replace(camera, size=_SIZE, homography=np.divide(camera.homography, [*scale, 1]))
        for camera in config.cameras
        if camera.homography is not None
    )
    video = drifting_video(folder / "texture.mp4", _FRAMES, _SIZE)
    videos = {camera.name: video for camera in cameras}
    small = replace(config, cameras=cameras, videos=videos, table=tracks)
    return write_rig_config(small, folder / "small"), tracks
