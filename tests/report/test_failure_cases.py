import json
import shutil
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

from sgccca.core.recording import Footage
from sgccca.core.scenes import split_batch, to_batch
from sgccca.io.runs import ANSWERS_FILE
from sgccca.pipeline.answers import added_columns, answers, for_rows
from sgccca.pipeline.runner import Runner
from sgccca.report.run_answers import read_answers, write_answers
from sgccca.simulate import simulate
from tests.report.made import made_run
from tests.report.viewer import frame_of, go_to


@pytest.fixture
def old_run(repository, tmp_path):
    return shutil.copytree(repository / "tests/formats/1/results", tmp_path / "a run")


@pytest.fixture(scope="module")
def tested():
    recordings = [simulate(0, 6, cameras=2), simulate(1, 9, noise=0.08, projection=True)]
    recordings[1] = replace(recordings[1], name="<i>hard")
    runner = Runner()
    batches = [batch for one in recordings for batch in split_batch(to_batch(one), 2000)]
    return recordings, list(runner.stream(batches))


def test_the_answers_come_back_with_their_cameras_labels_and_pictures(tested, tmp_path):
    recordings, results = tested
    footage = {"c0": Footage({n: tmp_path / f"{n}.png" for n in range(99)}, 2), "c1": Footage("v")}
    write_answers(tmp_path, [replace(recordings[0], footage=footage), recordings[1]], results)
    stored = read_answers(tmp_path)
    assert len(results) > 2
    for given, back in zip(recordings, stored, strict=True):
        assert (back.name, back.rig.names, back.fps) == (given.name, given.rig.names, given.fps)
        torch.testing.assert_close(back.rig.projection, given.rig.projection, equal_nan=True)
        batch = to_batch(given)
        found = for_rows(answers(batch, Runner().infer(batch)), 0, len(given))
        expected = given.table.assign(id=given.identity.numpy(), **added_columns(found))
        columns = ["frame", "camera", "x", "y", "id", "cluster", "confidence", "ground_x"]
        tables = (table[columns].sort_values(columns) for table in (back.table, expected))
        np.testing.assert_allclose(*tables, atol=2e-3)
    assert stored[0].footage["c0"] == Footage({n: tmp_path / f"{n}.png" for n in range(2, 8)}, 2)
    assert stored[0].footage["c1"].source.is_absolute()

    write_answers(tmp_path, recordings, results[:1])
    assert [len(one) for one in read_answers(tmp_path)] == [len(results[0][0])]


def test_a_runs_page_opens_at_its_worst_frame(sgccca, tested, old_run, tmp_path, page_in_browser):
    (easy, hard), results = tested
    Image.new("L", tuple(hard.rig.size[0].int().tolist())).save(picture := tmp_path / "0.png")
    footage = {"c0": Footage(dict.fromkeys(range(9), picture)), "c1": Footage(tmp_path / "gone")}
    write_answers(old_run, [easy, replace(hard, footage=footage)], results)
    with pytest.warns(UserWarning, match='Camera "c1" is shown without its pictures'):
        summary = json.loads(sgccca("report", old_run, "-o", tmp_path / "p.html", "--json")[1])
    worst = summary["failure_cases"][1]["worst_frames"][0]

    page = page_in_browser(tmp_path / "p.html")
    page.keyboard.press("ArrowDown")  # the keys are the page's until the viewer is opened
    page.wait_for_function("() => scrollY > 0")
    page.get_by_role("link", name="See its failure cases").press("Enter")
    page.wait_for_selector("[aria-busy=false]")
    assert frame_of(page) == worst["frame"]
    assert page.locator("#viewer-root").evaluate(
        """(root) => [root, ...root.querySelectorAll("li, button")].every((part) => {
          const { top, bottom } = part.getBoundingClientRect();
          const edge = part.closest("ul")?.getBoundingClientRect().bottom ?? innerHeight;
          return top >= 0 && bottom <= edge;
        })"""
    )
    assert page.locator(".box.wrong").count() == worst["wrong_boxes"]
    assert page.locator("#viewer-cameras image[href]").count() == 1
    assert "<i>hard" in page.locator("#viewer-recording :checked").text_content()
    go_to(page, "cases=1")
    assert page.locator("#viewer-cameras svg").count() == 2
    page.keyboard.press("Escape")
    assert page.locator("#viewer-root").is_hidden()

    for file in (picture, old_run / ANSWERS_FILE):
        assert "is an input" in sgccca("report", old_run, "-o", file)[2]


def test_a_studys_page_links_each_runs_own_cases(sgccca, tested, tmp_path, page_in_browser):
    (easy, hard), results = tested
    split = next(n for n, (batch, _) in enumerate(results) if len(batch.rig) > 2)
    write_answers(made_run(tmp_path / "a", 0.7, seed=0), [easy], results[:split])
    write_answers(made_run(tmp_path / "b", 0.7, seed=1), [hard], results[split:])
    assert sgccca("report", tmp_path, "-o", tmp_path / "p.html")[0] == 0
    page, cameras = page_in_browser(tmp_path / "p.html"), []
    for link in page.locator(".leaderboard .cases a").all():
        link.click()
        page.wait_for_selector("[aria-busy=false]")
        cameras.append(page.locator("#viewer-cameras svg").count())
        page.get_by_role("button", name="Back to the runs").click()
    assert cameras == [len(easy.rig), len(hard.rig)]


def test_a_stretch_of_a_run(sgccca, tested, old_run, tmp_path):
    write_answers(old_run, *tested)
    out = sgccca("report", old_run, "-o", tmp_path / "p.html", "--frames", "6:8", "--json")[1]
    (shown,) = json.loads(out)["failure_cases"]
    assert (shown["recording"], shown["frames_shown"]) == ("<i>hard", 2)


def test_an_older_run_says_how_to_get_its_frames(sgccca, old_run, tmp_path):
    (old_run / "best.ckpt").touch()
    with pytest.warns(UserWarning, match=r"sgccca evaluate setup=\w+ 'checkpoint=.*a run/best"):
        assert sgccca("report", old_run, "-o", tmp_path / "p.html")[0] == 0
    assert "<code>sgccca evaluate setup=" in (tmp_path / "p.html").read_text()
    assert sgccca("report", old_run, "-o", tmp_path / "p.html", "--frames", "0:5")[0] == 2


def test_a_damaged_or_newer_file_is_named(sgccca, tested, old_run, tmp_path):
    write_answers(old_run, *tested)
    path = old_run / ANSWERS_FILE
    rows, content = pq.read_table(path), path.read_bytes()
    for damage, words in (
        (lambda: path.write_bytes(content[:-99]), "is not as a run wrote it"),
        (lambda: pq.write_table(rows.drop_columns("x"), path), "is not as a run wrote it"),
        (lambda: pq.write_table(rows[:0], path), "is not as a run wrote it"),
        (
            lambda: pq.write_table(rows.replace_schema_metadata({"sgccca": '{"format": 2}'}), path),
            "has format 2",
        ),
    ):
        damage()
        status, _, error = sgccca("report", old_run, "-o", tmp_path / "p.html")
        assert (status, f"{ANSWERS_FILE}: {words}" in error) == (2, True)
