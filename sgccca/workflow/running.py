"""The list of steps, and the loop that does them."""

from collections.abc import Callable, Sequence
from pathlib import Path

from sgccca.errors import InputError, collected_remarks, warn
from sgccca.migrations import migrate_run_folder
from sgccca.utils.files import locked
from sgccca.workflow.calibrate import Calibrate
from sgccca.workflow.check import Check
from sgccca.workflow.count import Count
from sgccca.workflow.detect import Detect
from sgccca.workflow.draw import Draw
from sgccca.workflow.embed import Embed
from sgccca.workflow.folder import RunFolder, RunOptions
from sgccca.workflow.layout import Layout
from sgccca.workflow.like import Like
from sgccca.workflow.report import Report
from sgccca.workflow.step import Result, Step
from sgccca.workflow.track import Track

STEPS: list[type[Step]] = [
    Detect,
    Like,
    Layout,
    Embed,
    Calibrate,
    Check,
    Track,
    Count,
    Report,
    Draw,
]


class Workflow:
    """One output folder. A step is done again only if its inputs have changed.

    Args:
        sources: As for `open_sources`.
        folder: Gets `rig/`, and the steps' other outputs.
        options: Those that are wrong are refused here.
    """

    def __init__(self, sources: Sequence[Path], folder: Path, options: RunOptions) -> None:
        self.folder = run = RunFolder(folder, sources, options)
        with collected_remarks() as run.remarks:
            self.steps = [step(run) for step in STEPS]
        run.outputs = [file for step in self.steps if not step.on_rig for file in step.files]

    def run(self, on_step: Callable[[Step, Result], None] = lambda step, result: None) -> None:
        """Raises `StepError` at the first step that fails. Those before it stay done."""
        run = self.folder
        with locked(run.path), locked(run.rig), collected_remarks(run.remarks) as run.remarks:
            migrate_run_folder(run.path)
            try:
                for step in self.steps:
                    if not step.on_rig:
                        run.keep_draft()
                    if (result := step.perform()) is not None:
                        run.results[step.name] = result
                        on_step(step, result)
                        step.conclude(result)
            except InputError:
                tracks = run.outputs[0]
                if run.results and Track.name not in run.results and tracks.exists():
                    warn(f"{tracks} and the files beside it are those of an earlier run")
                raise
