"""The table of docs/site.md: `sgccca run` on Terrace-detr's boxes, against the labels.

    python -m benchmarks.site_study [FOLDER] [--colour]

The shapes were fixed before any result was seen. A labelled person stands at the median of the
foot points of their boxes that no picture's lower edge cuts, and those paths go through the same
counter. "Frames" is a count that owes the counter nothing: the labelled frames inside the zone.
"""

import sys
from argparse import ArgumentParser
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import shapely

from benchmarks.tracking_study import TERRACE_AREA, TERRACE_UNIT, corners
from sgccca import cli
from sgccca.geometry.outline import Outline
from sgccca.geometry.projective import foot_points
from sgccca.io.ground_truth import Area
from sgccca.io.own_rig import RigConfig, read_rig, read_rig_config, write_rig_config
from sgccca.report.text import markdown_table
from sgccca.site import Site
from sgccca.site.answers import Answers
from sgccca.utils.files import data_root

_ZONES = {
    "south-west": Area(-1, -0.1, 2.5, 3.8),
    "south-east": Area(2.5, -0.1, 6, 3.8),
    "north-west": Area(-1, 3.8, 2.5, 7.7),
    "north-east": Area(2.5, 3.8, 6, 7.7),
    "middle": Area(1, 2.3, 4, 5.3),
    "till": Area(1, 1, 3, 2),
}
_LINES = {
    "x = 2.5": ((2.5, -0.1), (2.5, 7.7)),
    "x = 4.5": ((4.5, -0.1), (4.5, 7.7)),
    "y = 1.5": ((-1, 1.5), (6, 1.5)),
    "y = 3.8": ((-1, 3.8), (6, 3.8)),
    "diagonal": ((-1, -0.1), (6, 7.7)),
    "door": ((1.5, 6), (3.5, 6)),
}
_BOTH = "ours", "labels"
_RATE, _EDGE = 3, 2  # frames a second; and pixels from the lower edge, within which a box is cut


def compared(
    folder: Path, colour: bool = False
) -> tuple[tuple[int, int], pd.DataFrame, pd.DataFrame]:
    """Ours and the labels': the count, each zone's seconds, and each line's crossings."""
    config = replace(
        read_rig_config(data_root() / "Terrace-detr"),
        fps=_RATE,
        units_per_metre=TERRACE_UNIT,
        area=Outline(corners(TERRACE_AREA)),
        zones={name: Outline(corners(zone)) for name, zone in _ZONES.items()},
        lines={name: Outline(ends) for name, ends in _LINES.items()},
    )
    config = replace(config, embeddings=None) if colour else replace(config, videos={})
    source = write_rig_config(config, folder / "source")
    with redirect_stdout(sys.stderr):
        if status := cli.main(["run", str(source), "--keep-boxes", "-o", str(folder)]):
            raise SystemExit(status)
    site, paths = _labelled(config)
    true = Answers.of(site, [paths], paths["track"])
    stays, crossings = (pd.read_csv(folder / f"{name}.csv") for name in ("stays", "crossings"))
    x, y = paths["ground_x"], paths["ground_y"]
    seconds = {
        "ours": stays.groupby("zone")["seconds"].sum(),
        "labels": true.zone_stays.groupby("zone")["seconds"].sum(),
        "frames": {n: shapely.intersects_xy(z, x, y).sum() / _RATE for n, z in site.zones.items()},
    }
    ways = {
        name: table.groupby(["line", "direction"]).size()
        for name, table in (("ours", crossings), ("labels", true.crossings))
    }
    people = len(pd.read_csv(folder / "people.csv")), true.visits["track"].nunique()
    return people, pd.DataFrame(seconds).loc[list(_ZONES)], pd.DataFrame(ways).fillna(0).astype(int)


def _labelled(config: RigConfig) -> tuple[Site, pd.DataFrame]:
    stated = replace(read_rig_config(data_root() / "Terrace-3fps"), units_per_metre=TERRACE_UNIT)
    truth = read_rig(stated, embeddings=False, labelled=True)
    rig, table = truth.rig, truth.table
    ground = (rig.to_ground(foot_points(truth.box), truth.camera) + rig.origin[0]).numpy()
    whole = (truth.box[:, 3] < rig.size[truth.camera, 1] - _EDGE).numpy()
    feet = pd.DataFrame(ground, columns=["ground_x", "ground_y"])
    feet = feet.assign(time=table["frame"] / _RATE, track=np.asarray(truth.identity))[whole]
    return Site.of(config, rig), feet.groupby(["time", "track"]).median().dropna().reset_index()


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="keeps the run")
    parser.add_argument("--colour", action="store_true", help="run's own features, not OSNet's")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        people, zones, ways = compared(arguments.folder or Path(scratch), arguments.colour)
    print(f"People: {people[0]}, and {people[1]} by the labels\n")
    zones.loc["all"] = zones.sum()
    rows = [
        [str(name), *(f"{s:.0f}" for s in own), *(f"{own['ours'] / s - 1:+.1%}" for s in own[1:])]
        for name, own in zones.iterrows()
    ]
    print(markdown_table(["Zone", "Seconds", "Labels", "Frames", "Against labels", "frames"], rows))
    lines = {name: ways.loc[name] for name in _LINES} | {"all": ways.groupby("direction").sum()}
    rows = [
        [
            name,
            *(" + ".join(map(str, own[column][::-1])) for column in _BOTH),
            f"{own['ours'].sum() / own['labels'].sum() - 1:+.1%}",
        ]
        for name, own in lines.items()
    ]
    print(markdown_table(["Line", "Crossings each way", "Labels", "Difference"], rows))


if __name__ == "__main__":
    main()
