"""`train` and `evaluate`, run as users run them."""

import json
from pathlib import Path

import pandas as pd
import pytest
import torch
from hydra.utils import get_class
from omegaconf import OmegaConf

from sgccca.io.own_rig.writer import write_rig
from sgccca.methods.raylink import model as raylink
from sgccca.metrics.clustering import CLUSTERING_KEYS
from sgccca.simulate import simulate
from tests.runs import QUICK, SMALL, metrics_of, results_of


@pytest.fixture
def train(sgccca, tmp_path):
    def run(*words, name="run", command="train"):
        status, out, err = sgccca(command, *SMALL, *words, f"output_dir={tmp_path / name}")
        assert status == 0, err
        return tmp_path / name, out

    return run


def test_a_run_leaves_its_files_and_prints_its_table(train):
    folder, out = train(
        "logger.mode=offline", "trainer.enable_progress_bar=true", "trainer.accelerator=cpu"
    )
    report = metrics_of(folder)
    assert report["format"] == 1
    assert report["run"] == {
        "method": "sgc",
        "setup": "sim",
        "protocol": "held_out",
        "features": "position",
        "calibration": "given",
        "seed": 0,
        "frames": {"train": 60, "val": 20, "test": 20},
        "device": "cpu",
    }
    assert "Device: cpu" in out
    assert all(
        0.5 < report[split][key] <= 1 for split in ("val", "test") for key in CLUSTERING_KEYS
    )
    assert f"{report['test']['ari']:.4f}" in out
    assert OmegaConf.load(folder / "config.yaml").training.scheduler.max_lr == 0.07
    for name in ("best.ckpt", "last.ckpt"):
        assert torch.load(folder / name, weights_only=True)["sgccca"]["format"] == 1
    assert len(list(folder.glob("wandb/offline-run-*/*.wandb"))) == 1

    log = pd.read_csv(folder / "logs/version_0/metrics.csv")
    assert log["train/connectivity"].count() == 3
    by_epoch = log["clustering/val_v_measure"].dropna()[:3]
    assert report["val"]["v_measure"] == pytest.approx(by_epoch.max())


def test_the_seed_decides_the_metrics(train):
    first, again, other = (
        metrics_of(train(f"seed={seed}", name=name)[0])["test"]
        for name, seed in zip("abc", (0, 0, 1), strict=True)
    )
    assert first == again != other


@pytest.mark.parametrize(
    "method",
    ["sgc method.layer=gat method.width=7", "gnn_cca", "geometry_appearance", "appearance"],
)
def test_evaluate_repeats_a_run_from_its_checkpoint_alone(train, method):
    features = "+setup.recordings.appearance=0.8"
    trained, _ = train(features, *f"method={method}".split())
    again, _ = train(features, f"checkpoint={trained}/best.ckpt", name="again", command="evaluate")
    assert metrics_of(again)["test"] == metrics_of(trained)["test"]
    assert metrics_of(again)["run"]["features"] == "simulated"
    assert not (again / "best.ckpt").exists()
    saved, used = (OmegaConf.load(run / "config.yaml").method for run in (again, trained))
    assert get_class(saved.pop("_target_")) is get_class(used.pop("_target_"))
    assert dict(saved).items() >= dict(used).items()


def test_a_model_trained_on_dgl_runs_without_it(train):
    pytest.importorskip("dgl", reason="DGL has no wheel for this Python")
    trained, _ = train("method.backend=dgl")
    words = [f"checkpoint={trained}/best.ckpt", "method.backend=torch"]
    again, _ = train(*words, name="again", command="evaluate")
    assert metrics_of(again)["test"] == pytest.approx(metrics_of(trained)["test"], abs=1e-4)


def test_a_sweep_shows_validation_and_the_test_of_its_choice_alone(train):
    folder, out = train("-m", "seed=0,1", "method.threshold=0.2,0.99", "trainer.max_epochs=1")
    jobs = [metrics_of(job) for job in sorted(folder.glob("[0-3]-*"))]
    loser, winner = sorted([jobs[::2], jobs[1::2]], key=lambda two: mean(two, "val", "v_measure"))
    validation, test = (folder / "summary.md").read_text().split("## Test")
    assert validation in out
    for variant in (loser, winner):
        assert f"{100 * mean(variant, 'val', 'ari'):.1f} ± " in validation
    assert f"{100 * mean(winner, 'test', 'ari'):.1f} ± " in test
    assert test.count("method.threshold=") == 1
    assert not any(f"{job['test']['ap']:.4f}" in out for job in jobs)


def mean(jobs, split, key):
    return sum(job[split][key] for job in jobs) / len(jobs)


