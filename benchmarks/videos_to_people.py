"""`sgccca run` on the four videos of Terrace-3fps alone, scored against the labelled boxes.

    python -m benchmarks.videos_to_people -o outputs/terrace [OPTIONS OF sgccca run]

The command gets no calibration, no boxes and no features. Detection is kept in the cache, so only
the first run is long.
"""

import argparse
import time
from pathlib import Path

import pandas as pd

from sgccca import cli
from sgccca.core.recording import BOX_COLUMNS
from sgccca.metrics.tracking import count_boxes
from sgccca.report.text import markdown_table
from sgccca.utils.files import data_root


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.videos_to_people")
    parser.add_argument("-o", "--output", type=Path, required=True)
    arguments, options = parser.parse_known_args()
    terrace, start = data_root() / "Terrace-3fps", time.process_time()
    videos = [str(terrace / f"c{camera}.mp4") for camera in range(4)]
    if status := cli.main(["run", *videos, "-o", str(arguments.output), *options]):
        raise SystemExit(status)
    print(f"\n{time.process_time() - start:,.0f} CPU seconds\n")
    print(
        scores(
            pd.read_csv(arguments.output / "tracks.csv"), pd.read_csv(terrace / "detections.csv")
        )
    )


def scores(tracks: pd.DataFrame, truth: pd.DataFrame) -> str:
    """Boxes match from an IoU of 0.5, over all cameras together."""
    cameras = pd.Index(truth["camera"].unique())
    counts = count_boxes(
        tracks["frame"].to_numpy(),
        cameras.get_indexer(pd.Index(tracks["camera"])),
        tracks["track"].fillna(-1).to_numpy(int),
        tracks[BOX_COLUMNS].to_numpy(float),
        true_frame=truth["frame"].to_numpy(),
        true_camera=cameras.get_indexer(pd.Index(truth["camera"])),
        true_identity=truth["id"].to_numpy(),
        true_box=truth[BOX_COLUMNS].to_numpy(float),
    )
    figures = (f"{counts.values[key]:.3f}" for key in ("idf1", "hota", "mota"))
    row = [str(counts.people), str(counts.tracks), *figures]
    return markdown_table(["True people", "Found", "IDF1", "HOTA", "MOTA"], [row])


if __name__ == "__main__":
    main()
