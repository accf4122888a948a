"""What a run's folder keeps, and what its results say of themselves."""

import shutil
import subprocess
from importlib.metadata import version

import pytest

from sgccca.io.own_rig.writer import write_rig
from sgccca.simulate import simulate
from tests.runs import QUICK, SMALL, metrics_of


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def test_a_later_run_replaces_all_results_or_none(sgccca, tmp_path, monkeypatch):
    words = [*SMALL, f"output_dir={tmp_path}"]
    assert sgccca("evaluate", *words, "method=distance", "save_scores=true")[0] == 0
    first = contents(tmp_path)
    assert sgccca("train", *words, "training.monitor=none")[0] == 2
    seen_at_the_last_write = []

    def full_disk(*_):
        seen_at_the_last_write.append(contents(tmp_path))  # what a kill would leave
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("sgccca.experiment.run.write_metrics", full_disk)
        assert sgccca("evaluate", *words, "method=iterated_hungarian", "save_scores=true")[0] == 2
    assert seen_at_the_last_write == [first]
    assert contents(tmp_path) == first

    sgccca("evaluate", *words, "method=iterated_hungarian", "callbacks.intervals=null")
    left = {name: content for name, content in contents(tmp_path).items() if "lock" not in name}
    assert sorted(left) == ["config.yaml", "metrics.json", "test_answers.parquet"]
    assert b"IteratedHungarian" in left["config.yaml"]


@pytest.mark.parametrize("name", ["config.yaml", "metrics.json", "test_pairs.csv"])
def test_a_users_own_file_is_not_taken_for_an_earlier_result(sgccca, tmp_path, name):
    (tmp_path / name).write_text("mine")
    status, _, errors = sgccca("evaluate", *SMALL, "method=distance", f"output_dir={tmp_path}")
    assert (status, f"{name}: was not written by a run" in errors) == (2, True)
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.filterwarnings("ignore")  # they are stored whether or not Python shows them
def test_what_qualifies_a_result_stays_with_it(sgccca, tmp_path):
    limits = ["setup.recordings.rigs.test=2", "+trainer.limit_test_batches=1"]
    rare = ["trainer.max_epochs=1", "trainer.check_val_every_n_epoch=2"]
    sgccca("train", *SMALL, *limits, *rare, f"output_dir={tmp_path}")
    sgccca("report", tmp_path, "-o", tmp_path / "page.html")
    shown = [
        "".join(metrics_of(tmp_path)["warnings"]),
        (tmp_path / "page.html").read_text(),
        sgccca("compare", tmp_path, tmp_path)[1],
        *(sgccca("table", tmp_path, "--format", kind)[1] for kind in ("markdown", "latex", "csv")),
    ]
    for text in ("limits the test split to 20 of 40 frames", "no epoch was selected"):
        assert [text in place for place in shown] == [True] * len(shown)


def test_results_name_their_code_and_time(sgccca, repository, tmp_path):
    sgccca("train", *SMALL, "trainer.max_epochs=1", f"output_dir={tmp_path}")
    report = metrics_of(tmp_path)
    assert report["version"] == version("sgccca")
    assert 0 < report["seconds"]["training"] < report["seconds"]["total"]
    assert report["objective"]["value"] == pytest.approx(report["val"]["v_measure"])
    if shutil.which("git") and (repository / ".git").exists():
        head = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=repository, text=True)
        assert report["commit"].removesuffix("-dirty") == head.strip()


@pytest.mark.filterwarnings("ignore::sgccca.InputWarning")
def test_weights_that_have_seen_the_test_frames_never_pass_as_held_out(sgccca, tmp_path):
    def protocol(command, name, rig, *words):
        data = ["setup=rig", f"data.rig={tmp_path / rig}", "trainer.max_epochs=1"]
        assert sgccca(command, *QUICK, *data, *words, f"output_dir={tmp_path / name}")[0] == 0
        return metrics_of(tmp_path / name)["run"]["protocol"]

    hall = simulate(0, 40)
    write_rig(hall, tmp_path / "hall")
    write_rig(hall.take(hall.table["frame"].to_numpy() < 20), tmp_path / "excerpt")
    write_rig(simulate(1, 40), tmp_path / "yard")
    first, tuned = (f"checkpoint={tmp_path / name}/best.ckpt" for name in ("first", "tuned"))
    assert protocol("train", "first", "hall") == "held_out"
    assert protocol("train", "tuned", "yard", first) == "held_out"
    assert protocol("evaluate", "a", "hall", tuned) == "held_out"
    assert protocol("evaluate", "b", "excerpt", tuned) == "trained_on_test"
    assert "sgc (trained on yard)" in sgccca("table", tmp_path / "a")[1]
