"""Devices, Slurm and threads. GPUs and Slurm are stand-ins: a script, and its variables."""

import os
from unittest import mock

import pytest
import torch
from lightning import Trainer

from benchmarks import gpu_check
from sgccca import InputError
from sgccca.experiment import hardware
from sgccca.methods.checkpoint import zero_vanished_weights
from sgccca.methods.sgc import SGC
from sgccca.simulate import simulate
from tests.runs import SMALL, metrics_of

without_cuda = pytest.mark.skipif(torch.cuda.is_available(), reason="the GPU here works")


@pytest.fixture
def install_gpu(tmp_path, monkeypatch):
    def install(listing):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{listing}'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    return install


@without_cuda
@pytest.mark.parametrize(
    ("listing", "build"),
    [
        ("Tesla V100-SXM2-32GB, 580.65.06, 7.0", "cu126"),
        ("NVIDIA A100, 535.104.05, 8.0", "cu126"),
        ("NVIDIA A100, 580.65.06, 8.0", "cu130"),
    ],
)
def test_a_gpu_that_torch_cannot_use_gets_the_install_command(install_gpu, listing, build):
    install_gpu(listing)
    message = f"cannot use the {listing.split(',')[0]} .*pip install .*/whl/{build}$"
    with pytest.warns(UserWarning, match=message):
        assert hardware.choose_device("auto") == ("cpu", "cpu")
    with pytest.raises(InputError, match=message):
        hardware.choose_device("cuda")


@without_cuda
@pytest.mark.filterwarnings("error")
@without_cuda
@pytest.mark.parametrize(
    "listing",
    ["RTX 5090, 570.86, 12.0", "A100, 515.65, 8.0", "Failed to initialize NVML: version mismatch"],
)
def test_a_driver_that_no_build_suits_is_named(install_gpu, listing):
    install_gpu(listing)
    with pytest.warns(UserWarning, match=f"{listing[:4]}.*install NVIDIA's driver 580"):
        assert hardware.choose_device("auto") == ("cpu", "cpu")


def test_a_gpu_that_the_user_has_hidden_or_declined_is_no_fault(install_gpu, monkeypatch):
    install_gpu("NVIDIA A100, 535.104.05, 8.0")
    assert hardware.choose_device("cpu") == ("cpu", "cpu")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert hardware.choose_device("auto") == ("cpu", "cpu")


@without_cuda
def test_the_gpu_check_fails_without_a_gpu(capsys):
    assert gpu_check.main() == 2
    assert "CUDA" in capsys.readouterr().err


def test_the_gpu_checks_trial_reports_its_device_and_time():
    device, seconds, ari = gpu_check.trial("cpu", SMALL)
    assert (device, seconds > 0, ari > 0.5) == ("cpu", True, True)


@pytest.fixture(autouse=True)
def own_environment():
    with mock.patch.dict(os.environ):  # Lightning adds to it
        yield


def slurm(tasks, srun):
    os.environ |= {"SLURM_NTASKS": str(tasks), "SLURM_PROCID": "0", "SLURM_LOCALID": "0"}
    os.environ |= {"SLURM_NODEID": "0", **({"SLURM_STEP_ID": "0"} if srun else {})}


@pytest.mark.parametrize(
    ("tasks", "srun", "devices", "started_by_slurm"),
    [(1, True, 2, False), (1, False, 2, False), (4, False, 2, False), (2, True, 2, True)],
)
def test_under_slurm_a_run_has_the_processes_that_it_asks_for(
    tasks, srun, devices, started_by_slurm
):
    slurm(tasks, srun)
    options = {"accelerator": "cpu", "devices": devices, "strategy": "auto", "logger": False}
    trainer = Trainer(**options | hardware.process_options(options))
    assert trainer.world_size == devices
    assert trainer.strategy.cluster_environment.creates_processes_externally == started_by_slurm


def test_slurm_tasks_that_do_not_fit_are_refused_and_idle_ones_are_not(sgccca, tmp_path):
    words = [*SMALL, "method=distance", "trainer.accelerator=cpu", f"output_dir={tmp_path}"]
    slurm(4, srun=False)
    assert sgccca("evaluate", *words)[0] == 0
    assert metrics_of(tmp_path)["run"]["device"] == "cpu"
    slurm(4, srun=True)
    status, _, err = sgccca("evaluate", *words, "trainer.devices=2")
    assert status == 2
    assert "started 4 task(s), and the trainer wants 2" in err


def test_threads_follow_the_size_of_a_step_unless_the_user_chose(monkeypatch):
    few, crowd = simulate(0, 2), simulate(0, 2, cameras=8, people=40)
    assert hardware.useful_threads(SGC(), [few], 48) == 1
    assert hardware.useful_threads(SGC(), [crowd], 48) > 1

    chosen = []
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    monkeypatch.setattr(torch, "set_num_threads", chosen.append)
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.delenv(variable, raising=False)
    with hardware.at_most_threads(2):
        assert chosen == [2]
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    with hardware.at_most_threads(2):
        assert chosen == [2, 8]


def test_denormal_numbers_are_kept_out_of_training_and_inference():
    small = torch.tensor(1e-30)
    with hardware.flushed_denormals():
        assert (small * 1e-10).item() == 0
    assert (small * 1e-10).item() > 0
    model = SGC()
    model.network.source.bias.data[:2] = torch.tensor([1e-30, 1e-10])
    zero_vanished_weights(model)
    assert (model.network.source.bias[:2] != 0).tolist() == [False, True]


@pytest.mark.parametrize(
    ("devices", "rank", "own"),
    [([2], "0", "cuda:2"), ([1, 3], "1", "cuda:3"), ("2,", "0", "cuda:2"), (-1, "3", "cuda:3")],
)
def test_each_process_uses_its_own_gpu_and_no_other(monkeypatch, devices, rank, own):
    probed = []
    monkeypatch.setattr(hardware, "usable_device", lambda d, _: probed.append(d) or torch.device(d))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setenv("LOCAL_RANK", rank)
    assert (hardware.choose_device("auto", devices), probed) == (("cuda", own), [own])


@without_cuda
def test_the_advice_is_about_the_gpu_that_was_asked_for(install_gpu, monkeypatch):
    install_gpu("card '$3', 535.104.05, 8.0")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    with pytest.raises(InputError, match="cannot use the card --id=6 "):
        hardware.choose_device("cuda", [1])