@pytest.mark.parametrize(
    ("words", "best"),
    [([], max), (["training.monitor=ranking/val_fpr95", "training.mode=min"], min)],
)
@pytest.mark.filterwarnings("ignore")  # Optuna's, of its own deprecations
def test_optuna_optimises_validation_in_the_monitors_direction(train, words, best):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    search = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=3", "hydra.sweeper.sampler.seed=0"]
    rate = "training.optimizer.lr=tag(log,interval(0.0001,0.1))"
    folder, out = train("-m", *search, rate, "trainer.max_epochs=1", *words)
    key = "fpr95" if words else "v_measure"
    values = [metrics_of(job)["val"][key] for job in folder.glob("[0-9]-*")]
    found = OmegaConf.load(folder / "optimization_results.yaml")
    assert (len(set(values)), found.best_value) == (3, pytest.approx(best(values)))
    assert f"lr={found.best_params['training.optimizer.lr']} " in out.split("## Test")[1]


def test_a_users_own_labelled_rig(sgccca, tmp_path):
    write_rig(simulate(0, 60), tmp_path / "rig")
    words = ["setup=rig", f"data.rig={tmp_path / 'rig'}", "method=self_mva", "trainer.max_epochs=1"]
    assert sgccca("train", *QUICK, *words, f"output_dir={tmp_path / 'run'}")[0] == 0
    assert metrics_of(tmp_path / "run")["run"]["frames"] == {"train": 42, "val": 6, "test": 12}


def test_five_epochs_on_a_real_environment(sgccca, real_data, tmp_path):
    words = ["setup=S1", f"data.root={real_data}", "trainer.max_epochs=5", f"output_dir={tmp_path}"]
    status, out, _ = sgccca("train", *QUICK, *words)
    assert status == 0
    assert json.loads((tmp_path / "metrics.json").read_text())["test"]["ari"] > 0.78
    assert "0.8569" in out  # the paper's figure, quoted beside it


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train setup=s1", 'setup "s1" is unknown; did you mean "S1"?'),
        ("train -m setup=S1,S22", 'did you mean "S2"?'),
        ("train method=sgcc", 'did you mean "sgc"?'),
        ("train logger=none", 'logger "none" is unknown'),
        ("train sead=1", "sead"),
        ("train setup", "write key=value"),
        ("train seed=x", "seed is 'x'; give a whole number"),
        ("train protocol=paper", "it is for S1, S2 and S3"),
        ("train method.layer=gin", 'method.layer "gin" is unknown'),
        ("train +method.widht=3", 'did you mean "width"?'),
        ("train trainer.max_epochs=0", "trainer.max_epochs is 0"),
        ("train trainer.accelerator=abacus", "the trainer cannot start"),
        ("train training.optimizer.lr=fast", "training.optimizer"),
        ("train training.monitor=clustering/ari", 'did you mean "clustering/val_ari"?'),
        ("train method=appearance", "needs appearance features; pass encoder="),
        ("train method=self_mva", "learns one rig"),
        ("train method=distance method.limit=-1", "method.limit is -1"),
        ("train method=distance method.limit=far", "method.limit is 'far'; give a number"),
        ("train method.undo_overmerge=no", "give true or false"),
        ("train training.optimizer=null training.scheduler=null", "sgc has no optimiser"),
        ("train trainer.deterministic=no", "give true, false or warn"),
        ("train seed=true", "seed is True; give a whole number"),
        ("train save_scores=no", "give true or false"),
        ("train trainer.enable_progress_bar=off", "enable_progress_bar is 'off'; give true or"),
        ("train callbacks.stress={grid:no}", "callbacks.stress.grid is 'no'; give true or false"),
        ("train callbacks.intervals=off", "callbacks.intervals is not a Lightning Callback"),
        ("train metrics.ranking=false", "metrics.ranking is not a torchmetrics Metric"),
        ("train +metrics.assignment.threshold=high", "the threshold is 'high'"),
        ("train +trainer.limit_val_batches=0.001", "the trainer cannot run"),
        ("train +trainer.val_check_interval=1000", "the training steps cannot be counted"),
        ("train setup.split.train=0.7", 'no recording is called "0.7"'),
        ("train +setup.split.held_out=x", "setup.split cannot be applied"),
        ("train setup.split._target_=builtins.dict", "setup.split gives a dict"),
        ("train setup.recordings._target_=builtins.dict", "does not give recordings by name"),
        ("train method._target_=torch.nn.Linear", "is not a Method"),
        ("train method._target_=sgccca.methods.scorer.PairScorer", "no name of its own"),
        ("train encoder={_target_:builtins.dict}", "encoder gives a dict"),
        ("train trainer.check_val_every_n_epoch=0", "check_val_every_n_epoch is 0"),
        ("train trainer.precision=64-true", 'did you mean "32-true"?'),
        ("train data.rig=mine", "setup sim does not read data.rig; add setup=rig"),
        ("train setup.split.train=*", '"test-0" is in the test split and in another'),
        ("evaluate checkpoint=2024", "2024: cannot be read"),
        ("evaluate checkpoint=.", "is a folder; give a best.ckpt"),
        ("evaluate", "has no weights to evaluate; add checkpoint="),
        ("evaluate checkpoint=nowhere.ckpt", "nowhere.ckpt: cannot be read"),
        ("evaluate checkpoint=LICENSE", "LICENSE: is damaged, or is not a checkpoint"),
    ],
)
def test_bad_input_gets_one_clear_message(sgccca, tmp_path, words, message):
    command, *rest = words.split()
    status, _, err = sgccca(command, *SMALL, *rest, f"output_dir={tmp_path}")
    assert status == 2
    assert message in err
    assert err.startswith("error: ")


