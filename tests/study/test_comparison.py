"""`compare` on studies."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

from sgccca.io.runs import Run
from sgccca.metrics.bootstrap import Blocks
from sgccca.study.groups import Group
from sgccca.study.groups import TestSet as _TestSet
from sgccca.study.significance import difference
from tests.report.made import made_run


def group_of(per_block, labels="a"):
    """From [seeds, blocks] values of `ari`, with no files."""
    runs = {}
    for seed, values in enumerate(torch.tensor(np.array(per_block, dtype=float))):
        sums = dict.fromkeys(("ari", "acc"), torch.stack([values, torch.ones_like(values)], 1))
        test = {"ari": values.mean().item()}
        run = runs[str(seed)] = Run(Path(), {"run": {}, "test": test})
        vars(run)["blocks"] = Blocks(labels, test, sums, None)
    group = Group({}, _TestSet("", None, labels), runs)
    group.depends_on_seed = len(runs) > 1
    return group


def test_with_seeds_alone_it_is_welchs_interval():
    first, second = [0.5, 0.52, 0.57], [0.6, 0.75, 0.7, 0.62]
    pair = tuple(group_of([[value] * 5 for value in side]) for side in (first, second))
    expected = stats.ttest_ind(second, first, equal_var=False).confidence_interval()
    assert difference([pair], "ari")["interval"] == pytest.approx(expected)


def test_with_frames_alone_it_is_the_paired_t_interval():
    first, second = np.random.default_rng(0).random((2, 10))
    found = difference([(group_of([first]), group_of([second]))], "ari")["interval"]
    assert found == pytest.approx(stats.ttest_rel(second, first).confidence_interval(), abs=0.01)


def test_only_other_frames_narrow_the_interval():
    sides = np.random.default_rng(0).random((2, 1, 10))

    def width(*labels):
        pairs = [tuple(group_of(side, name) for side in sides) for name in labels]
        return np.ptp(difference(pairs, "ari")["interval"])

    assert width("a", "a") == pytest.approx(width("a"))
    assert width("a", "b") < width("a") / 2**0.5


def false_verdicts(trials, seeds, setups, seed_spread, frame_spread):
    """The share of verdicts on two equal methods. A seed's luck holds on every setup."""
    normal, verdicts = np.random.default_rng(0).normal, []
    for _ in range(trials):
        values = (
            normal(0, seed_spread, (1, 2, seeds, 1))
            + normal(0, frame_spread, (setups, 2, 1, 10))
            + normal(0, 0.005, (setups, 2, seeds, 10))
        )
        pairs = [(group_of(a, str(n)), group_of(b, str(n))) for n, (a, b) in enumerate(values)]
        verdicts.append(difference(pairs, "ari")["verdict"] != "unclear")
    return np.mean(verdicts)


def test_equal_methods_seldom_get_a_verdict():
    assert false_verdicts(100, seeds=3, setups=2, seed_spread=0.02, frame_spread=0.05) <= 0.1


@pytest.fixture
def studies(tmp_path):
    """`new` gains 0.3 on S1 and loses 0.1 on S2."""
    for method, values in {"old": (0.5, 0.5), "new": (0.8, 0.4)}.items():
        for setup, value in zip(("S1", "S2"), values, strict=True):
            for seed in range(3):
                folder = tmp_path / method / f"{setup}-{seed}"
                about = {"method": method, "setup": setup, "test": {"idf1": value}}
                made_run(folder, value + seed / 100, seed, **about)
    return tmp_path


def test_one_verdict_and_one_for_each_setup(sgccca, studies):
    found = json.loads(sgccca("compare", studies / "old", studies / "new", "--json")[1])
    assert (found["metric"], found["verdict"]) == ("cluster_acc", "better")
    assert [setup["verdict"] for setup in found["setups"]] == ["better", "worse"]
    assert found["change"]["ari"]["difference"] == pytest.approx(0.1)
    assert found["change"]["idf1"]["interval"] is None
    assert found["change"]["idf1"]["verdict"] == "not tested"
    choice = ["--first-with", "method=new", "--second-with", "method=old", "--metric", "ari"]
    text = sgccca("compare", studies, studies, *choice)[1]
    assert "Verdict on ARI -0.1000: the second is worse" in text
    assert "The setups disagree" in text


@pytest.mark.parametrize(("trained", "verdict"), [(True, "too few seeds"), (False, "worse")])
def test_one_seed_is_enough_only_without_training(sgccca, studies, trained, verdict):
    lone = made_run(studies / "lone", 0.2, setup="S1", trained=trained)
    found = json.loads(sgccca("compare", studies / "old", lone, "--json")[1])
    assert any("S2 is left out" in note for note in found["notes"])
    assert found["verdict"] == verdict
    assert any("one seed" in note for note in found["notes"]) == trained


def test_studies_that_cannot_be_compared(sgccca, studies):
    def refusal(*words):
        status, _, errors = sgccca("compare", *words)
        assert status == 2
        return errors

    assert "holds 2 variants" in refusal(studies, studies / "new")
    assert "have method=new, old" in refusal(studies, studies, "--first-with", "method=x")
    assert "is unknown" in refusal(studies / "old", studies / "new", "--metric", "x")
    other = made_run(studies / "other", 0.5, setup="S1", labels="corrected")
    assert "not tested on the same scenes" in refusal(studies / "old", other)


@pytest.mark.parametrize(
    ("blocks", "reason"),
    [(None, "weak has no intervals"), (5, "callbacks.intervals.blocks")],
)
def test_a_lead_that_cannot_be_tested_gets_the_true_reason(sgccca, tmp_path, blocks, reason):
    strong = made_run(tmp_path / "strong", 0.918, method="strong", trained=False)
    weak = made_run(tmp_path / "weak", [0.456] * (blocks or 8), method="weak", trained=False)
    if blocks is None:
        (weak / "blocks.json").unlink()
    output = sgccca("report", tmp_path, "-o", tmp_path / "r.html", "--json")[1]
    assert json.loads(output)["leads"][0]["beyond_chance"] is None
    page = (tmp_path / "r.html").read_text()
    verdict = page.split('class="verdict"')[1].split("</p>")[0]
    leads = page.split('prose leads"')[1].split("</table>")[0]
    assert ("was not tested" in verdict, reason in leads) == (True, True)
    assert "chance" not in verdict
    for as_studies in ([], ["--metric", "ari"]):
        said = "".join(sgccca("compare", weak, strong, *as_studies)[1:])
        assert reason.removeprefix("weak ") in said
        assert ("same scenes" in said, "unclear" in said) == (False, False)


def test_too_few_frames_are_no_verdict_of_luck(sgccca, tmp_path):
    runs = [made_run(tmp_path / str(v), [v] * 2, trained=False) for v in (0.4, 0.9)]
    for as_studies in ([], ["--metric", "ari"]):
        change = json.loads(sgccca("compare", *runs, *as_studies, "--json")[1])["change"]
        assert change["ari"]["verdict"] == "not tested"
