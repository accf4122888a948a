"""The page for run folders: what the W&B workspace shows, with no account."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import UndefinedError

from sgccca.errors import InputError, collected_remarks
from sgccca.io.runs import find_runs, intact, is_run
from sgccca.metrics import names
from sgccca.pipeline.replay import Stretch
from sgccca.report.charts import histogram_chart, sweep_chart
from sgccca.report.failure_cases import FailureCases
from sgccca.report.page import write_page
from sgccca.study.groups import (
    group_runs,
    missing_seeds,
    qualifications,
    stress_changes,
    stress_effect,
)
from sgccca.study.leaderboard import Leaderboard
from sgccca.study.naming import labels_of
from sgccca.study.settings import gather
from sgccca.study.significance import TOO_FEW_SEEDS


def write_runs_report(
    paths: Sequence[Path], output: Path, stretch: Stretch | None = None
) -> dict[str, Any]:
    """One leaderboard for each test set and protocol, and every run's failure cases.

    Returns the runs, the leads and the disagreements shown.
    """
    with collected_remarks() as remarks:
        runs = find_runs(paths)
        groups = group_runs(runs)
    if stretch and len(runs) > 1 and not (len(paths) == 1 and is_run(paths[0])):
        raise InputError("--frames is for a rig or a single run", "name one, or leave it out")
    with intact(paths[0] if len(paths) == 1 else "one of the runs", UndefinedError):
        for run in runs:
            _ = run.blocks  # a damaged record is named even if no comparison needs it
        parts = gather(groups, lambda group: (group.test_set, group.settings.get("protocol")))
        boards = [Leaderboard(part) for part in parts.values()]
        label = {g: text for board in boards for g, text in labels_of(board.groups).items()}
        counted = {
            run: f"{label[group]} on {group.setup}, seed {seed}"
            for board in boards
            for group in board.groups
            for seed, run in group.runs.items()
        }
        cases = FailureCases(counted, stretch)
        write_page(
            output,
            "runs.html",
            [*(file for run in runs for file in run.files), *cases.inputs],
            title="Run report",
            boards=boards,
            label=label,
            anchor={run: f"run-{number}" for number, run in enumerate(counted, 1)},
            left_out=remarks.warnings,
            cases=cases,
            names=names,
            too_few_seeds=TOO_FEW_SEEDS,
            qualifications=qualifications,
            missing_seeds=missing_seeds,
            stress_changes=stress_changes,
            stress_effect=stress_effect,
            histogram_chart=histogram_chart,
            sweep_chart=sweep_chart,
        )
    leads = [
        {
            "setup": board.groups[0].setup,
            "leader": label[board.groups[0]],
            "metric": board.metric,
            "beyond_chance": board.beyond_chance,
            "over": [{"name": label[other]} | lead for other, lead in board.leads().items()],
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
    shown = {"output": str(output), "runs": folders, "leads": leads, "disagreements": disagreements}
    return shown | cases.to_json()
