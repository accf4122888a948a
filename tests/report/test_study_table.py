"""`table` and `plot`: which runs are averaged, and how the result is written."""

import csv
import json
import os
import shutil

import pytest

from sgccca.errors import InputWarning
from sgccca.io.runs import find_runs
from sgccca.report import figures
from sgccca.study.groups import group_runs
from tests.report.made import made_run
from tests.runs import SMALL


@pytest.fixture
def rows(sgccca, tmp_path):
    def read(*words):
        status, output, errors = sgccca("table", tmp_path, "--json", *words)
        assert status == 0, errors
        return json.loads(output)["rows"]

    return read


def test_means_over_seeds_then_over_setups(rows, sgccca, tmp_path):
    for seed, (first, second) in enumerate([(0.6, 0.9), (0.7, 0.8), (0.8, 1.0)]):
        made_run(tmp_path / f"a{seed}", first, seed, {"setup.held_out": "a"}, setup="S1")
        made_run(tmp_path / f"b{seed}", second, seed, {"setup.held_out": "b"}, setup="S2")
    found = {row["setup"]: list(row["metrics"]["ari"].values()) for row in rows()}
    expected = {"S1": [0.7, 0.1, 3], "S2": [0.9, 0.1, 3], "mean": [0.8, 0.0075**0.5, 3]}
    assert found == {setup: pytest.approx(values) for setup, values in expected.items()}
    lines = sgccca("table", tmp_path, "--metrics", "ari")[1].splitlines()
    cells = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    assert cells[2:4] == [["S1", "sgc", "3", "70.0 ± 10.0"], ["S1", "sgc (quoted)", "", "85.7"]]


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"protocol": "paper"}, "paper"),
        ({"features": "osnet"}, "osnet"),
        ({"calibration": "self"}, "sgc data.calibration=self"),
        ({"labels": "corrected"}, "sim (test set 2)"),
        ({"labels": "b", "settings": {"data.rig": "b"}}, "sim data.rig=b"),
        ({"settings": {"setup.rigs.train": 5}}, "sgc setup.rigs.train=5"),
        ({"settings": {"encoder": "onnx:b"}}, "encoder=onnx:b"),
        ({"settings": {"training.optimizer.lr": 0.1}}, "sgc training.optimizer.lr=0.1"),
        ({"settings": {"trainer.gradient_clip_val": 1}}, "sgc trainer.gradient_clip_val=1"),
        ({"settings": {"callbacks.early.patience": 2}}, "sgc callbacks.early.patience=2"),
        ({"extra": {"inputs": "a", "pair_protocol": "test_to_test"}}, "pair_protocol=test_to_test"),
        ({"extra": {"inputs": "b"}}, "sgc (data 2)"),
        ({"extra": {"inputs": "a", "command": "evaluate"}}, "sgc weights=trained"),
    ],
)
def test_runs_that_differ_are_not_averaged(rows, sgccca, tmp_path, change, shown):
    made_run(tmp_path / "a", 0.6, 0, extra={"inputs": "a"})
    made_run(tmp_path / "b", 0.8, 1, **change)
    assert sorted(row["seeds"] for row in rows()) == [["0"], ["1"]]
    assert shown in sgccca("table", tmp_path)[1]


def test_versions_of_one_setup_have_no_mean(rows, tmp_path):
    for frames in (20, 40):
        made_run(tmp_path / str(frames), 0.5, 0, {"setup.frames": frames}, labels=str(frames))
    assert [row["setup"] for row in rows()] == ["sim setup.frames=20", "sim setup.frames=40"]


