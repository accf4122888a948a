import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from PIL import Image

from benchmarks.footage import write_video
from sgccca.core.recording import Footage, Recording
from sgccca.geometry.rig import Camera, Rig
from sgccca.io.own_rig import RigConfig, read_rig, read_rig_config, write_rig_config
from sgccca.site import Site
from sgccca.site.layout import mapped
from sgccca.video.empty_view import empty_view
from tests.detect.made import filmed
from tests.site.made import as_filmed, ran

TO_PLAN = np.array([[40.0, 0, 450], [0, -40, 300], [0, 0, 1]])
MARKS = np.array([[-2.0, -2], [2, -2], [2, 2], [-2, 2], [0.5, 0]])
NAME = '<b>レジ: "1"</script>'


@pytest.fixture(autouse=True)
def beside_a_plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (900, 600), "white").save("floor plan.png")


def click(page, pane, points):
    for x, y in points:
        on_screen = (
            "(svg, [x, y]) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM()).toJSON()"
        )
        spot = page.locator(f"#{pane}").evaluate(on_screen, [float(x), float(y)])
        page.mouse.click(spot["x"], spot["y"])


def seen_by(rig, camera, ground):
    straight = mapped(rig.homography[camera].inverse().numpy(), ground - rig.origin[0].numpy())
    return rig.distort(torch.from_numpy(straight), torch.full((len(ground),), camera)).numpy()


def match(page, pixels):
    for pixel, on_plan in zip(pixels, mapped(TO_PLAN, MARKS), strict=True):
        click(page, "camera", [pixel])
        click(page, "floor", [on_plan])


def test_draw_paste_run_and_read_the_answers(sgccca, page_in_browser, tmp_path, monkeypatch):
    truth, _ = filmed(tmp_path, ["door.mp4", "desk.mp4"], monkeypatch, frames=50)
    start = {"start": "2026-06-01T10:00:00+09:00"}
    cameras = {name: own | start for name, own in as_filmed(truth, ["door", "desk"]).items()}
    Path("rig.yaml").write_text(yaml.safe_dump({"cameras": cameras, "units_per_metre": 1}))
    ran(sgccca, ".", "-o", "out")
    page, rig = page_in_browser(tmp_path / "out" / "report.html"), read_rig("out/rig").rig
    assert "Monday 1 June 2026, 10:00:00 to 10:00:25" in page.inner_text("header")
    assert "No area is drawn" in page.inner_text("#limits")

    page, door = page_in_browser(tmp_path / "out" / "draw.html"), rig.names.index("door")
    page.click("#cameras >> text=door")
    page.click("text=Counted area")
    click(page, "floor", [(0, 0), (999, 0), (999, 999), (0, 999), (0, 0)])
    page.click("button:text-is('Zone')")
    click(page, "camera", seen_by(rig, door, MARKS[:4]))
    page.keyboard.press("Enter")
    page.keyboard.type(NAME)
    page.set_input_files("#file", "floor plan.png")
    page.wait_for_selector("#floor image")
    match(page, seen_by(rig, door, MARKS))
    page.click("button:text-is('Line')")
    click(page, "floor", mapped(TO_PLAN, np.array([[0, -5], [0, 5]])))
    page.keyboard.type("no")
    assert page.is_enabled("#copy")
    with Path("out/rig/rig.yaml").open("a", encoding="utf-8") as file:
        file.write(pasted := page.input_value("#yaml"))
    Path("floor plan.png").rename("out/rig/floor plan.png")

    result, done = ran(sgccca, ".", "-o", "out")
    assert done == ["track", "count", "report", "draw"]
    site = Site.of(read_rig_config("out/rig"), rig)
    assert site.zones[NAME].bounds == pytest.approx((-2, -2, 2, 2), abs=0.1)
    assert site.lines["no"] == pytest.approx(np.array([[0, -5], [0, 5]]), abs=0.15)
    assert site.forward("no") == pytest.approx([1, 0], abs=0.02)
    paths = pd.read_csv("out/trajectories.csv")
    on_plan = mapped(TO_PLAN, paths[["ground_x", "ground_y"]].to_numpy())
    assert paths[["plan_x", "plan_y"]].to_numpy() == pytest.approx(on_plan, abs=6)
    assert page_in_browser(tmp_path / "out" / "draw.html").input_value("#yaml") == pasted

    page = page_in_browser(tmp_path / "out" / "report.html")
    stays, ways = pd.read_csv("out/stays.csv"), pd.read_csv("out/crossings.csv")["direction"]
    assert page.inner_text("#people") == str(result["people"])
    assert page.locator("#visits .person").count() == result["people"]
    assert page.locator("#visits .zone").count() == len(stays) > 0
    assert page.locator("#zones tbody tr > *").all_inner_texts()[:2] == [
        NAME,
        str(stays["track"].nunique()),
    ]
    east, west = (int((ways == way).sum()) for way in (1, -1))
    assert page.locator(".crossings b").all_inner_texts() == [str(east), str(west)]
    assert "To the right" in page.locator(".crossings p").first.inner_text()
    assert len(re.findall("data:image", page.content())) == 2  # the plan and the heat
    stay = stays.sort_values(["track", "start"]).iloc[0]
    link = page.locator(f"#visits .zone[href$='person={stay['track']}']").first.get_attribute(
        "href"
    )
    assert float(re.match(r"viewer.html#t=([\d.]+)", link)[1]) == pytest.approx(
        stay["start"], abs=0.06
    )
    page.hover("#occupancy svg")
    assert re.fullmatch(r"10:00:1\d\n\d+ (person|people)", page.inner_text("#tip"))
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def lensed():
    lens = np.array([[700.0, 0, 640], [0, 700, 360], [0, 0, 1]])
    pose = np.array([[1.0, 0, 0, 0], [0, -0.8, -0.6, 0], [0, 0.6, -0.8, 6]])
    bent = {"intrinsics": lens, "distortion": np.array([-0.2, 0.05, 0, 0])}
    return Camera("=door", (1280, 720), projection=lens @ pose, **bent)


