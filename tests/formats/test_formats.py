"""Files that releases stored must open in every later one. Add folders here; never change one."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from torch import nn
from torch.testing import assert_close

from sgccca import Encoder, read_rig, to_batch
from sgccca.errors import InputError
from sgccca.io.own_rig.writer import write_rig
from sgccca.io.runs import Run
from sgccca.methods.checkpoint import load_method, read_checkpoint
from sgccca.methods.raylink import RayLink
from sgccca.methods.raylink.network import Shape
from sgccca.reid.features import FeatureJob
from sgccca.simulate import simulate
from sgccca.utils.files import cache_folder
from sgccca.utils.journal import Journal
from tests.runs import QUICK, metrics_of
from tests.video.made import recording_of

STORED = Path(__file__).with_name("1")
TRAINING = ["setup=rig", f"data.rig={STORED / 'rig'}", "method.width=2", "trainer.max_epochs=2"]


def test_a_rig():
    recording = read_rig(STORED / "rig")
    assert (len(recording.rig), len(recording.frames), recording.embedding_size) == (3, 24, 8)
    assert recording.rig.has_projection.all()


@pytest.mark.parametrize(
    "checkpoint", sorted(STORED.glob("checkpoints/*.ckpt")), ids=lambda p: p.stem
)
def test_a_checkpoint_gives_the_scores_that_it_gave(sgccca, tmp_path, checkpoint):
    outputs = ["-o", tmp_path / "people.csv", "--pairs", tmp_path / "pairs.csv"]
    assert sgccca("associate", STORED / "rig", "--checkpoint", checkpoint, *outputs)[0] == 0
    expected = json.loads((STORED / "expected.json").read_text())[checkpoint.stem]
    assert pd.read_csv(tmp_path / "pairs.csv")["score"].sum() == pytest.approx(expected, rel=1e-3)


def test_raylinks_weights_give_the_scores_of_its_checkpoint():
    model = RayLink.pretrained(STORED / "raylink.safetensors")
    batch = to_batch(read_rig(STORED / "rig"))
    expected = json.loads((STORED / "expected.json").read_text())["raylink"]
    assert model(model.connect(batch)).affinity.sum().item() == pytest.approx(expected, rel=1e-3)


def test_raylinks_parameters_keep_the_order_that_optimiser_states_have():
    path = STORED / "checkpoints/raylink.ckpt"
    stored = list(read_checkpoint(path)[1]["state_dict"].values())
    assert_close([weight.detach() for weight in load_method(path).parameters()], stored)


@pytest.mark.parametrize(
    ("load", "name"), [(RayLink.pretrained, "raylink.safetensors"), (load_method, "raylink.ckpt")]
)
def test_a_raylink_of_another_shape(load, name):
    folder, batch = STORED.with_name("2"), to_batch(read_rig(STORED / "rig"))
    model, expected = load(folder / name), json.loads((folder / "raylink.json").read_text())
    assert model.network.shape == Shape(**expected["shape"])
    found = model(model.connect(batch)).affinity.sum().item()
    assert found == pytest.approx(expected["affinity"], rel=1e-3)


@pytest.mark.parametrize(("version", "answer"), [("3", "affinity"), ("4", "confidence")])
def test_a_raylink_that_reads_scores(version, answer):
    folder, recording = STORED.with_name(version), read_rig(STORED / "rig")
    scored = recording.table.assign(score=np.linspace(0.3, 1, len(recording), dtype=np.float32))
    model = RayLink.pretrained(folder / "raylink.safetensors")
    association = model(model.connect(to_batch(replace(recording, table=scored))))
    found = getattr(association, answer).sum().item()
    assert found == pytest.approx(json.loads((folder / "raylink.json").read_text()), rel=1e-4)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("name", ["people", "pairs"])
def test_predictions_score_as_they_did(sgccca, name, kind):
    listing = ["--detections", STORED / "rig/detections.csv"] if name == "pairs" else []
    found = json.loads(sgccca("score", STORED / f"{name}.{kind}", *listing, "--json")[1])
    expected = json.loads((STORED / "expected.json").read_text())[f"{name}.csv"]
    assert {key: found[key] for key in expected} == pytest.approx(expected)


def test_a_runs_results(sgccca, tmp_path):
    run = Run.read(STORED / "results")
    assert run.blocks.intervals()["acc"] == pytest.approx(run.metrics["intervals"]["acc"])
    assert sgccca("report", run.folder, "-o", tmp_path / "page.html")[0] == 0
    assert (tmp_path / "page.html").read_text().count("<svg") == 3


@pytest.mark.filterwarnings("error:Be aware that when using `ckpt_path`")
def test_a_training_run_resumes(sgccca, tmp_path):
    shutil.copytree(STORED / "training", tmp_path / "run")
    with pytest.warns(UserWarning, match="did not record the calibration"):
        status, _, err = sgccca("train", *QUICK, *TRAINING, f"output_dir={tmp_path / 'run'}")
    assert (status, "Resuming" in err) == (0, True)
    stored, now = (metrics_of(run)["test"] for run in (STORED / "training", tmp_path / "run"))
    assert {key: now[key] for key in stored} == pytest.approx(stored)


def test_an_interrupted_run_of_raylink_resumes_with_its_own_network(sgccca, tmp_path):
    shutil.copytree(STORED / "raylink_training", tmp_path / "run")
    words = *QUICK, *TRAINING[:2], "method=raylink", "trainer.max_epochs=2"
    with pytest.warns(UserWarning, match="did not record the calibration"):
        status, _, err = sgccca("train", *words, f"output_dir={tmp_path / 'run'}")
    assert (status, "Resuming" in err) == (0, True)
    assert read_checkpoint(tmp_path / "run" / "last.ckpt")[1]["epoch"] == 1
    assert load_method(tmp_path / "run" / "best.ckpt").network.legacy
    assert metrics_of(tmp_path / "run")["test"]["ari"] > 0.9


def feature_job():
    recording = recording_of(STORED / "pictures", frames=[0, 1])
    return FeatureJob(recording, Encoder(nn.Flatten(), (2, 4)))


def test_a_feature_cache():
    shutil.copytree(STORED / "features", cache_folder() / "features", copy_function=shutil.copy)
    job = feature_job()
    ((_, features),) = job.parts()
    assert job.cached == 2
    np.testing.assert_allclose(np.linalg.norm(features, axis=1), 1, rtol=1e-5)


def test_a_run_folder_keeps_its_recovered_calibration(sgccca, tmp_path):
    out = shutil.copytree(STORED / "run", tmp_path / "out")
    write_rig(simulate(0, 2), tmp_path / "short", calibrated=False)
    with pytest.raises(InputError, match="holds a calibration that sgccca run recovered"):
        Journal(out / "rig").protect([out / "rig" / "rig.yaml"])  # as detect and calibrate do
    status, _, errors = sgccca("run", tmp_path / "short", "-o", out)
    assert (status, "could not calibrate" in errors) == (2, True)
    assert (out / "rig" / "rig.yaml").read_bytes() == (STORED / "run/rig/rig.yaml").read_bytes()


def test_a_checkpoint_still_knows_its_training_frames(sgccca, tmp_path):
    folder = STORED.with_name("1_with_history")
    assert Run.read(folder).software.startswith("version ")
    words = [*QUICK, *TRAINING[:2], f"checkpoint={folder / 'best.ckpt'}", f"output_dir={tmp_path}"]
    with pytest.warns(UserWarning, match="was trained on 11 of the 18 test frames"):
        sgccca("evaluate", *words, "setup.split={train:0.125,val:0.125,test:0.75}")
