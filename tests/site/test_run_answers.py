from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from PIL import Image

from benchmarks.footage import write_video
from benchmarks.site_study import compared
from sgccca.errors import InputWarning
from sgccca.io.own_rig import read_rig, read_rig_config
from sgccca.report.summary import without_folders
from sgccca.site import Site
from tests.detect.made import filmed
from tests.site.made import HALVES, MIDDLE, as_filmed, edit, ran, saved, square
from tests.video.made import numbered

PAGES = ["count", "report", "draw"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def site_of(rig):
    return Site.of(read_rig_config(rig), read_rig(rig).rig)


def test_the_tables_follow_from_the_paths_and_a_zone_repeats_only_the_counting(sgccca):
    saved(square(), source := Path("square"), zones=HALVES, lines={"=middle": MIDDLE})
    cameras = yaml.safe_load((source / "rig.yaml").read_text())["cameras"]
    start = {"start": "2026-06-01T10:00:00+02:00"}
    edit(source, cameras={name: camera | start for name, camera in cameras.items()})
    ran(sgccca, source, "-o", "out")
    paths, stays, crossings, occupancy = (
        pd.read_csv(f"out/{name}.csv")
        for name in ("trajectories", "stays", "crossings", "occupancy")
    )
    assert [*stays] == ["track", "zone", "start", "end", "seconds", "start_at", "end_at"]
    assert [*crossings] == ["track", "line", "time", "direction", "time_at"]
    assert occupancy.iloc[-1]["time_at"] == "2026-06-01T10:00:29.000+02:00"
    assert set(crossings["line"]) == {"'=middle"}  # no spreadsheet runs it
    sides = paths[paths["ground_x"].abs() >= 0.2].assign(east=lambda rows: rows["ground_x"] > 0)
    steps = sides["east"].astype(int).groupby(sides["track"]).diff()
    assert (
        crossings["direction"].value_counts().to_dict()
        == steps[steps.abs() > 0].value_counts().to_dict()
    )
    east = stays["seconds"][stays["zone"] == "east"].sum()
    assert east == pytest.approx((paths["ground_x"] > 0).sum() / 2, rel=0.1)
    everyone = occupancy[occupancy["zone"].isna()].set_index("time")["people"]
    assert everyone.to_dict() == paths.groupby("time").size().loc[everyone.index].to_dict()
    assert min(Image.open("out/heatmap.png").size) > 1000

    edit(source, zones={"west": HALVES["west"]})
    assert ran(sgccca, source, "-o", "out")[1] == ["layout", *PAGES]
    edit(Path("out/rig"), zones={"mine": HALVES["east"]})
    result, done = ran(sgccca, source, "-o", "out")
    assert (done, result["steps"]["count"]["zones"]["mine"]["seconds"]) == (
        PAGES,
        pytest.approx(east),
    )
    edit(source, lines=None)
    assert list(ran(sgccca, source, "-o", "out")[0]["steps"]["count"]["zones"]) == ["mine"]
    assert pd.read_csv("out/crossings.csv").empty
    edit(source, zones=HALVES)
    for _ in range(2):
        with pytest.warns(InputWarning, match="those of an earlier run"):
            assert "zones has been edited, and so has" in sgccca("run", source, "-o", "out")[2]


def test_a_second_day_keeps_the_zones_in_place_and_names_a_camera_that_has_moved(sgccca):
    both = square(240)
    corner = {"camera": "c2", "pixels": [[300, 400], [900, 400], [900, 700], [300, 700]]}
    saved(both.at_frames(range(20)), monday := Path("monday"), zones=HALVES | {"c": corner})
    edit(monday, units_per_metre=None)  # so each day's people would give another

    table = both.at_frames(range(20, 240)).table.copy()
    table[["x", "y", "w", "h"]] /= 2
    names = tuple(f"{name}_0602" for name in both.rig.names)
    for folder, shift in (("tuesday", 0), ("knocked", 60)):
        table.loc[table["camera"] == 2, "x"] += shift
        today = replace(
            both,
            table=table,
            identity=None,
            rig=replace(both.rig, names=names, size=both.rig.size / 2),
        )
        saved(today, Path(folder), units_per_metre=None)
        edit(Path(folder), cameras={name: {"size": today.rig.size[0].tolist()} for name in names})

    result, done = ran(sgccca, "tuesday", "--like", monday, "-o", "out")
    assert ("calibrate" in done, result["warnings"]) == (False, [])
    before, after = site_of(monday), site_of("out/rig")
    for name, zone in before.zones.items():
        assert zone.hausdorff_distance(after.zones[name]) < 0.002
    pixel, camera = torch.tensor([[600.0, 500]]), torch.tensor([1])
    old, new = read_rig(monday).rig, read_rig("out/rig").rig
    ground = old.to_ground(pixel, camera) + old.origin[0]
    assert np.allclose(new.to_ground(pixel / 2, camera) + new.origin[0], ground)
    assert "give each day its own -o" in sgccca("run", "knocked", "--like", "out", "-o", "out")[2]

    with pytest.warns(InputWarning) as warned:
        sgccca("run", "knocked", "--like", "out", "-o", "next")
    moved = [str(warning.message) for warning in warned if "moved since" in str(warning.message)]
    assert [message.split()[1] for message in moved] == ['"c2_0602"']


def test_what_no_camera_recorded_is_not_taken_for_an_empty_room(sgccca, tmp_path, monkeypatch):
    truth, _ = filmed(tmp_path, ["a.mp4", "b.mp4"], monkeypatch, frames=30)
    cameras = as_filmed(truth, "ab")
    for index, (name, camera) in enumerate(cameras.items()):
        Path(name).mkdir()
        camera["video"] = name
        for start, frames in (("100000", range(10)), ("100100", range(10, 14 + 16 * index))):
            pictures = (numbered(1024 * index + frame, (192, 108)) for frame in frames)
            write_video(Path(name, f"20260601_{start}.mp4"), pictures, rate=2, preset="ultrafast")
    Path("rig.yaml").write_text(yaml.safe_dump({"cameras": cameras, "units_per_metre": 1}))
    ran(sgccca, ".", "-o", "out")
    occupancy, page = pd.read_csv("out/occupancy.csv"), Path("out/report.html").read_text("utf-8")
    assert occupancy["time"].tolist() == [*range(5), *range(60, 70)]
    assert occupancy["people"].all()
    assert "Nothing was recorded for 55 s" in page
    assert "Camera “a” has no pictures for 8 s" in page
    assert str(tmp_path) not in page


def test_the_summary_names_no_folder_however_it_is_spelt(tmp_path):
    (folder := Path("clients", "Smith, J (shop): 2")).mkdir(parents=True)
    for spelt in (folder, tmp_path / folder, Path("..", tmp_path.name, folder)):
        said = f'{spelt / "a.mp4"}: at 3 m/s; see "{spelt / "rig.yaml"}" and/or {"x" * 300}/y'
        assert without_folders(said) == f'a.mp4: at 3 m/s; see "rig.yaml" and/or {"x" * 300}/y'


def test_the_answers_on_a_real_detector_are_near_the_labels(real_data, tmp_path, monkeypatch):
    monkeypatch.setenv("SGCCCA_DATA", str(real_data))  # the test has left the checkout
    (people, labelled), zones, ways = compared(tmp_path)
    assert abs(people - labelled) <= 1
    assert zones["ours"].sum() == pytest.approx(zones["frames"].sum(), rel=0.05)
    assert ways["ours"].sum() == pytest.approx(ways["labels"].sum(), rel=0.08)