def test_matched_points_pass_through_the_lens_or_calibrate_a_camera(sgccca, page_in_browser):
    rig = Rig.from_cameras([camera := lensed()])
    for name, own in (("known", camera), ("new", replace(camera, projection=None))):
        write_rig_config(RigConfig(Path("x.yaml"), (own,), units_per_metre=1), Path(name))
        assert sgccca("draw", name, "-o", "draw.html")[0] == 0
        page = page_in_browser(Path("draw.html"))
        page.set_input_files("#file", "floor plan.png")
        page.wait_for_selector("#floor image")
        match(page, seen_by(rig, 0, MARKS))
        if name == "known":
            points = np.array(yaml.safe_load(page.input_value("#yaml"))["plan"]["points"])
            assert points[:, 2:] == pytest.approx(MARKS, abs=0.04)
            back = page.evaluate("(marks) => marks.map(cameras[0].fromGround)", MARKS.tolist())
            assert back == pytest.approx(seen_by(rig, 0, MARKS), abs=0.5)
            page.click("button:text-is('Zone')")
            click(page, "floor", [(99, 99), (300, 300), (300, 99), (99, 300), (99, 99)])
            assert ("crosses itself" in page.inner_text("#faults"), page.is_enabled("#copy")) == (
                True,
                False,
            )
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as("points.csv")
    words = "--points", "points.csv", "--plan", "floor plan.png", "-o", "done"
    assert sgccca("calibrate", "new", *words)[0] == 0
    found = Rig.from_cameras(read_rig_config("done").cameras)
    pixels = torch.from_numpy(seen_by(rig, 0, MARKS))
    on_plan = found.to_ground(pixels, torch.zeros(5, dtype=int)).numpy()
    assert on_plan == pytest.approx(mapped(TO_PLAN, MARKS), abs=3)


def test_the_empty_view_loses_who_walks_and_who_is_boxed(tmp_path):
    pictures = np.full((20, 64, 96, 3), 40, np.uint8)
    pictures[:17, 10:30, 10:20] = 250  # someone who sits for most of the time
    for frame, picture in enumerate(pictures):
        picture[40:60, 4 * frame : 4 * frame + 10] = 250  # and someone whom the detector misses
    write_video(tmp_path / "a.mp4", pictures, rate=2)
    table = pd.DataFrame(
        {"frame": range(17), "camera": 0, "x": 10.0, "y": 10.0, "w": 10.0, "h": 20.0}
    )
    rig = Rig.from_cameras([Camera("a", (96, 64))])
    recording = Recording(rig, table, footage={"a": Footage(tmp_path / "a.mp4")})
    assert np.asarray(empty_view(recording, 0, np.arange(20))).max() < 70
