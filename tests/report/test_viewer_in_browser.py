"""Tracks that are the simulator's identities, with errors planted in three frames."""

from dataclasses import replace

import pandas as pd
import pytest

from sgccca.io.own_rig.writer import write_rig
from sgccca.report.rig_page import write_rig_report
from sgccca.simulate import simulate

MARKUP = "</script><b>a&b"
NAMES = (MARKUP, "01", "no", *"defghijkl")
SPLIT, SWITCH, NESTED = 5, 12, 17  # frames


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
    rows.loc[rows.eval("frame >= @SWITCH and id == 1"), "track"] = MARKUP
    nested = pd.DataFrame(
        [(200, 200, 40, 80, "80", 80), (100, 100, 400, 400, "81", 81), (0, 0, 50, 50, None, -1)],
        columns=[*"xywh", "track", "id"],
    ).assign(frame=NESTED, camera="no", confidence=0.9)
    rows = pd.concat([rows.query("frame != @NESTED or camera != 'no'"), nested])
    rows.to_csv(folder / "tracks.csv", index=False)
    write_rig_report(folder / "rig", folder / "tracks.csv", folder / "page.html")
    return folder / "page.html", rows, recording.rig.size[2, 0].item()


@pytest.fixture
def page(made, page_in_browser):
    page = page_in_browser(made[0])
    page.set_viewport_size({"width": 1366, "height": 768})
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page


def frame_of(page):
    return int(page.locator("#viewer-status").text_content().split()[1])


def pinned(page):
    return page.locator("#viewer-people .picked td:first-child").all_text_contents()


def test_twelve_cameras_and_the_map_with_its_axes_fit_a_laptop(page):
    assert page.evaluate("[document.documentElement.scrollWidth, document.body.scrollHeight]") == [
        1366,
        768,
    ]
    places = page.locator("#viewer-cameras svg, #viewer-map").evaluate_all(
        "all => all.map(shape => shape.getBoundingClientRect().toJSON())"
    )
    assert len(places) == 13
    assert all(p["width"] > 160 and p["right"] <= 1366 and p["bottom"] <= 768 for p in places)
    assert page.locator("#viewer-map .axis.x").count() >= 2
    assert {"x (m)", "y (m)", "0"} <= set(page.locator("#viewer-map .axis").all_text_contents())

    page.get_by_role("button", name="no", exact=True).click()
    assert page.locator("#viewer-cameras svg:visible").bounding_box()["height"] > 400


def test_numbers_and_colours_follow_the_tracks_and_text_stays_text(page, made):
    colours = set()
    for frame in (0, SPLIT, SWITCH, NESTED):
        page.locator("#viewer-slider").fill(str(frame))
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
    assert "not in this frame" in page.locator("#viewer-detail").text_content()
    page.keyboard.press("ArrowDown")
    assert len(pinned(page)) == 1
    page.keyboard.press("Escape")
    assert (pinned(page), page.locator(".faded, .trail").count()) == ([], 0)
    page.keyboard.press("Space")
    page.locator("#viewer-status", has_not_text=f"Frame {SWITCH} ").wait_for()


def test_a_small_box_can_be_picked_under_a_large_one(page, made):
    page.locator("#viewer-slider").fill(str(NESTED))
    picture = page.get_by_role("img", name="no", exact=True).bounding_box()
    scale, picked = picture["width"] / made[2], []
    for _ in range(3):
        page.mouse.click(picture["x"] + 220 * scale, picture["y"] + 260 * scale)
        picked += [pinned(page)]
    assert picked == [["80"], ["81"], []]


def test_errors_and_doubts_are_marked_explained_and_reached(page):
    page.locator("#viewer-worst button").first.click()
    assert frame_of(page) == SWITCH
    assert page.locator("#viewer-detail").text_content() == f"×{MARKUP} was 11 before"
    page.keyboard.press("Shift+E")
    assert frame_of(page) == SPLIT
    assert page.locator(".box.wrong").get_attribute("data-person") == "70"
    assert page.locator("#viewer-detail").text_content().endswith("is really 10")
    cells = page.locator("#viewer-people .doubtful td").all_text_contents()
    assert cells == ["70", "1", "30%", "?or 10 ×split"]
