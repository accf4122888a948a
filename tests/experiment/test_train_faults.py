"""Training under kills, full disks, W&B failures and several processes."""

import errno
import os
import signal
import subprocess
import sys
import time
from functools import partial

import pytest
import torch
import wandb

from sgccca.lightning_modules import checkpoint_callbacks, wandb_mode
from tests.runs import SMALL, metrics_of


@pytest.fixture
def command(repository):
    return [sys.executable, repository / "train.py", *SMALL]


def weights(folder, name):
    return torch.load(folder / name, weights_only=True)["state_dict"]


def assert_same_run(first, second):
    assert metrics_of(first) == metrics_of(second)
    for name in ("best.ckpt", "last.ckpt"):
        torch.testing.assert_close(weights(first, name), weights(second, name), rtol=0, atol=0)


def test_a_killed_run_resumes_to_the_same_result(sgccca, command, tmp_path):
    longer, killed = "trainer.max_epochs=30", tmp_path / "killed"
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}  # as in this process
    with subprocess.Popen([*command, longer, f"output_dir={killed}"], env=one_thread) as process:
        while not (killed / "last.ckpt").exists():
            assert process.poll() is None
            time.sleep(0.01)
        time.sleep(0.1)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert torch.load(killed / "last.ckpt", weights_only=True)["epoch"] < 29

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
        assert not list((tmp_path / str(write)).glob(".*"))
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


def test_wandb_is_online_only_for_a_user_who_is_logged_in(tmp_path, monkeypatch):
    for name in ("WANDB_MODE", "WANDB_API_KEY", "WANDB_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert wandb_mode("auto") == "offline"
    (tmp_path / "netrc").write_text("machine api.wandb.ai login user password secret\n")
    assert wandb_mode("auto") == "online"
    monkeypatch.setenv("WANDB_MODE", "disabled")
    assert wandb_mode("auto") == "disabled"


@pytest.mark.parametrize("sweep", [[], ["-m"]])
def test_two_processes_give_the_metrics_of_one(sgccca, command, tmp_path, sweep):
    two = ["trainer.accelerator=cpu", "trainer.devices=2", "trainer.strategy=ddp"]
    said = subprocess.check_output([*command, *two, *sweep], cwd=tmp_path, text=True, timeout=300)
    (job,) = tmp_path.glob("outputs/*/0*" if sweep else "outputs/*")
    assert said.count("Saved as") == len(sweep)
    checkpoint = f"checkpoint={job / 'best.ckpt'}"
    sgccca("evaluate", *SMALL, checkpoint, f"output_dir={tmp_path / 'one'}")
    both, one = metrics_of(job), metrics_of(tmp_path / "one")
    assert both["counts"] == one["counts"]
    assert both["test"] == pytest.approx(one["test"])
    assert one["test"]["ari"] > 0.5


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