def test_what_changes_no_result_parts_no_runs(rows, sgccca, tmp_path):
    old = {"data.root": "/a", "setup.root": "/a", "setup._target_": "sgccca.old.read"}
    new = {"data.root": "/b", "setup.root": "/b", "setup._target_": "sgccca.new.read"}
    new |= {"logger.mode": "offline", "threads": 2, "callbacks.stress.tau": 0.1}
    made_run(tmp_path / "old", 0.6, 0, old | {"method.limit": 1.0})
    tracking = {"idf1": 0.5, "hota": None, "id_switches": 1234}
    made_run(tmp_path / "new", 0.8, 1, new | {"method.limit": 1}, {"inputs": "a"}, tracking)
    assert [row["seeds"] for row in rows()] == [["0", "1"]]
    table = sgccca("table", tmp_path, "--metrics", "ap,id_switches")[1]
    assert "| 70.0 ± 14.1 | 1234.0 (1)" in table


def test_a_repeated_seed_and_an_unfinished_job_are_left_out_aloud(rows, sgccca, tmp_path):
    os.utime(made_run(tmp_path / "z-older", 0.6) / "metrics.json", (0, 0))
    made_run(tmp_path / "newer", 0.8)
    (made_run(tmp_path / "killed", 0.1, seed=1) / "metrics.json").unlink()
    with pytest.warns(InputWarning) as warnings:
        (row,) = rows()
    assert row["metrics"]["ari"] == {"mean": pytest.approx(0.8), "deviation": None, "seeds": 1}
    killed, older = (str(warning.message) for warning in warnings)
    assert "killed: has not finished" in killed
    assert "z-older: is left out" in older
    assert "other results" in older
    with pytest.warns(InputWarning):
        sgccca("report", tmp_path, "-o", tmp_path / "page.html")
    with pytest.warns(InputWarning):
        table = sgccca("table", tmp_path, "--format", "latex")[1]
    assert killed in table
    assert killed in (tmp_path / "page.html").read_text()


def test_checkpoints_are_grouped_by_the_runs_that_made_them(rows, sgccca, tmp_path):
    """Each training replaces the last, so nothing can be looked up at the checkpoint's path."""
    words, trained = [*SMALL, "trainer.max_epochs=1"], tmp_path / "trained"
    for seed, rate in enumerate([0.1, 0.1, 0.2]):
        sgccca(
            "train",
            *words,
            f"seed={seed}",
            f"training.optimizer.lr={rate}",
            f"output_dir={trained}",
        )
        sgccca(
            "evaluate", *SMALL, f"checkpoint={trained}/best.ckpt", f"output_dir={tmp_path}/{seed}"
        )
        shutil.rmtree(trained)
    key = "checkpoint.training.optimizer.lr"
    found = [(row["settings"], row["seeds"]) for row in rows()]
    assert found == [({key: "0.1"}, ["0", "1"]), ({key: "0.2"}, ["2"])]


def test_a_row_says_what_its_checkpoint_was_trained_on_and_shows_no_checksum(rows, tmp_path):
    for place, (setup, checksum) in enumerate([("S1", "3fa9"), ("S2", "77b0"), ("S2", "c0de")]):
        made_with = {"training": {"batch_size": 48}, "checksum of boxes and identities": checksum}
        extra = {"command": "evaluate", "checkpoint": made_with}
        made_run(tmp_path / str(place), 0.5, extra=extra, trained_on={"setup": setup, "seed": 0})
    assert [row["name"] for row in rows()] == [
        "sgc (trained on S1)",
        "sgc (trained on S2, training data 1)",
        "sgc (trained on S2, training data 2)",
    ]


def test_an_encoder_that_the_method_did_not_read_is_named_as_the_trackers(rows, tmp_path):
    for name, settings in {"a": {}, "b": {"encoder": "hf:b"}}.items():
        made_run(tmp_path / name, 0.5, 0, settings, method="distance", features="boxes")
    assert [row["name"] for row in rows()] == ["distance", "distance tracker_encoder=hf:b"]


def test_seeds_on_different_gpus_are_averaged(rows, tmp_path):
    for seed, devices in enumerate([[0], [1], 1]):
        made_run(tmp_path / str(seed), 0.5, seed, {"trainer.devices": devices})
    assert [row["seeds"] for row in rows()] == [["0", "1", "2"]]


