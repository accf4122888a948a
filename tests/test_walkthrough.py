"""The walk-through's commands run as they are written, but for the size of data and training."""

import shlex

import pytest

from tests.report.latex import assert_compiles
from tests.runs import SMALL
from tests.test_tutorial import blocks

SMALLER = [word for word in SMALL if not word.startswith(("callbacks.stress", "metrics."))]
SMALLER += ["setup.recordings.rigs={train:1,val:1,test:1}", "setup.recordings.frames=10"]
SMALLER += ["trainer.max_epochs=1", "callbacks.stress.steps=1", "callbacks.stress.sweep_pairs=50"]


@pytest.mark.filterwarnings("ignore::sgccca.InputWarning")
def test_from_a_new_method_to_a_papers_table(sgccca, repository, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, said = repository / "docs" / "walkthrough.md", {}
    (tmp_path / "spread.py").write_text(blocks(page, "python")[0])
    for line in "".join(blocks(page, "sh")).splitlines():
        command, _, target = line.partition(" > ")
        _, name, *words = shlex.split(command.replace("seed=0,1,2", "seed=0,1"))
        words += SMALLER if name in ("train", "evaluate") else []
        status, said[target or name], errors = sgccca(name, *words)
        assert status == 0, f"{line}\n{errors}"
    assert (tmp_path / "study" / "ours" / "0-sim-Spread-seed0").is_dir()
    assert "Verdict on ARI" in said["compare"]
    captions = (tmp_path / "figures" / "captions.md").read_text()
    assert "variants chosen on validation by v_measure" in captions
    assert ("Ours on sim" in captions, "training.optimizer.lr" in captions) == (True, False)
    assert "% Tracker: kalman." in said["results.tex"]
    assert "% Chosen for Ours on sim: training.optimizer.lr=" in said["results.tex"]
    for table in (said["results.tex"], said["stress.tex"]):
        names = [
            line.partition(" & ")[0] for line in table.splitlines() if "." in line and "&" in line
        ]
        assert names == ["Iterated Hungarian", "SGC-CCA", "Ours"]
        assert_compiles(table, tmp_path)
