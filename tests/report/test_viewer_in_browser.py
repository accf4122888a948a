"""Tracks that are the simulator's identities, with errors in three frames, and a pause."""

from dataclasses import replace
from urllib.parse import quote

import pandas as pd
import pytest
from PIL import Image

from sgccca.io.own_rig.writer import write_rig
from sgccca.pipeline import saved
from sgccca.report.rig_page import write_rig_report
from sgccca.simulate import simulate
from tests.report.viewer import frame_of, go_to, pinned, text_of

MARKUP = "</script><b>a&b"
NAMES = (MARKUP, "01", "no", *"defghijkl")
SPLIT, UNSURE, SWITCH, NESTED = 5, 8, 12, 17  # frames
RATE, LAST = 5, 119  # frames a second, and the one frame after the pause


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder, recording = tmp_path_factory.mktemp("viewer"), simulate(0, 20, cameras=12)
    write_rig(replace(recording, rig=replace(recording.rig, names=NAMES)), folder / "rig")
    rows = pd.read_csv(folder / "rig/detections.csv", dtype={"camera": str})
    rows["id"] = rows["id"].map({who: n for n, who in enumerate(rows["id"].value_counts().index)})
    rows = rows.assign(track=(rows["id"] + 10).astype(str), confidence=0.99)
    rows.loc[rows.query("frame == @SPLIT and id == 0").index[0], ["track", "confidence"]] = (
        "70",
        0.3,
    )
    rows.loc[rows.eval("frame == @UNSURE and id == 2"), "confidence"] = 0.4
    rows.loc[rows.eval("frame >= @SWITCH and id == 1"), "track"] = MARKUP
    nested = pd.DataFrame(
        [(200, 200, 40, 80, "80", 80), (100, 100, 400, 400, "81", 81), (0, 0, 50, 50, None, -1)],
        columns=[*"xywh", "track", "id"],
    ).assign(frame=NESTED, camera="no", confidence=0.9)
    rows = pd.concat([rows.query("frame != @NESTED or camera != 'no'"), nested])
    rows.loc[rows["frame"] == 19, "frame"] = LAST
    rows.to_csv(folder / "tracks.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(saved, "_WINDOW_BOXES", len(rows) // 2 + 1)
        write_rig_report(folder / "rig", folder / "tracks.csv", folder / "page.html")
    return folder / "page.html", rows, recording.rig.size[2, 0].item()


@pytest.fixture
def page(made, page_in_browser):
    return page_in_browser(made[0])


def test_twelve_cameras_and_the_map_with_its_axes_fit_a_laptop(page):
    assert page.evaluate("[document.documentElement.scrollWidth, document.body.scrollHeight]") == [
        1366,
        768,
    ]
    places = page.locator("#viewer-cameras svg, .map").evaluate_all(
        "all => all.map(shape => shape.getBoundingClientRect().toJSON())"
    )
    assert len(places) == 13
    assert all(p["width"] > 160 and p["right"] <= 1366 and p["bottom"] <= 768 for p in places)
    assert page.locator(".map .axis.x").count() >= 2
    assert {"x (m)", "y (m)", "0"} <= set(page.locator(".map .axis").all_text_contents())

    page.get_by_role("button", name="no", exact=True).click()
    assert page.locator("#viewer-cameras svg:visible").bounding_box()["height"] > 400


def test_numbers_and_colours_follow_the_tracks_and_text_stays_text(page, made):
    colours = set()
    for frame in (0, SPLIT, SWITCH, NESTED):
        go_to(page, f"t={frame / RATE}")
        boxes = page.locator(".box[data-person]").evaluate_all(
            "all => all.map(box => [box.dataset.person, getComputedStyle(box).color])"
        )
        tracks = made[1].loc[made[1]["frame"] == frame, "track"].dropna()
        assert sorted(name for name, _ in boxes) == sorted(tracks)
        assert len({colour for _, colour in boxes}) == tracks.nunique()
        assert page.locator("#viewer-people tr").count() == tracks.nunique()
        colours |= set(map(tuple, boxes))
    assert len(colours) == len(dict(colours))
    assert page.locator(".box.left-out").count() == 1
    assert page.locator("#viewer-cameras figcaption").all_text_contents() == list(NAMES)
    assert page.locator("#viewer-people .chip", has_text=MARKUP).count() == 1
    assert page.locator("b").count() == 0


def test_keys_work_wherever_the_focus_is_and_a_pin_lasts(page, made):
    for number, place in enumerate(["h1", "#viewer-least button", "#viewer-slider"], 1):
        page.locator(place).first.focus()
        page.keyboard.press("ArrowRight")
        assert frame_of(page) == number
    page.keyboard.type("11")
    page.keyboard.press("ArrowLeft")
    assert (frame_of(page), pinned(page)) == (2, ["11"])
    assert page.locator(".box.picked").count() == len(made[1].query("frame == 2 and track == '11'"))
    assert page.locator(".trail").get_attribute("d").count("L") == SWITCH - 1

    page.keyboard.press("Shift+ArrowRight")
    assert "not in this frame" in text_of(page, "findings")
    page.keyboard.press("ArrowDown")
    assert len(pinned(page)) == 1
    page.keyboard.press("Escape")
    assert (pinned(page), page.locator(".faded, .trail").count()) == ([], 0)


def test_a_small_box_can_be_picked_under_a_large_one(page, made):
    go_to(page, f"t={NESTED / RATE}")
    picture = page.get_by_role("img", name="no", exact=True).bounding_box()
    scale, picked = picture["width"] / made[2], []
    for _ in range(3):
        page.mouse.click(picture["x"] + 220 * scale, picture["y"] + 260 * scale)
        picked += [pinned(page)]
    assert picked == [["80"], ["81"], []]


def test_errors_and_doubts_are_marked_explained_and_reached(page):
    page.locator("#viewer-worst button").first.click()
    assert frame_of(page) == SWITCH
    assert text_of(page, "findings") == f"×{MARKUP} was 11 before"
    page.keyboard.press("Shift+E")
    assert frame_of(page) == SPLIT
    assert page.locator(".box.wrong").get_attribute("data-person") == "70"
    assert text_of(page, "findings").endswith("is really 10")
    cells = page.locator("#viewer-people .doubtful td").all_text_contents()
    assert cells == ["70", "1", "30%", "×split"]
    page.locator("#viewer-people .doubtful").click()
    camera = page.locator("figure:has(.in-question) button").text_content()
    said = f"The box in {camera} is in question. No other camera confirms it. It matches"
    assert said in text_of(page, "findings")
    assert "only part of them" not in text_of(page, "findings")
    go_to(page, f"t={UNSURE / RATE}&person=12")  # whose boxes all match
    assert "only part of them" in text_of(page, "findings")


def test_the_address_keeps_the_moment_and_the_pin_and_nobody_is_pinned_by_mistake(page):
    page.keyboard.press("Shift+ArrowRight")
    page.keyboard.type("10")
    assert page.evaluate("location.hash") == "#t=2&person=10"
    page.reload()
    page.wait_for_selector("[aria-busy=false]")
    assert (frame_of(page), pinned(page)) == (10, ["10"])
    page.keyboard.type("119")
    assert (pinned(page), "the number 119" in text_of(page, "message")) == (["10"], True)

    go_to(page, f"person={quote(MARKUP)}")
    assert (frame_of(page), pinned(page)) == (SWITCH, [MARKUP])
    go_to(page, "t=1&person=99")
    assert (frame_of(page), pinned(page), "the number 99" in text_of(page, "message")) == (
        5,
        [],
        True,
    )
    go_to(page, "t=500")
    assert (frame_of(page), text_of(page, "message")) == (
        LAST,
        "This page has boxes only from 0 s to 24 s.",
    )


def test_a_pause_is_a_gap_in_the_timeline(page):
    filled = page.locator("#viewer-marks .present").evaluate(
        """(bars) => [0.05, 0.5, 0.998].map((share) =>
          bars.isPointInFill(new DOMPoint(share * bars.ownerSVGElement.clientWidth - 0.5, 19)))"""
    )
    assert filled == [True, False, True]
    go_to(page, "t=12")
    assert (text_of(page, "status"), page.locator(".box").count()) == ("12.0 s · nobody", 0)
    page.keyboard.press("ArrowRight")
    assert frame_of(page) == LAST


def test_playback_keeps_real_time_at_the_chosen_speed(page):
    page.clock.install(time=0)
    page.clock.pause_at(1000)
    for speed, frame in (("1", 5), ("2", 15)):
        page.locator("#viewer-speed").select_option(speed)
        page.locator("#viewer-play").click()
        page.clock.run_for(1000)
        page.keyboard.press("Space")
        assert frame_of(page) == frame


def test_the_plan_is_the_map_and_the_clock_is_the_walls(sgccca, tmp_path, page_in_browser):
    Image.new("RGB", (400, 200), "white").save(tmp_path / "floor.png")
    (tmp_path / "rig.yaml").write_text(
        """
        fps: 2
        units_per_metre: 1
        cameras:
          top:
            size: [100, 100]
            start: 2026-06-01T23:59:58+09:00
            homography: [[1, 0, 0], [0, -1, 0], [0, 0, 1]]
        plan: {image: floor.png, points: [[0, 0, 0, 0], [400, 0, 0, 20], [0, 200, 10, 0]]}
        zones: {<b>till: {plan: [[200, 100], [400, 100], [400, 200], [200, 200]]}}
        lines: {入口: [[0, 5], [10, 5]]}
        """
    )
    rows = "".join(f"{frame},top,1,1,5,9,3,7.5,15\n" for frame in range(8))
    (tmp_path / "detections.csv").write_text(
        f"frame,camera,x,y,w,h,track,ground_x,ground_y\n{rows}"
    )
    assert (
        sgccca("report", tmp_path, tmp_path / "detections.csv", "-o", tmp_path / "p.html")[0] == 0
    )
    page = page_in_browser(tmp_path / "p.html", "#t=3")
    assert text_of(page, "status") == "2026-06-02 00:00:01.0 · frame 6 · 1 person"
    plan, *shapes = (
        page.locator(f".map {one}").bounding_box()
        for one in ("image", ".dot circle", ".zone", ".line")
    )
    middles = [
        (shape[axis] + shape[side] / 2 - plan[axis]) / plan[side]
        for shape in shapes
        for axis, side in (("x", "width"), ("y", "height"))
    ]
    assert middles == pytest.approx([0.75, 0.75, 0.75, 0.75, 0.25, 0.5], abs=0.01)
    assert page.locator(".of-zone, .of-line").all_text_contents() == ["<b>till", "入口"]
