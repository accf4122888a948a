"""A folder's record of the files that sgccca wrote there, and of the steps that are done."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sgccca.errors import InputError
from sgccca.utils.files import file_digest, protect_inputs, write_json

_FILE = ".sgccca.json"
_FORMAT = 1


class Journal:
    """A record that is lost, damaged or of another format counts as empty."""

    def __init__(self, folder: Path) -> None:
        if folder.is_file() or folder.suffix.lower() in (".yaml", ".yml", ".csv"):
            raise InputError("is not a folder", "name a folder to write into", folder)
        self._file = folder / _FILE

    def protect(self, outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
        """Refuse to replace an input, or a file that holds the user's own work."""
        digests = self._read("files")
        for output in outputs:
            protect_inputs(output, inputs)
            if not _is_replaceable(output, digests):
                raise InputError(
                    "has been edited, and would be overwritten"
                    if output.name in digests
                    else "exists already, and would be overwritten",
                    "choose a new folder, or delete this file",
                    output,
                )

    @contextmanager
    def writing(self, outputs: Sequence[Path]) -> Iterator[None]:
        """Note that the block writes these files, so that `protect` lets them be replaced.

        A file that holds the user's edits stays protected, as the block may carry them over.
        """
        known = self._read("files")
        ours = [file for file in outputs if _is_replaceable(file, known)]
        self._update("files", {file.name: None for file in ours})  # in case of a kill
        try:
            yield
        finally:
            self._update("files", {file.name: _digest(file) for file in ours})

    def recall(self, step: str, key: str) -> Any:
        """The step's result if it was last done with this key, else None."""
        return self._read("steps")[step].get("result") if self.key_of(step) == key else None

    def key_of(self, step: str) -> str | None:
        """The key with which the step was last done."""
        entry = self._read("steps").get(step)
        return entry.get("key") if isinstance(entry, dict) else None

    def remember(self, step: str, key: str | None, result: Any = None) -> None:
        self._update("steps", {step: {"key": key, "result": result}})

    def _read(self, part: str) -> dict[str, Any]:
        with suppress(OSError, ValueError, LookupError, TypeError):
            content = json.loads(self._file.read_bytes())
            return dict(content[part]) if content["format"] == _FORMAT else {}
        return {}

    def _update(self, part: str, entries: dict[str, Any]) -> None:
        content = {name: self._read(name) for name in ("files", "steps")}
        write_json(self._file, {"format": _FORMAT, **content, part: content[part] | entries})


def step_key(settings: object, files: Iterable[Path]) -> str:
    """Changes with the `repr` of the settings, and with the content of any of the files."""
    return hashlib.sha256(repr([settings, *map(_digest, files)]).encode()).hexdigest()


def _is_replaceable(file: Path, digests: dict[str, Any]) -> bool:
    """Whether it is absent or as sgccca left it. A digest of None marks an interrupted write."""
    return not file.exists() or digests.get(file.name, "") in (None, _digest(file))


def _digest(file: Path) -> str:
    return file_digest(file).hex() if file.is_file() else "absent"
