"""What the steps of one run share: the options, the output folder, and the rig in it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sgccca.detect.job import TABLE, DetectOptions
from sgccca.errors import Remarks, subject_of
from sgccca.io.own_rig import RigConfig, read_rig_config, write_rig_config
from sgccca.io.own_rig.config import RIG_FILE
from sgccca.utils.journal import RECOVERED, Journal


@dataclass(frozen=True)
class RunOptions:
    """The options of `sgccca run`, under the names of their flags."""

    detect: DetectOptions = field(default_factory=DetectOptions)
    keep_boxes: bool = False
    like: Path | None = None
    encoder: str | None = None
    encoder_normalisation: str | None = None
    max_offset: int = 50
    ignore_faults: bool = False
    method: str | None = None
    checkpoint: Path | None = None
    tracker: str | None = None


class RunFolder:
    """A rig whose calibration was recovered is never worked on again with other footage.

    The new rig is drafted in `rig.new/`, and takes its place once it has passed the check.

    Attributes:
        rig: The folder where the rig is kept.
        journal: That of the rig in work. It records every step, and moves with a draft.
        outputs: The files that the steps write beside the rig.
        results: So far, by step. Each has `reused`, `warnings` and `notes`.
        remarks: Those of the whole run, with the stored ones of the steps that were reused.
    """

    def __init__(self, path: Path, sources: Sequence[Path], options: RunOptions) -> None:
        self.path, self.sources, self.options = Journal(path).folder, sources, options
        self.rig = path / "rig"
        self.journal = Journal(self.rig)
        self.outputs: list[Path] = []
        self.results: dict[str, dict[str, Any]] = {}
        self.remarks = Remarks()

    @property
    def rig_file(self) -> Path:
        return self.journal.folder / RIG_FILE

    @property
    def table(self) -> Path:
        return self.journal.folder / TABLE

    @property
    def said(self) -> tuple[list[str], list[str]]:
        """The remarks so far, as an input of the steps whose pages repeat them."""
        return sorted(self.remarks.warnings), sorted(map(subject_of, self.remarks.notes))

    def config(self) -> RigConfig:
        """The rig in work as it is now, with the user's edits."""
        return read_rig_config(self.rig_file)

    def rewrite(self, config: RigConfig) -> None:
        with self.journal.writing([self.rig_file]):
            # Without its own file, since no output may replace its input.
            write_rig_config(replace(config, file=Path("rig")), self.journal.folder)

    def open_draft(self) -> None:
        self.journal = Journal(self.rig.with_suffix(".new"))

    def keep_draft(self) -> None:
        if self.journal.folder != self.rig:
            draft, self.journal = self.journal, Journal(self.rig)
            self.journal.take_over(draft, RIG_FILE, RECOVERED)
