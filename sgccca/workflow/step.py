"""What a step of `sgccca run` is: its inputs, its outputs, and the work between them."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, is_dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from sgccca.errors import InputError, collected_remarks, note, warn
from sgccca.io.box_files.label_folders import input_files
from sgccca.io.own_rig import RigConfig
from sgccca.utils.journal import Journal, step_key
from sgccca.workflow.folder import RunFolder

Result = dict[str, Any]  # what `--json` prints of a step, and what the journal stores

SITE = ("area", "zones", "lines", "plan")  # what a rig says of the place, and not of the cameras


class StepError(InputError):
    """A step ran, and what it found makes the later ones pointless."""

    status = 2  # of the command


@dataclass(frozen=True)
class Inputs:
    """All that a step's result depends on. The step is done again when any of it changes.

    Attributes:
        settings: Anything whose `repr` says all of it, such as options, and what `rig_part` gives.
        files: Their content counts, and their names do not.
        software: Whether another version of sgccca repeats the step. Costly steps say no.
    """

    settings: object = None
    files: Sequence[Path] = ()
    software: bool = True

    def key(self) -> str:
        return step_key((self.settings, self.software and version("sgccca")), self.files)


class Step:
    """A subclass implements `inputs`, `work` and `summary`.

    Its constructor tries the options that can be wrong, so that they are refused at once, and not
    after hours of detection.

    Attributes:
        name: In messages, in `--json` and in the journal.
        outputs: The names of the files that `work` writes, each with words for the user. They are
            never replaced once the user has edited them.
        on_rig: Whether the step makes or judges the rig, whose folder then holds its outputs.
    """

    name: ClassVar[str]
    outputs: ClassVar[Mapping[str, str]] = {}
    on_rig: ClassVar[bool] = False

    def __init__(self, run: RunFolder) -> None:
        self.run = run

    def inputs(self) -> Inputs | None:
        """None if this run does not need the step."""
        raise NotImplementedError

    def work(self) -> Result:
        """Write the outputs. Its warnings and notes are stored, and repeated when it is reused."""
        raise NotImplementedError

    def summary(self, result: Result) -> str:
        """A few words for the terminal."""
        raise NotImplementedError

    def conclude(self, result: Result) -> None:
        """Act on the result, whether it is new or reused. `StepError` stops the run."""

    @property
    def folder(self) -> Path:
        return self.run.journal.folder if self.on_rig else self.run.path

    @property
    def files(self) -> list[Path]:
        """The `outputs`, in their order."""
        return [self.folder / name for name in self.outputs]

    def is_done(self, key: str) -> bool:
        """Whether it was done with these inputs, and its outputs are as it left them."""
        record = Journal(self.folder)
        intact = (file.exists() and record.is_replaceable(file) for file in self.files)
        return self.run.journal.key_of(self.name) == key and all(intact)

    def perform(self) -> Result | None:
        """The stored result if the step is done, else a new one; None if it is not needed."""
        if (inputs := self.inputs()) is None:
            return None
        key = inputs.key()
        if self.is_done(key) and (result := self.run.journal.result_of(self.name)):
            for message in result["warnings"]:
                if message not in self.run.remarks.warnings:
                    warn(message)
            for message in result["notes"]:
                note(message)
            return {"reused": True, **result}
        journal, record = self.run.journal, Journal(self.folder)
        record.protect(self.files)
        journal.remember(self.name, "unfinished")  # a kill must not leave new files the old key
        with record.writing(self.files), collected_remarks() as remarks:
            result = self.work()
        journal.remember(self.name, key, result := result | asdict(remarks))
        return {"reused": False, **result}


def rig_part(rig: RigConfig, only: Collection[str] = (), without: Collection[str] = ()) -> str:
    """A digest of some fields of a rig, for `Inputs.settings`; by default, of all of them.

    It follows what the rig says, and not how: its comments and its layout change nothing.
    A file counts by its content, except for footage, which counts by its place.
    """
    footage = set(rig.footage_files)

    def plain(value: Any) -> object:
        if isinstance(value, Path):
            return value.resolve() if value in footage else step_key(None, input_files(value))
        if isinstance(value, np.ndarray):
            return value.shape, hashlib.sha256(value.tobytes()).digest()
        if is_dataclass(value):
            return plain({field.name: getattr(value, field.name) for field in fields(value)})
        if isinstance(value, Mapping):
            return [(name, plain(own)) for name, own in value.items()]
        return [*map(plain, value)] if isinstance(value, tuple | list) else value

    # What the first two hold is in the other fields. No step reads a stream, or keeps its password.
    unread = {"file", "other_files", "streams", *without}
    names = [name for name in only or [field.name for field in fields(rig)] if name not in unread]
    return step_key([(name, plain(getattr(rig, name))) for name in names], ())
