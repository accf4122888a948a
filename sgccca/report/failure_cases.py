"""The viewer on a page of runs: each run's answers on the test data, against the labels."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from sgccca.core.recording import Recording
from sgccca.errors import InputError, warn
from sgccca.io.runs import ANSWERS_FILE, UNTESTED_FIX, Run
from sgccca.pipeline.replay import WHOLE, LabelledAnswers, Stretch
from sgccca.report.run_answers import read_answers
from sgccca.report.viewer.view import view
from sgccca.site import Site


class FailureCases:
    """One view for each run and test recording. They share the page's pictures.

    Args:
        runs: With what the page calls each.
        stretch: The frames to show.

    Attributes:
        views: For `viewer.html`, as are their `titles`.
        opening: For each run, the number from 1 of its view with the most frames in error.
        errors: For each run, its frames with an error.
        lacking: For each run without stored answers, how to get them.
        inputs: The files and folders of pictures that were read.
    """

    def __init__(self, runs: Mapping[Run, str], stretch: Stretch | None) -> None:
        self.views: list[dict[str, Any]] = []
        self.titles: list[str] = []
        self.opening: dict[Run, int] = {}
        self.errors: dict[Run, int] = {}
        self.inputs: list[Path] = []
        self._summaries: list[dict[str, Any]] = []
        self.lacking = {r: _how_to_get(r) for r in runs if not (r.folder / ANSWERS_FILE).exists()}
        if len(runs) == 1 and self.lacking:
            ((run, fix),) = self.lacking.items()
            cause = f"has no {ANSWERS_FILE}, so its frames cannot be shown"
            if stretch:
                raise InputError(cause, fix, run.folder)
            warn(f"{run.folder} {cause}; {fix}")
        for run in (run for run in runs if run not in self.lacking):
            self._add(run, runs[run], stretch or WHOLE, 1 / (len(runs) - len(self.lacking)))

    def to_json(self) -> dict[str, Any]:
        return {"failure_cases": self._summaries} if self._summaries else {}

    def _add(self, run: Run, name: str, stretch: Stretch, share: float) -> None:
        recordings, errors = read_answers(run.folder), {}
        self.inputs += [file for recording in recordings for file in _picture_files(recording)]
        parts = [r for r in recordings if r.table["frame"].between(*stretch, "left").any()]
        for recording in parts or recordings:  # the first of those refuses the stretch
            shown = view(LabelledAnswers(recording), Site(), stretch, share / max(len(parts), 1))
            about = {"run": str(run.folder), "recording": recording.name}
            wrong = shown["summary"]["frames_with_errors"]
            self.views.append(shown)
            self.titles.append(f"{name} · {recording.name} · frames with errors: {wrong:,}")
            self._summaries.append(about | shown["summary"])
            errors[len(self.views)] = wrong
        self.opening[run] = max(errors, key=errors.__getitem__)
        self.errors[run] = sum(errors.values())


def _picture_files(recording: Recording) -> Iterator[Path]:
    for source in (footage.source for footage in recording.footage.values()):
        if isinstance(source, Path | str):
            yield Path(source)
        else:
            yield from source.values() if isinstance(source, Mapping) else source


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
