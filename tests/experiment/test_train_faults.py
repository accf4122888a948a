"""Training under kills, full disks, W&B failures and several processes."""

import errno
import os
import signal
import socket
import subprocess
import sys
import time
from functools import partial

import pytest
import torch
import wandb

from sgccca.lightning_modules import checkpoint_callbacks, wandb_mode
from sgccca.methods import Method, method_class
from tests.methods.every import CONFIGS
from tests.runs import QUICK, SMALL, metrics_of, results_of

TWO = ["trainer.accelerator=cpu", "trainer.devices=2", "trainer.strategy=ddp"]


@pytest.fixture
def command(repository):
    return [sys.executable, repository / "train.py", *SMALL]


def weights(folder, name):
    return torch.load(folder / name, weights_only=True)["state_dict"]


def assert_same_run(first, second):
    assert results_of(first) == results_of(second)
    for name in ("best.ckpt", "last.ckpt"):
        torch.testing.assert_close(weights(first, name), weights(second, name), rtol=0, atol=0)


def test_a_run_holds_its_folder_until_it_is_killed_and_then_resumes_to_the_same_result(
    sgccca, command, tmp_path
):
    longer, killed = "trainer.max_epochs=12", tmp_path / "killed"
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}  # as in this process
    with subprocess.Popen([*command, longer, f"output_dir={killed}"], env=one_thread) as process:
        while not (killed / "last.ckpt").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGSTOP)
        rivals = [
            sgccca("train", *SMALL, longer, *flag, f"output_dir={killed}") for flag in ([], ["-m"])
        ]
        process.kill()
    for status, _, err in rivals:
        assert status == 2
        assert "killed: is in use by another run" in err
    assert process.returncode == -signal.SIGKILL
    assert torch.load(killed / "last.ckpt", weights_only=True)["epoch"] < 11

    killed = killed.rename(tmp_path / "moved")
    assert "Resuming" in sgccca("train", *SMALL, longer, f"output_dir={killed}")[2]
    sgccca("train", *SMALL, longer, f"output_dir={tmp_path / 'whole'}")
    assert_same_run(killed, tmp_path / "whole")


def test_a_resumed_run_remembers_its_best_epoch(sgccca, tmp_path):
    sgccca("train", *SMALL, f"output_dir={tmp_path}")
    last = torch.load(tmp_path / "last.ckpt", weights_only=True)
    assert str(tmp_path) not in str(last["callbacks"])
    best, _ = checkpoint_callbacks(tmp_path, "clustering/val_v_measure", "max")
    best.load_state_dict(last["callbacks"][best.state_key])
    assert best.kth_value == pytest.approx(metrics_of(tmp_path)["val"]["v_measure"])
    assert list(best.best_k_models) == [str(tmp_path / "best.ckpt")]


def test_a_run_that_monitors_nothing_ends_with_its_last_weights_after_a_pause(sgccca, tmp_path):
    words = [*SMALL, "training.monitor=null", f"output_dir={tmp_path}"]
    stop = "lightning.pytorch.callbacks.EarlyStopping,monitor:ranking/val_ap,stopping_threshold:2"
    assert sgccca("train", *words, f"+callbacks.pause={{_target_:{stop}}}")[0] == 0
    paused = weights(tmp_path, "best.ckpt")
    assert "Resuming" in sgccca("train", *words)[2]
    best = weights(tmp_path, "best.ckpt")
    assert not all(torch.equal(best[name], paused[name]) for name in best)
    torch.testing.assert_close(best, weights(tmp_path, "last.ckpt"), rtol=0, atol=0)


def test_a_disk_that_fills_at_any_write_loses_nothing(sgccca, tmp_path, monkeypatch):
    writes = []

    def run(name, full_at=None):
        def sync(_):
            writes.append(name)
            if writes.count(name) == full_at:
                raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(os, "fsync", sync)
        return sgccca("train", *SMALL, "trainer.max_epochs=2", f"output_dir={tmp_path / name}")

    run("whole")
    assert len(writes) >= 7
    for write in range(1, len(writes) + 1):
        status, _, err = run(str(write), full_at=write)
        assert status == 2
        assert "cannot be written (No space left" in err
        assert not list((tmp_path / str(write)).glob(".*.part*"))
        run(str(write))
        assert_same_run(tmp_path / str(write), tmp_path / "whole")


