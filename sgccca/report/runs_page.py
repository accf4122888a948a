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

_COLUMNS = ("ap", "fpr95", "acc", "ipaa100", "ari", "v_measure", "group_f1", "scene_accuracy")


def write_runs_report(paths: Sequence[Path], output: Path) -> dict[str, Any]:
    """One leaderboard for each test set. Returns the runs and the disagreements shown."""
    runs = find_runs(paths)
    test_sets: dict[str, list[Run]] = {}
    for run in runs:
        test_sets.setdefault(_test_set(run), []).append(run)

    with intact(paths[0] if len(paths) == 1 else "one of the runs", UndefinedError):
        boards = [Leaderboard(group) for _, group in sorted(test_sets.items())]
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


def _test_set(run: Run) -> str:
    """Two users' rigs are both `setup=rig`, so the labels' fingerprint counts for that one."""
    about = run.metrics["run"]
    data = run.blocks.data if run.blocks and about["setup"] == "rig" else ""
    return str([about["setup"], about.get("protocol"), about.get("frames"), data])


def _labels(runs: Sequence[Run]) -> dict[Run, str]:
    """Each run's method, with as much more as tells it from the others."""
    labels = {run: str(run.metrics["run"]["method"]) for run in runs}
    for detail in (
        lambda run: str(run.metrics["run"].get("features")),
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
