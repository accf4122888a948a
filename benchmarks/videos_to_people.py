"""`sgccca run` on the four videos of Terrace-3fps, scored against the labelled boxes.

    python -m benchmarks.videos_to_people -o outputs/terrace [--given PART ...] [OPTIONS OF run]

By default the command gets no calibration, no boxes and no features. Detection is kept in the
cache, so only the first run is long. `--given boxes` takes those of Terrace-detr, which the same
detector made, and `--given calibration` adds the published one, with the labelled area.
"""

import argparse
import time
from pathlib import Path

import pandas as pd
import yaml

from benchmarks.tracking_study import TERRACE_AREA, TERRACE_UNIT, against_true_boxes, corners
from sgccca import cli
from sgccca.report.text import markdown_table
from sgccca.utils.files import data_root, write_text


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.videos_to_people")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--given", nargs="+", choices=["boxes", "calibration"], default=[])
    arguments, options = parser.parse_known_args()
    source, start = arguments.output / "source", time.process_time()
    write_text(source / "rig.yaml", yaml.safe_dump(_rig(arguments.given)))
    options += ["--keep-boxes"] * ("boxes" in arguments.given)
    if status := cli.main(["run", str(source), "-o", str(arguments.output), *options]):
        raise SystemExit(status)
    print(f"\n{time.process_time() - start:,.0f} CPU seconds\n")
    counts = against_true_boxes(pd.read_csv(arguments.output / "tracks.csv"))
    people = len(pd.read_csv(arguments.output / "people.csv"))
    row = [str(people), *(f"{counts.values[key]:.3f}" for key in ("idf1", "hota", "mota"))]
    print(markdown_table(["People", "IDF1", "HOTA", "MOTA"], [row]))


def _rig(given: list[str]) -> dict[str, object]:
    folder = (data_root() / "Terrace-detr").resolve()
    cameras = yaml.safe_load((folder / "rig.yaml").read_text())["cameras"]
    rig: dict[str, object] = {"cameras": cameras}
    for camera in cameras.values():
        camera["video"] = str(folder / camera["video"])
        if "calibration" not in given:
            del camera["homography"]
    if "calibration" in given:
        area = list(map(list, corners(TERRACE_AREA)))
        rig |= {"units_per_metre": TERRACE_UNIT, "area": area}
    if "boxes" in given:
        rig["detections"] = str(folder / "detections.csv")
    return rig


if __name__ == "__main__":
    main()