def test_runs_below_a_run_count_too(rows, tmp_path):
    shutil.copytree(made_run(tmp_path / "below", 0.5, 1), tmp_path, dirs_exist_ok=True)
    made_run(tmp_path / "further" / "below", 0.5, 2)
    shutil.rmtree(tmp_path / "below")
    assert [row["seeds"] for row in rows()] == [["1", "2"]]


def test_a_run_of_the_first_release_without_its_configuration(sgccca, repository):
    status, output, _ = sgccca("table", repository / "tests/formats/1/results", "--metrics", "all")
    assert (status, "| 90.8 " in output, "| 0.84 " in output) == (0, True, True)


def test_users_text_stays_text(sgccca, tmp_path):
    made_run(tmp_path / "a", 0.5, 0, {"method.shift": -1}, method="=1+1", setup="007")
    made_run(tmp_path / "b", 0.25, 0, {"method.shift": "a;@b"}, method="=1+1", setup="007")
    made_run(tmp_path / "c", 0.5, method="a|b<i>", setup="8e3")
    output = sgccca("table", tmp_path, "--format", "csv", "--metrics", "ari")[1]
    keys = ("setup", "method", "method.shift", "ari_mean", "ari_deviation")
    assert [[row[key] for key in keys] for row in csv.DictReader(output.splitlines())] == [
        ["007", "'=1+1", "-1", "0.5", ""],
        ["007", "'=1+1", "a;@b", "0.25", ""],
        ["8e3", "a|b<i>", "", "0.5", ""],
    ]
    assert '"a;@b"' in output
    markdown = sgccca("table", tmp_path)[1]
    assert all(text in markdown for text in ("| 007 ", "| 8e3 ", r"a\|b\<i>"))


@pytest.mark.parametrize(
    ("words", "file", "content", "message"),
    [
        (["--metrics", "arri"], None, None, 'did you mean "ari"'),
        (["--metrics", "ami"], None, None, 'no run has a value for "ami"'),
        ([], "config.yaml", "a: [", "config.yaml: is not as a run wrote it"),
        ([], "config.yaml", "data: 3", "is not as a run wrote it"),
    ],
)
def test_bad_input_is_named(sgccca, tmp_path, words, file, content, message):
    folder = made_run(tmp_path / "run", 0.5)
    if file:
        (folder / file).write_text(content)
    status, _, errors = sgccca("table", folder, *words)
    assert (status, message in errors) == (2, True), errors


@pytest.fixture
def sweep(tmp_path):
    for steps in (10, 2):
        for layer, gain in (("gcn", 0), ("$gat", 0.2)):
            for seed in (0, 1):
                settings = {"method.steps": steps, "method.layer": layer}
                folder = tmp_path / "runs" / f"{steps}{layer}{seed}"
                made_run(folder, steps / 20 + gain + seed / 10, seed, settings)
    return tmp_path / "runs"


def test_a_sweeps_figure_has_a_line_for_each_other_setting(sweep):
    groups = group_runs(find_runs([sweep]))
    drawn = figures._sweep("method.steps", figures._series(groups, "method.steps"), ["ari"])
    lines = {bars.get_label(): bars[0].get_xydata() for bars in drawn.figure.axes[0].containers}
    assert {label: points.ravel().tolist() for label, points in lines.items()} == {
        "sgc method.layer=gcn on sim": pytest.approx([2, 15, 10, 55]),
        "sgc method.layer=$gat on sim": pytest.approx([2, 35, 10, 75]),
    }


def test_plot_writes_each_figure_twice(sgccca, sweep, tmp_path):
    assert sgccca("plot", sweep, "-o", tmp_path / "out", "--metrics", "ari")[0] == 0
    for name in ("methods", "sweep-method.layer", "sweep-method.steps"):
        assert (tmp_path / "out" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        pdf = (tmp_path / "out" / f"{name}.pdf").read_bytes()
        assert (pdf[:4], b"/Type3" in pdf) == (b"%PDF", False)
    assert "seeds 0, 1" in (tmp_path / "out" / "captions.md").read_text()
    assert "is no folder" in sgccca("plot", sweep, "-o", tmp_path / "out" / "captions.md")[2]
