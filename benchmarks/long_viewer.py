"""The viewer of a long recording: its CPU time, its peak memory and the size of its page.

    python -m benchmarks.long_viewer FOLDER [HOURS]

Ten simulated minutes of four cameras, at five instants a second, are repeated with new people. The
labels stand in for the tracks, and there are no pictures, of which a page has a fixed number.
"""

import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from sgccca.io.own_rig.writer import write_rig
from sgccca.simulate import simulate

_FRAMES, _FPS = 3000, 5


def main(folder: Path, hours: float) -> None:
    write_rig(simulate(0, _FRAMES, cameras=4, people=5, fps=_FPS), folder)
    table, page = folder / "detections.csv", folder / "viewer.html"
    rows, repeats = pd.read_csv(table), round(hours * 3600 * _FPS / _FRAMES)
    group = rows.groupby(["frame", "id"]).ngroup()
    for repeat in range(repeats):
        random = np.random.default_rng(repeat)
        confidence = random.beta(8, 1, len(rows)).round(4)[group]
        track = rows["id"] + repeat * (rows["id"].max() + 1)
        part = rows.assign(
            frame=rows["frame"] + repeat * _FRAMES, track=track, confidence=confidence
        )
        part.drop(columns="id").to_csv(
            table, mode="a" if repeat else "w", header=not repeat, index=False
        )
    subprocess.run(
        [sys.executable, "-m", "sgccca", "report", folder, table, "-o", page], check=True
    )
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{hours:g} h, {repeats * len(rows):,} boxes: {used.ru_utime + used.ru_stime:.0f} CPU s, "
        f"{used.ru_maxrss / 1e6:.2f} GB, a page of {page.stat().st_size / 1e6:.1f} MB"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 8.0)
