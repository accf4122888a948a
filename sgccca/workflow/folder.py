"""What the steps of one run share: the options, the output folder, and the rig in it."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from sgccca.detect.job import TABLE, DetectOptions
from sgccca.errors import Remarks, subject_of, warn
from sgccca.io.own_rig import RigConfig, read_rig_config, write_rig_config
from sgccca.io.own_rig.config import RIG_FILE
from sgccca.utils.files import writing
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
        """The file loses the user's comments and layout, so an edited one is first kept aside."""
        file = self.rig_file
        if not self.journal.is_replaceable(file):
            names = (file.with_name(f"{file.name}.{number}.bak") for number in count(1))
            with writing(kept := next(name for name in names if not name.exists())):
                shutil.copy2(file, kept)
            warn(f"{file} is written anew, without comments; yours is now {kept}", lasting=False)
        with self.journal.writing([file]):
            write_rig_config(config, self.journal.folder, in_place=True)

    def open_draft(self) -> None:
        self.journal = Journal(self.rig.with_suffix(".new"))

    def keep_draft(self) -> None:
        if self.journal.folder != self.rig:
            draft, self.journal = self.journal, Journal(self.rig)
            self.journal.take_over(draft, RIG_FILE, RECOVERED)
