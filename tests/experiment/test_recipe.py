"""A run resumes only if everything that decides its weights is as it was."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from sgccca.cli import main
from sgccca.datamodules import Splits
from sgccca.experiment.recipe import data_checksums
from sgccca.io.own_rig.writer import write_rig
from sgccca.methods.checkpoint import read_checkpoint, write_checkpoint
from sgccca.simulate import simulate
from tests.runs import QUICK, metrics_of, results_of
from tests.video.made import recording_of

RECORDING = simulate(0, 20, appearance=0.8)


def write(recording, folder):
    write_rig(recording, folder)
    np.save(folder / "features.npy", recording.embedding.numpy())
    with (folder / "rig.yaml").open("a") as file:
        file.write("embeddings: features.npy\n")


def arguments(rig, folder):
    rest = ["trainer.max_epochs=1", "method.width=4", f"output_dir={folder}"]
    return ["train", *QUICK, "setup=rig", f"data.rig={rig}", *rest]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    write(RECORDING, root / "rig")
    assert main(arguments(root / "rig", root / "run")) == 0
    return root


def changed(what):
    rig, table = RECORDING.rig, RECORDING.table
    shift = torch.tensor([[1, 0, 0.01], [0, 1, 0], [0, 0, 1]]).double()
    homography = torch.cat([shift @ rig.homography[:1], rig.homography[1:]])
    return {
        "calibration": replace(RECORDING, rig=replace(rig, homography=homography)),
        "features": replace(RECORDING, embedding=RECORDING.embedding.flip(0)),
        "frames, times and scores": replace(RECORDING, table=table.assign(frame=table.frame * 2)),
    }[what]


@pytest.mark.parametrize("what", ["calibration", "features", "frames, times and scores"])
def test_corrected_data_do_not_resume(trained, sgccca, tmp_path, what):
    write(changed(what), tmp_path)
    status, _, err = sgccca(*arguments(tmp_path, trained / "run"))
    assert status == 2
    assert f"whose checksum of {what} is" in err


@pytest.mark.parametrize(
    ("word", "key"),
    [
        ("+trainer.gradient_clip_algorithm=value", "trainer.gradient_clip_algorithm"),
        ("+trainer.limit_val_batches=1", "trainer.limit_val_batches"),
        ("+callbacks.mine={_target_:lightning.Callback}", "callbacks"),
        ("metrics.clustering=null", "monitored family"),
    ],
)
def test_other_settings_do_not_resume(trained, sgccca, word, key):
    assert f"whose {key} is" in sgccca(*arguments(trained / "rig", trained / "run"), word)[2]


@pytest.mark.filterwarnings("error:.*earlier release")
def test_data_that_only_moved_resume_and_count_as_the_same_inputs(trained, sgccca, tmp_path):
    shutil.copytree(trained, tmp_path / "moved")
    status, _, err = sgccca(*arguments(tmp_path / "moved/rig", tmp_path / "moved/run"))
    assert (status, "Resuming" in err) == (0, True)
    assert results_of(tmp_path / "moved/run") == results_of(trained / "run")


def test_another_starting_checkpoint_under_the_same_name_does_not_resume(trained, sgccca, tmp_path):
    start = shutil.copy(trained / "run/best.ckpt", tmp_path / "start.ckpt")
    words = [*arguments(trained / "rig", tmp_path / "run"), f"checkpoint={start}", "seed=1"]
    assert sgccca(*words)[0] == 0
    assert metrics_of(tmp_path / "run")["inputs"] == metrics_of(trained / "run")["inputs"]
    other = read_checkpoint(start)[1]
    other["state_dict"]["method.network.source.bias"] += 1
    write_checkpoint(start, other)
    assert "whose checksum of starting weights is" in sgccca(*words)[2]


def test_the_pictures_count_for_a_method_that_reads_them(repository, tmp_path):
    pictures = shutil.copytree(repository / "tests/formats/1/pictures", tmp_path / "pictures")
    recording = recording_of(pictures, frames=[0, 1])
    splits = Splits([replace(recording, identity=torch.zeros(len(recording)))], [], [])
    before = data_checksums(splits, pictures=True)
    shutil.copy(pictures / "0.png", pictures / "1.png")
    after = data_checksums(splits, pictures=True)
    assert [key for key in before if before[key] != after[key]] == ["checksum of pictures"]


def test_the_kind_of_lens_is_part_of_the_calibration():
    rig = replace(RECORDING.rig, fisheye=torch.ones_like(RECORDING.rig.fisheye))
    before, after = (
        data_checksums(Splits([], [], [one])) for one in (RECORDING, replace(RECORDING, rig=rig))
    )
    assert [key for key in before if before[key] != after[key]] == ["checksum of calibration"]
