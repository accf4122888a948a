"""The page for run folders: what the W&B workspace shows, with no account."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import UndefinedError

from sgccca.io.runs import Run, find_runs, intact
from sgccca.metrics import names
from sgccca.report.charts import histogram_chart, sweep_chart
from sgccca.report.leaderboard import Leaderboard
from sgccca.report.page import write_page

# Two for each metric family, as the leaderboard's headings expect.
_COLUMNS = ("ap", "fpr95", "acc", "ipaa100", "ari", "v_measure", "group_f1", "scene_accuracy")


def write_runs_report(paths: Sequence[Path], output: Path) -> dict[str, Any]:
    """One leaderboard for each test set. Returns the runs and the disagreements shown."""
    runs = find_runs(paths)
    with intact(paths[0] if len(paths) == 1 else "one of the runs", UndefinedError):
        boards = [Leaderboard(group) for group in _by_test_set(runs)]
        write_page(
            output,
            "runs.html",
            [file for run in runs for file in run.files],
            title="Run report",
            boards=boards,
            label={run: label for board in boards for run, label in _labels(board.runs).items()},
            anchor={run: f"run-{number}" for number, run in enumerate(runs, 1)},
            columns=_COLUMNS,
            names=names,
            histogram_chart=histogram_chart,
            sweep_chart=sweep_chart,
        )
    disagreements = [
        {
            "runs": [str(one.first.folder), str(one.second.folder)],
            "ahead_on": [one.first_metric, one.second_metric],
            "beyond_chance": one.beyond_chance,
        }
        for board in boards
        for one in board.disagreements
    ]
    folders = [str(run.folder) for run in runs]
    return {"output": str(output), "runs": folders, "disagreements": disagreements}


def _by_test_set(runs: Sequence[Run]) -> list[list[Run]]:
    """One setup may stand for several data sets, so the labels' fingerprint counts as well.

    A run without a fingerprint joins the others of its setup, if they all have the same.
    """
    setups: dict[str, dict[str, list[Run]]] = {}
    for run in runs:
        about = run.metrics["run"]
        setup = str([about["setup"], about.get("protocol"), about.get("frames", {}).get("test")])
        data = run.blocks.data if run.blocks else ""
        setups.setdefault(setup, {}).setdefault(data, []).append(run)
    groups: list[list[Run]] = []
    for _, by_data in sorted(setups.items()):
        if "" in by_data and len(by_data) == 2:
            groups.append([run for group in by_data.values() for run in group])
        else:
            groups += by_data.values()
    return groups


def _labels(runs: Sequence[Run]) -> dict[Run, str]:
    """Each run's method, with as much more as tells it from the others."""
    labels = {run: str(run.metrics["run"]["method"]) for run in runs}
    for detail in (
        lambda run: str(run.metrics["run"].get("features")),
        lambda run: f"{run.metrics['run'].get('calibration', 'given')} calibration",
        lambda run: f"seed {run.metrics['run'].get('seed')}",
        lambda run: run.folder.resolve().name,
        lambda run: str(run.folder.resolve().parent),
    ):
        longer = {run: f"{label} · {detail(run)}" for run, label in labels.items()}
        before, after = Counter(labels.values()), Counter(longer.values())
        labels = {
            run: longer[run] if after[longer[run]] < before[label] else label
            for run, label in labels.items()
        }
    return labels