@pytest.mark.parametrize("broken", ["wandb.init", "wandb.Run.log", "wandb.Run.finish"])
def test_a_wandb_failure_never_ends_a_run(sgccca, tmp_path, monkeypatch, broken):
    def fail(*_, **__):
        raise wandb.Error("no service")

    with monkeypatch.context() as patch:
        patch.setattr(broken, fail)
        with pytest.warns(UserWarning, match="W&B failed .*no service"):
            status, _, _ = sgccca("train", *SMALL, "logger.mode=offline", f"output_dir={tmp_path}")
    wandb.teardown()
    assert status == 0
    assert metrics_of(tmp_path)["test"]["ari"] > 0.5


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A new user's home. W&B is silent, so it asks no server for the user's name."""
    for name in [name for name in os.environ if name.startswith(("WANDB_", "NETRC"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("WANDB_SILENT", "true")
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".config/wandb").mkdir(parents=True)
    wandb.teardown()  # it has read its settings once
    yield tmp_path
    wandb.teardown()


@pytest.mark.parametrize(
    ("netrc", "setting", "asked", "mode"),
    [
        (None, "", "auto", "offline"),
        (".netrc", "", "auto", "online"),
        ("_netrc", "", "auto", "online"),
        (".netrc", "mode = offline", "auto", "offline"),
        (".netrc", "mode = disabled", "auto", "disabled"),
        (".netrc", "mode = offline", "online", "online"),
        (".netrc", "", "offline", "offline"),
    ],
)
def test_wandbs_own_settings_decide_whether_it_is_online(home, netrc, setting, asked, mode):
    with socket.create_server(("127.0.0.1", 0)) as own_server:
        host = f"127.0.0.1:{own_server.getsockname()[1]}"
        settings = f"[default]\nbase_url = http://{host}\n{setting}\n"
        (home / ".config/wandb/settings").write_text(settings)
        if netrc:
            (home / netrc).write_text(f"machine {host} login user password {'a' * 40}\n")
            (home / netrc).chmod(0o644)
        assert wandb_mode(asked) == mode


def test_two_processes_give_the_metrics_of_one(sgccca, command, tmp_path):
    slurm = os.environ | {"SLURM_NTASKS": "1"}  # which once left a run with one process
    subprocess.run([*command, *TWO], cwd=tmp_path, env=slurm, check=True, timeout=300)
    (job,) = tmp_path.glob("outputs/*")
    checkpoint = f"checkpoint={job / 'best.ckpt'}"
    sgccca("evaluate", *SMALL, checkpoint, f"output_dir={tmp_path / 'one'}")
    both, one = metrics_of(job), metrics_of(tmp_path / "one")
    assert both["run"]["device"] == "2 × cpu"
    assert torch.load(job / "last.ckpt", weights_only=True)["global_step"] == 3  # alone, 6
    assert both["counts"] == one["counts"]
    assert both["test"] == pytest.approx(one["test"])
    assert one["test"]["ari"] > 0.5


def test_every_trainable_method_trains_in_two_processes(repository, tmp_path):
    trainable = sorted(name for name in CONFIGS if method_class(name).loss is not Method.loss)
    data = ["setup=rig", f"data.rig={repository / 'tests/formats/1/rig'}"]
    sweep = ["-m", f"method={','.join(trainable)}", "trainer.max_epochs=2", "training.batch_size=4"]
    words = [sys.executable, repository / "train.py", *QUICK, *TWO, *data, *sweep]
    said = subprocess.check_output(words, cwd=tmp_path, text=True, timeout=300)
    assert said.count("Saved as") == 1
    runs = [metrics_of(job)["run"] for job in sorted(tmp_path.glob("outputs/*/*-rig-*"))]
    assert [(run["method"], run["device"]) for run in runs] == [(m, "2 × cpu") for m in trainable]


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_sweeps_run_through_parallel_launchers(command, tmp_path, launcher):
    sweep = ["-m", f"hydra/launcher={launcher}", "method=distance", "method.limit=0.01,1.5"]
    subprocess.run([*command, *sweep, f"output_dir={tmp_path}"], check=True, timeout=300)
    strict, usual = (metrics_of(job)["test"]["ari"] for job in sorted(tmp_path.glob("[01]-*")))
    assert strict < 0.1 < 0.7 < usual
    assert "method.limit=1.5" in (tmp_path / "summary.md").read_text()


@pytest.mark.parametrize(
    ("number", "words"),
    [
        (signal.SIGINT, []),
        (signal.SIGTERM, []),
        (signal.SIGTERM, ["-m", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "seed=0,1"]),
    ],
)
def test_a_signal_stops_all_training_and_says_so(command, tmp_path, number, words):
    endless = [*command, "trainer.max_epochs=100000", f"output_dir={tmp_path}", *words]
    heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    with subprocess.Popen(
        endless, stderr=subprocess.PIPE, text=True, preexec_fn=heeding
    ) as process:
        while not list(tmp_path.rglob("last.ckpt")):
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(number)
        said = process.communicate(timeout=120)[1]  # the pipe ends when the workers have ended too
    assert process.returncode == 128 + number
    assert "interrupted; to resume" in said
    assert "Traceback" not in said
