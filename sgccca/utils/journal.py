"""A folder's record of the files that sgccca wrote there, and of the steps that are done."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sgccca.errors import InputError
from sgccca.utils.files import file_digest, locked, protect_inputs, write_json, writing

ABSENT = "absent"  # in place of a digest
_FILE = ".sgccca.json"
_FORMAT = 1
RECOVERED = "a calibration that sgccca run recovered"  # an owner


class Journal:
    """A record that is lost, damaged or of another format counts as empty.

    A file is replaced only if it is as sgccca left it. One that is costly to make again also has an
    owner: words for what it holds, such as "the calibration of /rigs/hall". Only the same work may
    replace that.
    """

    def __init__(self, folder: Path) -> None:
        if folder.is_file() or folder.suffix.lower() in (".yaml", ".yml", ".csv"):
            raise InputError("is not a folder", "name a folder to write into", folder)
        self.folder, self._file = folder, folder / _FILE

    def protect(
        self, outputs: Sequence[Path], inputs: Sequence[Path] = (), owner: str | None = None
    ) -> None:
        """Refuse to replace an input, the user's own work, or a file of another owner."""
        for output in outputs:
            protect_inputs(output, inputs)
            if not self.is_replaceable(output):
                cause = "has been edited" if self.written(output) else "exists already"
            elif self.owner_of(output) not in (None, owner):
                cause = f"holds {self.owner_of(output)}"
            else:
                continue
            fix = "choose a new folder, or delete this file"
            raise InputError(f"{cause}, and would be overwritten", fix, output)

    @contextmanager
    def writing(self, outputs: Sequence[Path]) -> Iterator[None]:
        """Lock the folder, and note that the block writes these files, so they may be replaced.

        A file that holds the user's edits stays protected, as the block may carry them over.
        """
        with locked(self.folder):
            ours = list(filter(self.is_replaceable, outputs))
            self._update("owners", {file.name: None for file in outputs if not file.exists()})
            self._update("files", {file.name: None for file in ours})  # in case of a kill
            try:
                yield
            finally:
                self.adopt(ours)

    def adopt(self, files: Iterable[Path]) -> None:
        """Note that sgccca has written these files."""
        self._update("files", {file.name: _digest(file) for file in files})

    def written(self, file: Path) -> str | None:
        """The file's digest when sgccca last wrote it."""
        return self._read("files").get(file.name)

    def is_replaceable(self, file: Path) -> bool:
        """Whether it is absent or as sgccca left it. A digest of None marks a write cut short."""
        return not file.exists() or self._read("files").get(file.name, "") in (None, _digest(file))

    def owner_of(self, file: Path) -> str | None:
        if not file.exists():
            return None
        if (self.folder.name, file.name) == ("rig", "rig.yaml"):
            run = Journal(self.folder.parent)  # version 0.2 kept a run's steps there, and no owners
            if run.key_of("detect") and run.key_of("calibrate"):
                return RECOVERED
        return self._read("owners").get(file.name)

    def set_owner(self, file: Path, owner: str | None) -> None:
        self._update("owners", {file.name: owner})

    def files(self) -> list[Path]:
        """What the folder holds, without hidden files such as this record."""
        return sorted(self.folder.glob("[!.]*"))

    def take_over(self, draft: "Journal", last: str, owner: str) -> None:
        """Move the draft's files and record here, in place of all that sgccca wrote here before.

        The file named `last` has the `owner`, and stays until all others have arrived.
        """
        names = sorted((file.name for file in draft.files()), key=lambda name: name == last)
        targets = [self.folder / name for name in names]
        self.protect(targets, owner=owner)
        with writing(self.folder):
            with self.writing(targets):
                self.forget_steps()
                for name in names:
                    (draft.folder / name).replace(self.folder / name)
            for file in self.files():
                if file not in targets and self.written(file) and self.is_replaceable(file):
                    file.unlink()
            draft._file.replace(self._file)
            shutil.rmtree(draft.folder)

    def result_of(self, step: str) -> Any:
        """What the step gave when it was last done, or None."""
        return self._read("steps")[step].get("result") if self.key_of(step) else None

    def key_of(self, step: str) -> str | None:
        """The key with which the step was last done."""
        entry = self._read("steps").get(step)
        return entry.get("key") if isinstance(entry, dict) else None

    def remember(self, step: str, key: str | None, result: Any = None) -> None:
        self._update("steps", {step: {"key": key, "result": result}})

    def forget_steps(self) -> None:
        self._update("steps", dict.fromkeys(self._read("steps")))

    def _read(self, part: str) -> dict[str, Any]:
        with suppress(OSError, ValueError, LookupError, TypeError):
            content = json.loads(self._file.read_bytes())
            return dict(content[part]) if content["format"] == _FORMAT else {}
        return {}

    def _update(self, part: str, entries: dict[str, Any]) -> None:
        content = {name: self._read(name) for name in ("files", "owners", "steps")}
        write_json(self._file, {"format": _FORMAT, **content, part: content[part] | entries})


def step_key(settings: object, files: Iterable[Path]) -> str:
    """Changes with the `repr` of the settings, and with the content of any of the files."""
    return hashlib.sha256(repr([settings, *map(_digest, files)]).encode()).hexdigest()


def _digest(file: Path) -> str:
    return file_digest(file).hex() if file.is_file() else ABSENT
