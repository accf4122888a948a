import errno
import json
import os
import subprocess
import sys
from itertools import count

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from sklearn.metrics import adjusted_rand_score

from sgccca.errors import InputWarning
from sgccca.io.own_rig.writer import write_rig
from sgccca.io.tables import reader
from sgccca.methods.checkpoint import Header, write_checkpoint
from sgccca.pipeline import sources
from sgccca.simulate import simulate_with_truth

ANSWERS = ["cluster", "confidence", "ground_x", "ground_y"]


@pytest.fixture
def associate(sgccca, tmp_path):
    def run(rig, *options, output="out.csv"):
        status, _, errors = sgccca("associate", rig, "-o", tmp_path / output, *options)
        assert status == 0, errors
        return (pd.read_csv if output.endswith("csv") else pd.read_parquet)(tmp_path / output)

    return run


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(reader, "_CHUNK_CHARACTERS", 3000)
    monkeypatch.setattr(sources, "_WINDOW_BOXES", 150)


def mean_ari(rows):
    return np.mean([adjusted_rand_score(f["id"], f["cluster"]) for _, f in rows.groupby("frame")])


def edit(rig, change):
    config = yaml.safe_load((rig / "rig.yaml").read_text())
    change(config)
    (rig / "rig.yaml").write_text(yaml.safe_dump(config, sort_keys=False))


def test_terrace_is_associated_without_labels_or_a_unit(associate, real_data):
    assert mean_ari(associate(real_data / "Terrace-3fps")) >= 0.98


@pytest.mark.parametrize("method", ["raylink", "iterated_hungarian"])
def test_positions_are_metres_in_the_users_frame(associate, tmp_path, method):
    simulation = simulate_with_truth(1, frames=30)
    write_rig(simulation.recording, rig := tmp_path / "rig")
    to_map = np.array([[100, 0, 5e7], [0, 100, 4e8], [0, 0, 1]])

    def in_centimetres_on_a_map(config):
        config["units_per_metre"] = 100
        for camera in config["cameras"].values():
            camera["homography"] = (to_map @ camera["homography"]).tolist()

    edit(rig, in_centimetres_on_a_map)
    rows = associate(rig, "--method", method)
    miss = rows[["ground_x", "ground_y"]].to_numpy() - [5e5, 4e6] - simulation.position.numpy()
    assert np.median(np.linalg.norm(miss, axis=1)) < 0.25
    assert mean_ari(rows) > 0.85
    assert (rows["confidence"].between(0, 1) == (method == "raylink")).all()


def test_every_row_comes_out_unchanged_whatever_the_order(associate, rig, tmp_path, small_pieces):
    expected = associate(rig)
    header, *lines = (rig / "detections.csv").read_text().splitlines()
    order = np.random.default_rng(0).permutation(len(lines))
    shuffled = [f"{header},note", *(f'{lines[row]},"0{row}, é"' for row in order)]
    (rig / "detections.csv").write_text("\n".join(shuffled), encoding="utf-16")
    rows = associate(rig)
    written = (tmp_path / "out.csv").read_text().splitlines()
    assert [line.rsplit(",", 4)[0] for line in written] == shuffled
    assert rows[ANSWERS].equals(expected[ANSWERS].iloc[order].reset_index(drop=True))


def test_parts_join_to_the_whole(associate, rig, tmp_path, small_pieces):
    edit(rig, lambda config: config.pop("units_per_metre"))

    def with_pairs(*options):
        rows = associate(rig, "--pairs", tmp_path / "pairs.csv", *options)
        return rows, pd.read_csv(tmp_path / "pairs.csv")

    parts = [with_pairs("--frames", span) for span in (":7", "7:8", "8:")]
    for whole, pieces in zip(with_pairs(), zip(*parts, strict=True), strict=True):
        assert pd.concat(pieces, ignore_index=True).equals(whole)


def test_more_threads_change_nothing(associate, rig, small_pieces):
    expected = associate(rig)
    torch.set_num_threads(3)
    try:
        assert associate(rig).equals(expected)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(1)


def test_pairs_point_at_their_rows(associate, rig, tmp_path, small_pieces):
    rows = associate(rig, "--pairs", tmp_path / "pairs.csv")
    pairs = pd.read_csv(tmp_path / "pairs.csv")
    for end in "ab":
        named = pairs[["frame", f"camera_{end}", f"id_{end}"]].to_numpy()
        assert (rows.loc[pairs[f"row_{end}"], ["frame", "camera", "id"]] == named).all(axis=None)


def test_pairs_are_whole_matrices_that_score_takes(associate, sgccca, rig, tmp_path):
    associate(rig, "--pairs", pairs := tmp_path / "pairs.csv")
    alone, listed = (
        json.loads(sgccca("score", pairs, "--json", *more)[1])
        for more in ([], ["--detections", tmp_path / "out.csv"])
    )
    assert alone["ap"] == listed["ap"] > 0.9


@pytest.mark.parametrize("step", [0, 1])
def test_box_files_with_any_offsets_give_the_same_answers(associate, rig, step):
    expected = associate(rig).sort_values("camera", kind="stable", ignore_index=True)

    def one_file_per_camera(config):
        del config["detections"]
        for late, (name, camera) in enumerate(config["cameras"].items()):
            own = expected[expected["camera"] == name].assign(frame=lambda t: t["frame"] + 1)
            own["frame"] += late * step
            own[["frame", "id", *"xywh"]].to_csv(rig / f"{name}.txt", header=False, index=False)
            camera |= {"detections": f"{name}.txt", "frame_offset": late * step}

    edit(rig, one_file_per_camera)
    rows = associate(rig)
    assert rows[["camera", *ANSWERS]].equals(expected[["camera", *ANSWERS]])
    assert rows["instant"].equals(expected["frame"])


