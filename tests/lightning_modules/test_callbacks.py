"""What a real run measures, saves and logs."""

import json
import struct
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
from sklearn.metrics import adjusted_rand_score
from wandb.proto.wandb_internal_pb2 import Record

from sgccca.cli import main
from sgccca.datamodules import leave_one_out
from sgccca.lightning_modules import AssociationModule
from sgccca.metrics.names import FAMILIES, FAMILY_OF, PAPER_COLUMNS
from sgccca.simulate import simulate
from tests import runs

SMALL = [
    "method=distance",
    "setup.recordings.rigs={train:1,val:2,test:2}",
    "setup.recordings.frames=10",
    "callbacks.stress.steps=5",
]


def evaluated(folder, *words):
    assert main(["evaluate", f"output_dir={folder}", "logger.mode=disabled", *words]) == 0
    return json.loads((folder / "metrics.json").read_text())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    with pytest.MonkeyPatch.context() as patch:
        for kind in ("DATA", "CACHE", "CONFIG"):
            patch.setenv(f"WANDB_{kind}_DIR", str(tmp_path_factory.mktemp("wandb")))
        return folder, evaluated(folder, *SMALL, "save_scores=true", "logger.mode=offline")


def offline_history(folder):
    items = (item for record in offline_records(folder) for item in record.history.item)
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def offline_records(folder):
    """Everything logged, from the run's file: LevelDB log records in blocks of 32 KiB."""
    content = next(folder.glob("wandb/offline-run-*/*.wandb")).read_bytes()
    place, record = 7, b""
    while place + 7 <= len(content):
        if 0 < (left := -place % 32768) < 7:
            place += left
            continue
        _, size, kind = struct.unpack_from("<IHB", content, place)
        record, place = record + content[place + 7 : place + 7 + size], place + 7 + size
        if kind in (1, 4):  # a whole record, or its last part
            yield Record.FromString(record)
            record = b""


def test_every_family_is_reported_with_the_validation_threshold(run):
    report = run[1]
    assert {*report["val"], *FAMILIES["tracking"]} == set(report["test"]) == set(FAMILY_OF)
    assert report["pair_protocol"] == report["stress"]["protocol"] == "val_to_test"
    assert report["test"]["threshold"] == report["val"]["threshold"]
    assert report["counts"]["scenes"] == 20
    for key, (low, high) in report["intervals"].items():
        assert low - 1e-9 <= report["test"][key] <= high + 1e-9
    for key in (*PAPER_COLUMNS, "cycle_consistency", "conflict_rate"):
        assert report["stress"]["raw"][key] == report["test"][key]


def test_saved_scores_give_the_run_s_figures_again(run, sgccca):
    folder, report = run
    words = ["--test", folder / "test_pairs.csv", "--detections", folder / "test_detections.csv"]
    words += ["--val", folder / "val_pairs.csv", "--val-detections", folder / "val_detections.csv"]
    again = json.loads(sgccca("stress", *words, "--steps", 5, "--json")[1])
    for key in ("tau", "gamma"):
        assert again[key] == pytest.approx(report["stress"][key], abs=1e-6)
    for stage in ("raw", "transformed"):  # a file of pair scores cannot be tracked
        stored = {k: v for k, v in report["stress"][stage].items() if FAMILY_OF[k] != "tracking"}
        assert again[stage] == pytest.approx(stored, abs=1e-6)
    clusters = json.loads(sgccca("score", folder / "test_detections.csv", "--json")[1])
    assert clusters["acc"] == report["test"]["cluster_acc"]
    assert clusters["ari"] == pytest.approx(report["test"]["ari"])


def test_the_offline_wandb_run_holds_the_metrics_and_the_figures(run):
    folder, report = run
    logged = offline_history(folder)
    for key, family in FAMILY_OF.items():
        for split in ("test",) if family == "tracking" else ("val", "test"):
            assert logged[f"{family}/{split}_{key}"] == pytest.approx(report[split][key], abs=1e-6)
    assert logged["ranking/test_ap_transformed"] == report["stress"]["transformed"]["ap"]

    def rows(name):
        file = next(folder.glob(f"wandb/offline-run-*/files/{logged[f'stress/{name}.path']}"))
        return json.loads(file.read_text())["data"]

    raw, transformed = (report["stress"][stage]["ap"] for stage in ("raw", "transformed"))
    assert rows("table")[0][:4] == ["ranking", "AP", raw, transformed]
    assert rows("change_table")[0] == ["AP", transformed - raw]
    assert len(rows("sweep_table")) == 15 * len(PAPER_COLUMNS)
    for stage in ("raw", "transformed"):
        assert sum(row[2] for row in rows(f"scores_{stage}_table")) == pytest.approx(2)


def test_wandb_lists_the_worst_scenes_by_their_numbers_alone(run):
    folder = run[0]
    path = offline_history(folder)["worst_scenes.path"]
    table = json.loads(next(folder.glob(f"wandb/offline-run-*/files/{path}")).read_text())
    worst = pd.DataFrame(table["data"], columns=table["columns"])
    scenes = pd.read_parquet(folder / "test_answers.parquet").groupby(["recording", "frame"])
    expected = []
    for (_, frame), boxes in scenes:
        people = boxes["id"].where(boxes["id"] >= 0, -1 - boxes.index)  # a false box stands alone
        expected.append(
            (round(adjusted_rand_score(people, boxes["cluster"]), 5), frame, len(boxes))
        )
    found = zip(worst["ari"].round(5), worst["frame"], worst["boxes"], strict=True)
    assert (sorted(found), worst["ari"].is_monotonic_increasing) == (sorted(expected), True)


