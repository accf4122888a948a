"""What examining fewer pictures costs in accuracy, from videos to tracks.

    python -m benchmarks.thinning [simulated] [terrace]

`simulated` renders a minute at 30 frames a second for four cameras, with people in its middle
third. Tracks are scored on the ground, at the same five instants a second for every setting.
`terrace` replays DETR's stored boxes on the real videos, which have only 3 frames a second.
"""

import sys
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from benchmarks.staged import FPS, Replay, Stage, stage
from benchmarks.tracking_study import (
    TERRACE_AREA,
    TERRACE_UNIT,
    Row,
    against_true_boxes,
    corners,
    show,
)
from sgccca import InputWarning
from sgccca.detect.job import detect_rig
from sgccca.detect.options import RATE, DetectOptions
from sgccca.detect.sources import open_sources
from sgccca.geometry.outline import Outline
from sgccca.io.own_rig import Detections, RigConfig, read_rig_config, write_rig_config
from sgccca.metrics.tracking import count_points
from sgccca.pipeline.files import Outputs, track_files
from sgccca.pipeline.runner import Runner
from sgccca.utils.files import data_root

_SEEDS = (21, 22, 23, 24)
_OFFSETS = (0, 1, 3, 4)  # frames between the cameras' instants


def simulated() -> Iterator[Row]:
    for seed in _SEEDS:
        made = stage(seed, 60, 384, one_stays=seed % 2 == 0)
        with TemporaryDirectory() as name:
            folder = Path(name)
            config = made.film(folder)
            videos: Any = config.videos
            replay = Replay(videos, made.boxes)
            late = zip(config.cameras, _OFFSETS, strict=True)
            shifted = replace(config, cameras=tuple(replace(c, frame_offset=n) for c, n in late))
            settings = {
                "--every 1": (config, 1),
                "--every 6": (config, 6),
                "default": (config, None),
                "default, offsets found afterwards": (shifted, None),
            }
            for index, (setting, (assumed, every)) in enumerate(settings.items()):
                work, options = folder / str(index), DetectOptions(replay, every)
                examined, people = _tracked(assumed, config, work, options)
                row: Row = {"Setting": setting, "Examined": examined / (4 * made.frames)}
                row |= {"IDF1": _idf1(pd.read_csv(work / "paths.csv"), made), "People": people}
                print(seed, row, file=sys.stderr)
                yield row | {"True": made.paths["id"].nunique()}


def terrace() -> Iterator[Row]:
    config = read_rig_config(data_root() / "Terrace-detr")
    config = replace(config, units_per_metre=TERRACE_UNIT, area=Outline(corners(TERRACE_AREA)))
    videos: Any = config.videos
    replay = Replay(videos, pd.read_csv(str(config.table)))
    for setting, every in {"--every 1": 1, "default": None}.items():
        with TemporaryDirectory() as name:
            examined, people = _tracked(config, config, Path(name), DetectOptions(replay, every))
            idf1 = against_true_boxes(pd.read_csv(Path(name) / "tracks.csv")).values["idf1"] or 0.0
            yield {"Setting": setting, "Examined": examined / 2404, "IDF1": idf1, "People": people}


def _tracked(
    assumed: RigConfig, true: RigConfig, folder: Path, options: DetectOptions
) -> tuple[int, int]:
    """The pictures examined with the `assumed` cameras, and the people tracked with the `true`."""
    source = write_rig_config(replace(assumed, table=None, embeddings=None), folder / "source")
    colours = folder / "colours.npy"
    found = detect_rig(open_sources([source]), folder / "rig", options, colours)
    config = replace(read_rig_config(folder / "rig"), cameras=true.cameras, embeddings=colours)
    outputs = Outputs(folder / "tracks.csv", folder / "paths.csv")
    return found["examined"], track_files(Detections(config), Runner(), outputs).people


def _idf1(paths: pd.DataFrame, made: Stage) -> float:
    """Each track's point nearest to an instant stands for it, and matches up to 1 m."""
    step, ground = FPS // RATE, ["ground_x", "ground_y"]
    instant = (paths["frame"] / step).round().astype(int) * step
    paths = paths.assign(off=abs(paths["frame"] - instant), frame=instant).sort_values("off")
    paths = paths.drop_duplicates(["frame", "track"]).sort_values("frame")
    truth = made.paths[made.paths["frame"] % step == 0]
    counts = count_points(
        paths["frame"].to_numpy(),
        paths["track"].to_numpy(),
        paths[ground].to_numpy(),
        true_frame=truth["frame"].to_numpy(),
        true_identity=truth["id"].to_numpy(),
        true_point=truth[ground].to_numpy(),
    )
    return counts.values["idf1"] or 0.0


if __name__ == "__main__":
    warnings.simplefilter("ignore", InputWarning)
    for table in (simulated, terrace):
        if table.__name__ in sys.argv[1:] or not sys.argv[1:]:
            show(table())