def test_parquet_with_times_gives_the_same_answers(associate, rig, small_pieces):
    expected = associate(rig)
    boxes = expected.drop(columns=ANSWERS)
    lag = boxes["camera"].str[1].astype(int) * 0.02
    boxes["time"] = pd.to_datetime(1.7e9 + boxes.pop("frame") * 0.2 + lag, unit="s")
    boxes.assign(keypoints=[[1, 2]] * len(boxes)).to_parquet(rig / "boxes.parquet")
    edit(rig, lambda config: config.update(detections="boxes.parquet"))
    rows = associate(rig, output="out.parquet")
    assert rows[ANSWERS].astype(float).equals(expected[ANSWERS].astype(float))
    assert rows[["time", "x"]].equals(boxes[["time", "x"]])
    assert associate(rig)["keypoints"][0] == "[1, 2]"


@pytest.mark.parametrize("name", ["Confidence", "instant"])
def test_a_column_with_an_answer_s_name_is_kept_apart(associate, rig, name):
    pd.read_csv(path := rig / "detections.csv").assign(**{name: 7}).to_csv(path, index=False)
    with pytest.warns(InputWarning, match=f"comes out as input_{name}"):
        assert (associate(rig)[f"input_{name}"] == 7).all()


def test_a_checkpoint_brings_its_method_and_settings(associate, rig, tmp_path):
    checkpoint = {"state_dict": {}}
    Header("distance", {"limit": 1e-9}, {}, {}).stamp(checkpoint)
    write_checkpoint(tmp_path / "best.ckpt", checkpoint)
    rows = associate(rig, "--checkpoint", tmp_path / "best.ckpt")
    assert not rows.duplicated(["frame", "cluster"]).any()


def test_a_table_without_rows_gives_a_header(associate, rig, tmp_path):
    (rig / "detections.csv").write_text("frame,camera,x,y,w,h\n")
    with pytest.warns(InputWarning, match="no boxes"):
        rows = associate(rig, "--pairs", tmp_path / "pairs.csv")
    assert (len(rows), list(rows)[6:]) == (0, ANSWERS)
    assert pd.read_csv(tmp_path / "pairs.csv").empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "rig/detections.csv"], "is an input"),
        (["--pairs", "rig/rig.yaml"], "is an input"),
        (["--pairs", "out.csv"], "both outputs"),
        (["-o", "rig"], "is a folder"),
        (["--method", "raylnk"], 'did you mean "raylink"'),
        (["--method", "sgc"], "no weights"),
        (["--method", "appearance"], "needs appearance features"),
        (["--checkpoint", "rig/rig.yaml"], "checkpoint"),
        (["--device", "abacus"], "not available"),
    ],
)
def test_a_refusal_explains_itself_and_writes_nothing(sgccca, rig, monkeypatch, options, message):
    monkeypatch.chdir(rig.parent)
    before = {path: path.read_bytes() for path in rig.parent.rglob("*.*")}
    status, output, _ = sgccca("associate", "rig", "-o", "out.csv", "--json", *options)
    assert status == 2
    assert message in json.loads(output)["error"]
    assert {path: path.read_bytes() for path in rig.parent.rglob("*.*")} == before


def test_an_uncalibrated_rig_is_told_how_to_calibrate(sgccca, tmp_path):
    assert sgccca("simulate", "-o", tmp_path / "rig", "--frames", 5, "--uncalibrated")[0] == 0
    status, _, errors = sgccca("associate", tmp_path / "rig", "-o", tmp_path / "out.csv")
    assert (status, "sgccca calibrate" in errors) == (2, True)
    assert "exists already" in sgccca("simulate", "-o", tmp_path / "rig")[2]


FAULTS = """
import os, resource, signal, sys
from sgccca.pipeline.sinks import AnswerTable
from sgccca.cli import main

command = ["associate", sys.argv[1], "-o", sys.argv[2], "--pairs", sys.argv[2] + ".pairs"]
for limit in (1_000, 60_000):  # reached while spilling, and while writing
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    print(main(command))
resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
print(sorted({"lightning", "hydra", "wandb"} & set(sys.modules)), flush=True)

def rows_until_killed(*given, rows=AnswerTable.chunks):
    yield from rows(*given)
    os.kill(os.getpid(), signal.SIGKILL)

AnswerTable.chunks = rows_until_killed
main(command)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a kill leaves a hidden draft")
def test_a_full_disk_or_a_kill_leaves_the_old_output_and_nothing_else(rig, tmp_path, repository):
    (folder := tmp_path / "results").mkdir()
    (output := folder / "out.csv").write_text("old")
    command = [sys.executable, "-B", "-c", FAULTS, rig, output]
    result = subprocess.run(command, capture_output=True, text=True, cwd=repository)
    assert (result.returncode, result.stdout.split()) == (-9, ["2", "2", "[]"]), result.stderr
    assert result.stderr.count("cannot be written") == 2
    assert (list(folder.iterdir()), output.read_text()) == ([output], "old")


@pytest.mark.parametrize("full_at", [1, 2])
def test_a_full_disk_is_blamed_on_its_own_output_and_replaces_neither(
    sgccca, rig, tmp_path, monkeypatch, full_at
):
    outputs = [tmp_path / "people.parquet", tmp_path / "pairs.csv"]
    syncs = count(1)

    def sync(_):
        if next(syncs) == full_at:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", sync)
    status, _, said = sgccca("associate", rig, "-o", outputs[0], "--pairs", outputs[1])
    assert status == 2
    assert f"{outputs[full_at - 1]}: cannot be written" in said
    assert not any(output.exists() for output in outputs)