def test_a_training_logs_its_curves_and_checkpoint_and_is_not_changed_by_that(sgccca, tmp_path):
    words = ["train", *runs.SMALL, "training.batch_size=20"]
    sgccca(*words, "logger.mode=offline", f"output_dir={tmp_path / 'with'}")
    sgccca(*words, "callbacks.curves=null", f"output_dir={tmp_path / 'without'}")
    assert (
        runs.metrics_of(tmp_path / "with")["test"] == runs.metrics_of(tmp_path / "without")["test"]
    )
    names = {"step/loss", "step/connectivity", "step/lr", "val/loss", "speed/examples_per_second"}
    assert names <= offline_history(tmp_path / "with").keys()
    artifacts = [
        r.artifact for r in offline_records(tmp_path / "with") if r.artifact.type == "model"
    ]
    assert [entry.path for one in artifacts for entry in one.manifest.contents] == ["best.ckpt"]

    log = pd.read_csv(tmp_path / "with/logs/version_0/metrics.csv")
    steps = log.dropna(subset="step/loss")
    assert steps["step"].tolist() == list(range(len(steps)))
    by_epoch = steps["step/connectivity"].to_numpy().reshape(3, -1).mean(1)
    assert by_epoch == pytest.approx(log["train/connectivity"].dropna().to_numpy(), rel=1e-5)
    optimizer = torch.optim.Adam([torch.zeros(1)])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.07, len(steps))
    for rate in steps["step/lr"]:
        assert rate == pytest.approx(schedule.get_last_lr()[0], rel=1e-5)
        optimizer.step()
        schedule.step()


def test_the_validation_loss_can_select_the_epoch(sgccca, tmp_path):
    words = ["training.monitor=val/loss", "training.mode=min", f"output_dir={tmp_path}"]
    assert sgccca("train", *runs.SMALL, *words)[0] == 0
    losses = pd.read_csv(tmp_path / "logs/version_0/metrics.csv")["val/loss"].dropna()[:3]
    assert losses.nunique() == 3
    assert runs.metrics_of(tmp_path)["objective"]["value"] == pytest.approx(losses.min())


@pytest.mark.filterwarnings("ignore:Pydantic V1 style")
def test_the_workspace_shows_only_what_runs_log(run):
    pytest.importorskip("wandb_workspaces")
    from sgccca.experiment.wandb_workspace import workspace

    logged = {name.partition(".")[0] for name in offline_history(run[0])}
    spec = workspace("team", "sgccca", "view")._to_model().spec.model_dump_json(by_alias=True)
    words = {word.removeprefix("summary:") for word in spec.split('"')}
    shown = {word for word in words if word.partition("/")[0] in {*FAMILY_OF.values(), "stress"}}
    assert len(shown) > len(FAMILY_OF)
    assert shown <= logged


def test_test_to_test_chooses_on_the_test_and_says_so(run, tmp_path, capsys):
    report = evaluated(tmp_path, *SMALL, "pair_protocol=test_to_test")
    assert "(test-to-test)" in capsys.readouterr().out
    assert report["pair_protocol"] == report["stress"]["protocol"] == "test_to_test"
    assert report["test"]["acc"] >= run[1]["test"]["acc"]
    assert report["stress"]["gamma"] != run[1]["stress"]["gamma"]


@pytest.mark.parametrize(
    ("protocol", "expected"), [("paper", "test_to_test"), ("held_out", "val_to_test")]
)
def test_validating_on_the_test_split_is_called_test_to_test(protocol, expected):
    recordings = {name: simulate(0, frames=10) for name in "ab"}
    splits = leave_one_out(recordings, held_out="a", protocol=protocol)
    module = SimpleNamespace(splits=splits)
    assert AssociationModule.pair_protocol(module, "val_to_test") == expected


def test_a_given_threshold_and_no_stress_test(tmp_path):
    words = "+metrics.assignment.threshold=0.9", "callbacks.stress=null"
    report = evaluated(tmp_path, *SMALL, *words)
    assert (report["pair_protocol"], report["test"]["threshold"]) == ("given", 0.9)
    assert "stress" not in report
    assert not (tmp_path / "test_pairs.csv").exists()


def test_the_paper_s_finding_on_real_features(real_data, tmp_path):
    if not (real_data / "Terrace-3fps").is_dir():
        pytest.skip("Terrace-3fps is absent, and has no public address")
    words = "setup=terrace_video", "method=appearance", "callbacks.stress.sweep_pairs=1000"
    change = evaluated(tmp_path, *words, f"data.root={real_data}")["stress"]["change"]
    assert change["ap"]["difference"] >= 0.07
    assert abs(change["acc"]["difference"]) < 0.04


def test_a_run_stores_what_its_page_needs_for_the_failure_cases(run, sgccca, tmp_path):
    folder, report = run
    shown = json.loads(sgccca("report", folder, "-o", tmp_path / "p.html", "--json")[1])
    cases = shown["failure_cases"]
    assert [one["frames"] for one in cases] == [10, 10]
    wrong = sum(one["frames_with_errors"] for one in cases)
    assert 1 - wrong / 20 == pytest.approx(report["test"]["scene_accuracy"])
