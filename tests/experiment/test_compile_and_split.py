import os
import shutil
import subprocess
import sys

import pytest
import torch
from omegaconf import OmegaConf
from torch.testing import assert_close

from sgccca.lightning_modules import compiling
from sgccca.methods.checkpoint import load_method, read_checkpoint
from tests.runs import QUICK, SMALL, metrics_of

STEADY = [*SMALL, "method.dropout=0", "training.optimizer.lr=0.01", "training.batch_size=16"]
# S1, with a small simulated rig in place of each environment.
TINY_S1 = [*QUICK, "setup=S1", "method.width=2", "trainer.max_epochs=2"] + [
    word
    for seed, name in enumerate(["laboratory", "terrace", "basketball"])
    for word in (
        f"~setup.recordings.{name}",
        f"+setup.recordings.{name}={{_target_:sgccca.simulate.simulate,seed:{seed},frames:200}}",
    )
]


def test_a_compiled_run_learns_the_same_weights_with_one_graph(sgccca, tmp_path):
    torch.compiler.reset()
    counted = torch._dynamo.utils.counters["stats"]
    before = counted["unique_graphs"]
    for backend in ("false", "aot_eager"):
        words = f"compile={backend}", f"output_dir={tmp_path / backend}"
        assert sgccca("train", *STEADY, *words)[0] == 0
    assert counted["unique_graphs"] == before + 1
    weights = (load_method(tmp_path / b / "last.ckpt").state_dict() for b in ("false", "aot_eager"))
    assert_close(*weights, rtol=0, atol=2e-3)


def test_a_step_that_cannot_be_captured_runs_as_it_is(sgccca, tmp_path, monkeypatch):
    def broken(*_, **__):
        return lambda examples: 1 / 0

    monkeypatch.setattr(torch, "compile", broken)
    monkeypatch.setattr(compiling, "_capture_pays", lambda trainer: True)
    with pytest.warns(UserWarning, match="cannot be compiled with cudagraphs"):
        assert sgccca("train", *SMALL, f"output_dir={tmp_path / 'auto'}")[0] == 0
    status, _, err = sgccca("train", *SMALL, "compile=inductor", f"output_dir={tmp_path / 'own'}")
    assert (status, "use compile=false" in err) == (2, True)


@pytest.mark.parametrize(
    ("words", "said"),
    [(["compile=true"], "choose from auto"), (["compile=inductor", "method=gnn_cca"], "vary in")],
)
def test_what_cannot_be_compiled_is_refused(sgccca, tmp_path, words, said):
    status, _, err = sgccca("train", *SMALL, *words, f"output_dir={tmp_path}")
    assert (status, said in err) == (2, True)


@pytest.mark.cuda
@pytest.mark.parametrize("backend", ["false", "cudagraphs"])
def test_a_gpu_repeats_a_run_bit_for_bit(sgccca, tmp_path, backend):
    for name in "ab":
        words = "trainer.accelerator=cuda", f"compile={backend}", f"output_dir={tmp_path / name}"
        assert sgccca("train", *SMALL, *words)[0] == 0
    weights = (load_method(tmp_path / name / "last.ckpt").state_dict() for name in "ab")
    assert_close(*weights, rtol=0, atol=0)
    assert metrics_of(tmp_path / "a")["test"]["ari"] > 0.5


def test_weights_of_version_0_2_keep_their_validation_frames(sgccca, tmp_path, repository):
    stored, run = repository / "tests/formats/last_tenth", tmp_path / "resumed"
    shutil.copytree(stored, run)
    assert "validation" not in read_checkpoint(run / "last.ckpt")[0].recipe["split"]
    status, _, err = sgccca("train", *TINY_S1, "setup.split.validation=spread", f"output_dir={run}")
    assert (status, "belongs to a run" in err) == (2, True)
    status, _, err = sgccca("train", *TINY_S1, f"output_dir={run}")
    assert (status, "Resuming" in err) == (0, True)
    assert "begun with other code (version 0.2" in "".join(metrics_of(run)["warnings"])
    words = f"checkpoint={stored / 'best.ckpt'}", f"output_dir={tmp_path / 'tested'}"
    assert sgccca("evaluate", *TINY_S1, *words)[0] == 0
    for again in (run, tmp_path / "tested"):
        for part in ("val", "test"):
            assert metrics_of(again)[part]["ap"] == pytest.approx(metrics_of(stored)[part]["ap"])

    assert sgccca("train", *TINY_S1, f"output_dir={tmp_path / 'new'}")[0] == 0
    assert OmegaConf.load(tmp_path / "new/config.yaml").setup.split.validation == "spread"
    assert metrics_of(tmp_path / "new")["run"]["frames"] != metrics_of(run)["run"]["frames"]


def test_the_slurm_launcher_asks_for_gpus_and_time(tmp_path, repository):
    """Slurm's commands are stand-ins, which keep the script that they are given and refuse it."""
    for name in ("sbatch", "srun"):
        (tmp_path / name).write_text(f'#!/bin/sh\ncp "$1" {tmp_path}/script\nexit 1\n')
        (tmp_path / name).chmod(0o755)
    words = "-m", "hydra/launcher=slurm", "trainer.devices=2", f"output_dir={tmp_path / 'sweep'}"
    found = {**os.environ, "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run([sys.executable, repository / "train.py", *words], env=found, timeout=120)
    asked = (tmp_path / "script").read_text()
    for line in ("gpus-per-node=2", "ntasks-per-node=2", "time=720"):
        assert f"#SBATCH --{line}\n" in asked
