"""The examples of docs/extending.md: a method and a data set that the package does not know."""

import json
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from sgccca import Association, InputError, InputWarning, load_method, to_batch
from sgccca.cli import main
from sgccca.methods.base import checked_answer
from sgccca.methods.checkpoint import read_checkpoint, write_checkpoint
from sgccca.metrics.clustering import ClusteringMetrics
from sgccca.simulate import simulate
from tests.runs import QUICK, SMALL, metrics_of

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


MISTAKES = {
    "the lower index first": lambda a: replace(a, pairs=a.pairs.flip(0)),
    "each pair once": lambda a: replace(
        a, pairs=a.pairs.repeat(1, 2), affinity=a.affinity.repeat(2)
    ),
    "from 0 to N - 1": lambda a: replace(a, pairs=a.pairs + 1),
    "a cluster of its own": lambda a: replace(a, cluster=a.cluster - 1),
    "one scene and two cameras": lambda a: Association(
        torch.tensor([[0], [len(a.cluster) - 1]]), a.affinity[:1], a.cluster
    ),
    r"affinity \[E\]": lambda a: replace(a, affinity=a.affinity[:, None]),
    "as tensors": lambda a: replace(a, cluster=a.cluster.numpy()),
    "an sgccca.Association": lambda a: a.cluster,
}


@torch.no_grad()
def test_an_answer_that_breaks_a_rule_is_told_which(run):
    method, batch = load_method(run[0] / "best.ckpt", method=CLASS), to_batch(simulate(0, 3))
    answer = method(method.connect(batch))
    per_scene = replace(answer, cluster=answer.cluster * 0)
    assert torch.equal(checked_answer(method, batch, per_scene).cluster, batch.scene)
    for rule, mistake in MISTAKES.items():
        with pytest.raises(InputError, match=f"PairMlp.forward .*{rule}"):
            checked_answer(method, batch, mistake(answer))
    with pytest.warns(InputWarning, match="take their sigmoid"):
        checked_answer(method, batch, replace(answer, affinity=answer.affinity.logit()))
    method.needs = frozenset({"identities"})
    with pytest.warns(InputWarning, match='needs "identities", which is unknown.*identity'):
        method.check_inputs(simulate(0, 3))


def test_a_run_does_not_resume_in_edited_code(run, repository, sgccca, tmp_path, monkeypatch):
    code, file = (repository / "examples/own_method.py").read_text(), tmp_path / "edited.py"
    monkeypatch.syspath_prepend(tmp_path)
    words = [*run[1], "method._target_=edited.PairMlp", "trainer.max_epochs=1"]
    said = []
    for text in (code, code + "# A remark.\n", code.replace("features.log1p()", "features")):
        file.write_text(text)
        said.append(sgccca("train", *words, f"output_dir={tmp_path / 'run'}")[2])
    assert "nothing is left to train" in said[1]
    assert "whose checksum of the method's source file is" in said[2]

    del sys.modules["edited"]
    assert sgccca("train", *words, "seed=1", f"output_dir={tmp_path / 'later'}")[0] == 0
    table = sgccca("table", tmp_path / "run", tmp_path / "later")[1]
    assert ("(code 1)" in table, "(code 2)" in table) == (True, True)


def test_a_file_that_a_reader_misses_is_named(run, sgccca, tmp_path):
    words = [*run[1], "setup.recordings.plaza.file=absent.json", f"output_dir={tmp_path}"]
    assert "absent.json: cannot be used (No such file" in sgccca("train", *words)[2]


class OwnAcc(ClusteringMetrics):
    def compute(self):
        return {"acc": torch.tensor(0.125), "own": torch.tensor(0.5)}


def test_a_family_of_ones_own_replaces_no_other_metric(sgccca, tmp_path):
    words = ["method=distance", f"+metrics.mine._target_={__name__}.OwnAcc"]
    assert sgccca("evaluate", *SMALL, *words, f"output_dir={tmp_path}")[0] == 0
    test = metrics_of(tmp_path)["test"]
    assert (test["mine/acc"], test["own"]) == (0.125, 0.5)
    assert test["acc"] > 0.5
