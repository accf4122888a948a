"""The examples of docs/extending.md: a method and a data set that the package does not know."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from sgccca import InputError, load_method
from sgccca.cli import main
from sgccca.methods.checkpoint import read_checkpoint, write_checkpoint
from tests.runs import QUICK, metrics_of

CLASS = "examples.own_method:PairMlp"


@pytest.fixture(scope="module")
def run(repository, tmp_path_factory):
    """The folder of a run of both examples, and the arguments that chose them."""
    folder = tmp_path_factory.mktemp("extending")
    runpy.run_path(repository / "examples/own_data_set.py")["write_sample"](folder / "plaza.json")
    data = ["setup=plaza", f"setup.recordings.plaza.file={folder / 'plaza.json'}"]
    words = [*QUICK, "method=pair_mlp", "--config-dir", str(repository / "examples/conf"), *data]
    assert main(["train", *words, f"output_dir={folder}"]) == 0
    return folder, words


def test_the_method_learns_on_the_data_set_and_is_evaluated_again(run, sgccca, tmp_path):
    folder, words = run
    report = metrics_of(folder)
    assert (report["run"]["method"], report["run"]["setup"]) == ("pair_mlp", "plaza")
    assert report["test"]["ap"] > 0.8
    assert report["test"]["ari"] > 0.6
    checkpoint = f"checkpoint={folder / 'best.ckpt'}"
    assert sgccca("evaluate", *words, checkpoint, f"output_dir={tmp_path}")[0] == 0
    assert metrics_of(tmp_path)["test"] == report["test"]


def test_the_installed_command_takes_the_checkpoint_once_its_class_is_named(
    run, repository, tmp_path
):
    command = [
        Path(sys.executable).with_name("sgccca"),
        "associate",
        repository / "tests/formats/1/rig",
    ]
    (tmp_path / "mine.py").write_text((repository / "examples/own_method.py").read_text())
    words = ["--checkpoint", run[0] / "best.ckpt", "--method", "mine:PairMlp", "-o", "people.csv"]
    said = subprocess.check_output([*command, *words, "--json"], cwd=tmp_path)
    assert json.loads(said)["method"] == "pair_mlp"


def test_load_method_takes_the_class_or_its_path(run):
    named = load_method(run[0] / "best.ckpt", method=CLASS, threshold=0.9)
    given = load_method(run[0] / "best.ckpt", method=type(named))
    assert (named.threshold, given.threshold) == (0.9, 0.7)
    torch.testing.assert_close(named.state_dict(), given.state_dict())


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("examples.absent:PairMlp", "cannot be imported .*; write package.module:Class"),
        ("examples.own_method:Absent", "cannot be imported"),
        ("examples.own_method:LabelledPairs", "LabelledPairs is not a Method"),
        ("sgc", "holds method pair_mlp, not sgc"),
    ],
)
def test_a_wrong_name(run, method, message):
    with pytest.raises(InputError, match=message):
        load_method(run[0] / "best.ckpt", method=method)


def test_a_checkpoint_never_chooses_what_is_imported(run, tmp_path, monkeypatch):
    (tmp_path / "planted.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    checkpoint = read_checkpoint(run[0] / "best.ckpt")[1]
    for name in ("planted:PairMlp", "planted"):
        checkpoint["sgccca"]["method"] = name
        write_checkpoint(tmp_path / "a.ckpt", checkpoint)
        with pytest.raises(InputError, match=r"is unknown; .*package\.module:Class"):
            load_method(tmp_path / "a.ckpt")
    assert "planted" not in sys.modules
