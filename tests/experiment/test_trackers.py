"""`tracker=` in runs and studies, and a tracker that the package does not know."""

import json
import shutil

import pandas as pd
import pytest

from examples.own_tracker import Nearest
from sgccca import Tracker
from sgccca.io.runs import Run
from sgccca.study.groups import group_runs
from sgccca.study.selection import best_on_validation
from tests.runs import SMALL, metrics_of

TRACKED = [*(word for word in SMALL if "tracking" not in word), "method=distance"]
CLASS = "examples.own_tracker:Nearest"


def test_an_outside_tracker_by_its_file_and_by_its_class(sgccca, repository, tmp_path):
    ways = {
        "file": ["--config-dir", repository / "examples/conf", "tracker=nearest"],
        "class": [f"tracker={CLASS}"],
        "short": [f"tracker={CLASS}", "+tracker.reach=0.001"],
    }
    for name, words in ways.items():
        assert sgccca("evaluate", *TRACKED, *words, f"output_dir={tmp_path / name}")[0] == 0
    by_file, by_class, short = (metrics_of(tmp_path / name) for name in ways)
    assert (by_file["tracker"], by_file["test"]) == ({"name": "nearest"}, by_class["test"])
    assert short["test"]["idf1"] < 0.2 < 0.5 < by_file["test"]["idf1"]


def test_an_outside_tracker_on_the_command_line_and_in_python(sgccca, tmp_path):
    rig, out = tmp_path / "rig", tmp_path / "out"
    sgccca("simulate", "-o", rig, "--frames", 20)
    sgccca("track", rig, "--tracker", CLASS, "-o", tmp_path / "t.csv")
    for tracker in ("kalman", CLASS):
        said = json.loads(sgccca("run", rig, "--tracker", tracker, "-o", out, "--json")[1])
        assert not said["steps"]["track"]["reused"]
    found = Tracker(rig, tracker=Nearest()).track(pd.read_csv(rig / "detections.csv"))
    for file in (tmp_path / "t.csv", out / "tracks.csv"):
        assert pd.read_csv(file)["track"].tolist() == found["track"].tolist()


def test_a_sweep_selects_on_validation_and_keeps_trackers_apart(sgccca, tmp_path):
    words = "-m", *TRACKED, "tracker=kalman", "tracker.gate=0.001,1.5"
    assert sgccca("evaluate", *words, f"output_dir={tmp_path}")[0] == 0
    folders = sorted(file.parent for file in tmp_path.glob("*/metrics.json"))
    (best,) = best_on_validation(group_runs([*map(Run.read, folders)]), "objective")
    assert (best.choice.settings, best.choice.metric) == ({"tracker.gate": "1.5"}, "idf1")

    old = shutil.copytree(folders[1], tmp_path / "old")  # as version 0.2 wrote it
    report = metrics_of(old)
    report["run"]["seed"] = 1
    del report["tracker"]
    (old / "metrics.json").write_text(json.dumps(report))
    names = [group.name for group in group_runs([Run.read(folders[1]), Run.read(old)])]
    assert names == ["distance tracker=0.2", "distance tracker=kalman"]


def test_validation_chooses_a_threshold_unless_one_is_given(sgccca, real_data, tmp_path):
    words = [*SMALL[:2], "method=distance", "setup=terrace_detr", f"data.root={real_data}"]
    for name, more in (("tuned", []), ("given", ["tracker.min_rank=0"])):
        sgccca("evaluate", *words, "tracker=kalman", *more, f"output_dir={tmp_path / name}")
    tuned, given = metrics_of(tmp_path / "tuned"), metrics_of(tmp_path / "given")
    assert ("tuned" in tuned["tracker"], "tuned" in given["tracker"]) == (True, False)
    assert all(tuned[split]["idf1"] > given[split]["idf1"] + 0.05 for split in ("val", "test"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["tracker=kalmann"], 'did you mean "kalman"'),
        (["tracker.sway=-1"], "tracker.sway is -1"),
        (["tracker.appearance=no"], "give true or false"),
        (["+tracker.gait=1"], 'has no setting "gait"'),
        (["tracker=pathlib:Path"], "is not a tracker"),
        (["method=sgc", "training.monitor=tracking/val_idf1"], "select no epoch"),
    ],
)
def test_bad_settings_are_refused(sgccca, tmp_path, words, message):
    status, _, errors = sgccca("train", *TRACKED, *words, f"output_dir={tmp_path}")
    assert (status, message in errors) == (2, True), errors