def test_a_folder_with_another_run_is_never_overwritten(train, sgccca):
    folder, _ = train()
    before = {path: path.read_bytes() for path in folder.iterdir() if path.is_file()}
    for words, message in [
        (["train", "seed=1"], "whose seed is 0, not 1"),
        (["train", "setup.recordings.seed=1"], "whose checksum of boxes and identities is"),
        (["train", "trainer.precision=bf16-mixed"], "whose trainer.precision is 32-true"),
        (["train", f"checkpoint={folder}/best.ckpt"], "whose start is new weights"),
        (["train", "+trainer.max_steps=2"], "whose trainer.max_steps is None, not 2"),
        (["train", "method=distance"], "whose method is sgc, not distance"),
        (["evaluate", f"checkpoint={folder}/best.ckpt"], "holds a training run"),
    ]:
        status, _, err = sgccca(words[0], *SMALL, *words[1:], f"output_dir={folder}")
        assert status == 2
        assert message in err
    assert before == {path: path.read_bytes() for path in before}

    (folder / "last.ckpt").unlink()
    assert "best.ckpt: belongs to" in sgccca("train", *SMALL, "seed=1", f"output_dir={folder}")[2]


def test_an_output_folder_that_cannot_be_made(sgccca, tmp_path):
    (tmp_path / "file").touch()
    status, _, err = sgccca("train", *SMALL, f"output_dir={tmp_path / 'file'}")
    assert status == 2
    assert "file: cannot be used (File exists)" in err


def test_lightnings_quick_trial_which_saves_no_checkpoints(train):
    assert "ari" in metrics_of(train("+trainer.fast_dev_run=true")[0])["test"]


def test_gradients_are_clipped_under_mixed_precision(train):
    folder, _ = train("trainer.precision=bf16-mixed", "+trainer.gradient_clip_val=1")
    assert metrics_of(folder)["test"]["ari"] > 0.5


def test_results_that_saw_the_test_data_say_so(train):
    trained, _ = train("method=distance", "setup.split.val=test-*")
    report = metrics_of(trained)
    assert (report["run"]["protocol"], report["pair_protocol"]) == ("paper", "test_to_test")
    with pytest.warns(UserWarning, match="was selected on these test data"):
        again, _ = train(f"checkpoint={trained}/best.ckpt", name="again", command="evaluate")
    assert metrics_of(again)["run"]["protocol"] == "paper"


def test_a_sweeps_table_has_its_own_finished_jobs_and_no_others(train, sgccca):
    folder, _ = train("-m", "method=iterated_hungarian", command="evaluate")
    words = ["-m", "method=appearance,distance", f"output_dir={folder}"]
    assert sgccca("evaluate", *SMALL, *words)[0] == 2
    summary = (folder / "summary.md").read_text()
    assert summary.startswith("Not every job finished")
    rows = [line.split("|") for line in summary.splitlines() if line.startswith("| sim")]
    assert [row[2].strip() for row in rows] == ["distance"] * 2  # validation, then test


def test_runs_with_other_shipped_weights_are_not_averaged(sgccca, tmp_path, monkeypatch):
    older = Path(__file__).parents[1] / "formats/1/raylink.safetensors"
    for seed, weights in enumerate([raylink.WEIGHTS, older]):
        monkeypatch.setattr(raylink, "WEIGHTS", weights)
        sgccca("evaluate", *SMALL, "method=raylink", f"output_dir={tmp_path / str(seed)}")
    assert sgccca("table", tmp_path)[1].count("raylink (shipped weights ") == 2


def test_a_fine_tuning_resumes_though_other_weights_ship_now(sgccca, tmp_path, monkeypatch):
    words = [*SMALL, "method=raylink", "trainer.max_epochs=1", f"output_dir={tmp_path}"]
    with monkeypatch.context() as patch:
        patch.setattr(
            raylink, "WEIGHTS", Path(__file__).parents[1] / "formats/1/raylink.safetensors"
        )
        assert sgccca("train", *words)[0] == 0
    begun = results_of(tmp_path)
    status, _, errors = sgccca("train", *words)
    assert (status, "Resuming" in errors) == (0, True)
    assert results_of(tmp_path) == begun
