"""`report` and `compare` on run folders."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from scipy.stats import ttest_ind

from sgccca.errors import InputWarning
from sgccca.io.runs import write_blocks, write_stress_record
from sgccca.metrics.bootstrap import Blocks
from sgccca.metrics.evaluation import evaluate
from sgccca.metrics.names import LABELS
from sgccca.stress.settings import Settings
from sgccca.stress.trial import Trial
from sgccca.utils.files import write_json
from tests.metrics.made import scenes
from tests.report.made import made_run

MARKUP = "<img src=x onerror=alert(1)></script>"


def write_run(folder, scores, method, setup="sim", stress=True):
    blocks = Blocks.of(evaluate(scores))
    report = {
        "format": 1,
        "run": {"method": method, "setup": setup, "protocol": "held_out", "features": "boxes"},
        "val": blocks.values,
        "test": blocks.values,
        "intervals": blocks.intervals(),
    }
    report["run"] |= {"seed": 0, "frames": {"test": scores.truth.num_scenes}}
    write_blocks(folder, blocks)
    if stress:
        trial = Trial(scores, None, Settings())
        report["stress"] = trial.summary()
        write_stress_record(folder, {"histograms": trial.histograms(), "sweep": trial.sweep(500)})
    write_json(folder / "metrics.json", report)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """`ranker` has the better pair scores, `grouper` the better clusters."""
    root, weak = tmp_path_factory.mktemp("runs"), scenes(0, frames=50, signal=0.1)
    alone = torch.arange(len(weak.truth))
    write_run(root / "ranker", replace(scenes(0, frames=50, signal=0.4), cluster=alone), "ranker")
    write_run(root / "grouper", replace(weak, cluster=weak.truth.person), "grouper")
    write_run(root / "other", scenes(1, frames=2), MARKUP, setup=f"z{MARKUP}", stress=False)
    return root


def test_the_page_marks_where_families_disagree(runs, sgccca, tmp_path, page_in_browser):
    status, output, _ = sgccca("report", runs, runs / "ranker", "-o", tmp_path / "r.html", "--json")
    summary = json.loads(output)
    assert (status, len(summary["runs"])) == (0, 3)
    assert [(d["ahead_on"], d["beyond_chance"]) for d in summary["disagreements"]] == [
        (["cluster_acc", "acc"], True)
    ]

    page = page_in_browser(tmp_path / "r.html")
    board = page.locator(".leaderboard").first
    assert board.locator("a.run").all_inner_texts() == ["grouper", "ranker"]  # by their answers
    assert board.locator(".disputed").count() == 2 * len(["acc", "ipaa100", "ap", "fpr95"])
    assert "over every other row is beyond chance" in page.locator(".verdict").inner_text()
    board.get_by_role("button", name="FPR-95").click()
    assert board.locator("a.run").all_inner_texts() == ["ranker", "grouper"]

    families = dict(
        text.split("\n", 1) for text in page.locator(".families tbody tr").all_inner_texts()
    )
    assert "ranker is ahead of grouper on AP: +0." in families["Ranking"]
    assert "both orders beyond chance" in families["Assignment"]
    assert families["Clustering"].split()[-2:] == ["grouper", "none"]

    board.get_by_role("link", name="ranker").click()
    assert page.locator("svg:visible").count() == 3
    assert page.locator("h2").all_inner_texts() == ["sim", f"z{MARKUP}"]
    assert page.locator("img").count() == 0
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_seeds_share_a_row_and_a_lead_needs_more_than_one(sgccca, tmp_path, page_in_browser):
    for seed, (one, two) in enumerate([(0.70, 0.90), (0.71, 0.92), (0.72, 0.91)]):
        made_run(tmp_path / f"one{seed}", one, seed, {"method.steps": 1})
        made_run(tmp_path / f"two{seed}", two, seed, {"method.steps": 2})
    made_run(tmp_path / "lone", 0.8, 0, {"method.steps": 3})
    shutil.copytree(tmp_path / "two0", tmp_path / "copy")
    with pytest.warns(InputWarning, match="is left out"):
        output = sgccca("report", tmp_path, "-o", tmp_path / "r.html", "--json")[1]
    assert [lead["beyond_chance"] for lead in json.loads(output)["leads"]] == [False]
    page = page_in_browser(tmp_path / "r.html")
    names = page.locator(".leaderboard a.run").all_inner_texts()
    assert names == [f"sgc method.steps={steps}" for steps in (2, 3, 1)]
    assert "0.910\n± 0.010" in page.locator(".leaderboard tbody td").first.inner_text()
    lone, rest = (row.split("\t") for row in page.locator(".leads tbody tr").all_inner_texts())
    assert (lone[1], lone[3].startswith("too few seeds")) == ("+0.110", True)
    low, high = ttest_ind(
        [0.90, 0.92, 0.91], [0.70, 0.71, 0.72], equal_var=False
    ).confidence_interval()
    assert rest[1:] == ["+0.200", f"{low:+.3f} to {high:+.3f}", "ahead beyond chance"]
    assert page.locator(".missing").all_inner_texts() == ["no result for seeds 1, 2"]
    assert "is left out" in page.locator(".notice").inner_text()


def test_a_studys_stress_test_its_unfinished_seed_and_its_tracks(sgccca, tmp_path, page_in_browser):
    every_metric = dict.fromkeys(LABELS, 0.5)
    for seed, change in enumerate((0.1, 0.3, None)):
        stress = {"transform": "sinkhorn", "tau": 0.1, "gamma": 0, "protocol": "given"}
        stress |= {"raw": {"ap": 0.5}, "transformed": {"ap": 0.5 + (change or 0)}}
        stress["change"] = {
            "ap": {"difference": change, "interval": [0.05, 1], "verdict": "better"}
        }
        settings = {"method._target_": "own.Net", "setup.name": "sim"}
        made_run(tmp_path / f"{seed}", 0.5, seed, settings, {"stress": stress}, every_metric)
    (tmp_path / "2/metrics.json").unlink()
    made_run(tmp_path / "other", 0.4, test=every_metric, method="iterated_hungarian")
    with pytest.warns(InputWarning):
        assert sgccca("report", tmp_path, "-o", tmp_path / "r.html")[0] == 0
    page = page_in_browser(tmp_path / "r.html")
    assert "has not finished (Net on sim, seed 2)" in page.locator(".notice").inner_text()
    assert page.locator(".stress td").inner_text() == "0.500 → 0.700\n+0.200 ± 0.141"
    assert page.locator(".leaderboard button").count() == 13
    assert page.locator(".scroll").first.evaluate(
        "(table) => table.scrollWidth <= table.clientWidth"
    )


def test_plot_draws_the_stress_test(runs, sgccca, tmp_path):
    status, output, _ = sgccca("plot", runs / "ranker", "-o", tmp_path, "--metrics", "ap", "--json")
    names = ["change-sim", "scores-ranker-on-sim", "temperature-ranker-on-sim"]
    assert (status, list(json.loads(output)["figures"])[1:]) == (0, [f"stress-{n}" for n in names])
    assert all((tmp_path / f"stress-{name}.png").stat().st_size > 10_000 for name in names)


def test_runs_on_other_labels_get_a_leaderboard_of_their_own(sgccca, tmp_path):
    def leaderboards(*folders):
        assert sgccca("report", *(tmp_path / f for f in folders), "-o", tmp_path / "r.html")[0] == 0
        return (tmp_path / "r.html").read_text().count('<table class="leaderboard">')

    for name, seed in {"a": 0, "b": 1, "bare": 0}.items():
        write_run(tmp_path / name, scenes(seed), name, stress=False)
    (tmp_path / "bare" / "blocks.json").unlink()
    assert (leaderboards("a", "b"), leaderboards("a", "bare")) == (2, 1)


@pytest.mark.parametrize(
    ("part", "value", "status"),
    [("values", "x", 2), ("values", float("nan"), 2), ("values", None, 0), ("sums", ..., 0)],
)
def test_compare_survives_a_damaged_record(runs, sgccca, tmp_path, part, value, status):
    file = shutil.copytree(runs / "ranker", tmp_path / "run") / "blocks.json"
    content = json.loads(file.read_text())
    content[part]["recall"] = value
    content[part] = {key: kept for key, kept in content[part].items() if kept is not ...}
    file.write_text(json.dumps(content))
    found, output, _ = sgccca("compare", runs / "ranker", file.parent, "--json")
    assert found == status
    assert "recall" not in json.loads(output).get("change", {})


def test_compare(runs, sgccca):
    change = json.loads(sgccca("compare", runs / "ranker", runs / "grouper", "--json")[1])["change"]
    assert (change["ap"]["verdict"], change["ari"]["verdict"]) == ("worse", "better")
    assert "unclear" in sgccca("compare", runs / "ranker", runs / "ranker" / "metrics.json")[1]
    status, _, errors = sgccca("compare", runs / "ranker", runs / "other")
    assert status == 2
    assert "not tested on the same scenes" in errors


@pytest.mark.parametrize(
    ("file", "spoil", "message"),
    [
        ("metrics.json", lambda text: text[:50], "not valid JSON"),
        ("metrics.json", lambda text: text.replace('"format": 1', '"format": 2'), "has format 2"),
        ("metrics.json", lambda text: '{"format": 1}', "is not as a run wrote it"),
        ("blocks.json", lambda text: text.replace("sums", "some"), "blocks.json: is not as"),
        ("blocks.json", lambda text: text.replace('"acc":[[', '"acc":[[1,2],['), "blocks.json: is"),
        ("stress.json", lambda text: '{"format": 1}', "is not as a run wrote it"),
    ],
)
def test_a_damaged_run_is_named(runs, sgccca, tmp_path, file, spoil, message):
    damaged = shutil.copytree(runs / "ranker", tmp_path / "run") / file
    damaged.write_text(spoil(damaged.read_text()))
    status, _, errors = sgccca("report", damaged.parent, "-o", tmp_path / "r.html")
    assert status == 2
    assert message in errors
    assert not (tmp_path / "r.html").exists()


def test_no_run_and_no_input_overwritten(runs, sgccca, tmp_path):
    assert "has no metrics.json" in sgccca("report", tmp_path, "-o", tmp_path / "r.html")[2]
    assert "is an input" in sgccca("report", runs, "-o", runs / "other" / "metrics.json")[2]
