"""The page for run folders: what the W&B workspace shows, with no account."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import UndefinedError
from markupsafe import Markup

from sgccca.errors import collected_remarks
from sgccca.io.runs import find_runs, intact
from sgccca.metrics import names
from sgccca.report.charts import histogram_chart, sweep_chart
from sgccca.report.page import write_page
from sgccca.study.groups import group_runs, qualifications, stress_changes
from sgccca.study.leaderboard import Leaderboard
from sgccca.study.naming import labels_of
from sgccca.study.settings import gather
from sgccca.study.significance import TOO_FEW_SEEDS


def write_runs_report(
    paths: Sequence[Path], output: Path, cases: Markup | None = None
) -> dict[str, Any]:
    """One leaderboard for each test set and protocol, then the `cases` of a single run.

    Returns the runs, the leads and the disagreements shown.
    """
    with collected_remarks() as remarks:
        runs = find_runs(paths)
        groups = group_runs(runs)
    with intact(paths[0] if len(paths) == 1 else "one of the runs", UndefinedError):
        for run in runs:
            _ = run.blocks  # a damaged record is named even if no comparison needs it
        parts = gather(groups, lambda group: (group.test_set, group.settings.get("protocol")))
        boards = [Leaderboard(part) for part in parts.values()]
        label = {g: text for board in boards for g, text in labels_of(board.groups).items()}
        counted = [run for group in groups for run in group.runs.values()]
        write_page(
            output,
            "runs.html",
            [file for run in runs for file in run.files],
            title="Run report",
            boards=boards,
            label=label,
            anchor={run: f"run-{number}" for number, run in enumerate(counted, 1)},
            left_out=remarks.warnings,
            cases=cases,
            names=names,
            too_few_seeds=TOO_FEW_SEEDS,
            qualifications=qualifications,
            stress_changes=stress_changes,
            histogram_chart=histogram_chart,
            sweep_chart=sweep_chart,
        )
    leads = [
        {
            "setup": board.groups[0].setup,
            "leader": label[board.groups[0]],
            "metric": board.metric,
            "beyond_chance": board.beyond_chance,
        }
        for board in boards
    ]
    disagreements = [
        {
            "runs": [str(one.first.first.folder), str(one.second.first.folder)],
            "names": [label[one.first], label[one.second]],
            "ahead_on": [one.first_metric, one.second_metric],
            "beyond_chance": one.beyond_chance,
        }
        for board in boards
        for one in board.disagreements
    ]
    folders = [str(run.folder) for run in runs]
    return {"output": str(output), "runs": folders, "leads": leads, "disagreements": disagreements}
