"""The viewer on a run's page: its answers on the test data, against the labels."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sgccca.errors import InputError, warn
from sgccca.io.runs import ANSWERS_FILE, UNTESTED_FIX, Run, find_runs, is_run
from sgccca.report.page import render
from sgccca.report.run_answers import read_answers
from sgccca.report.runs_page import write_runs_report
from sgccca.report.viewer.view import Stretch, cut, page_load, require_room, view
from sgccca.utils.files import protect_inputs


def write_report_with_cases(
    paths: Sequence[Path], output: Path, stretch: Stretch | None = None
) -> dict[str, Any]:
    """The page for runs, which for a single run includes the viewer."""
    run, *others = find_runs(paths)
    if others and not (len(paths) == 1 and is_run(paths[0])):  # those lie below the one named
        if stretch:
            raise InputError("--frames is for a rig or a single run", "name one, or leave it out")
        return write_runs_report(paths, output)
    if not (run.folder / ANSWERS_FILE).exists():
        cause, fix = f"has no {ANSWERS_FILE}, so its frames cannot be shown", _how_to_get(run)
        if stretch:
            raise InputError(cause, fix, run.folder)
        cases = render("viewer.html", views=[], heading="Failure cases", cause=cause, fix=fix)
        summary = write_runs_report(paths, output, cases=cases)
        warn(f"{run.folder} {cause}; {fix}")
        return summary

    recordings = read_answers(run.folder)
    sources = [footage.source for one in recordings for footage in one.footage.values()]
    pictures = [
        s.values() if isinstance(s, Mapping) else s if isinstance(s, tuple) else [s]
        for s in sources
    ]
    protect_inputs(output, [run.folder / ANSWERS_FILE, *(Path(p) for own in pictures for p in own)])
    if stretch:
        require_room(recordings, stretch)
    parts = [part for recording in recordings if len(part := cut(recording, stretch))]
    share = 1 if stretch else 1 / sum(map(page_load, parts))
    views = [view(part, share, part.frames) for part in parts]
    cases = render("viewer.html", views=views, heading="Failure cases")
    shown = [{"recording": one["name"]} | one["summary"] for one in views]
    return write_runs_report(paths, output, cases=cases) | {"failure_cases": shown}


def _how_to_get(run: Run) -> str:
    if not run.has_test:
        return UNTESTED_FIX
    words = [f"setup={run.metrics['run']['setup']}", f"checkpoint={run.folder / 'best.ckpt'}"]
    if not (run.folder / "best.ckpt").exists():
        return "repeat the command that made the run, and report the new run"
    return (
        f"run `sgccca evaluate {shlex.join(words)} output_dir=NEW`, with any data or encoder "
        "settings that the run had, and then `sgccca report NEW`"
    )
