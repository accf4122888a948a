"""Keeps the finished parts of a long job on disk, so that a killed run goes on where it stopped."""

import hashlib
import time
import zipfile
from contextlib import suppress

import numpy as np

from sgccca.errors import InputError, warn
from sgccca.utils.files import atomic, cache_folder

_ABANDONED_SECONDS = 3600


class PartCache:
    """Named arrays, in files that are each whole or absent.

    A file's name is the hash of all that made it, so runs share the folder without locks.

    Args:
        kind: What the arrays are, such as "features". It names a folder in the user's cache.
        maker: Identifies the model and the format. It names a folder in that one.
    """

    def __init__(self, kind: str, maker: str) -> None:
        self._kind, self._folder, self._writable = kind, cache_folder() / kind / maker, True
        for draft in self._folder.glob(".*.part*"):  # left by a run that was killed mid-write
            with suppress(OSError):
                if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                    draft.unlink()

    def load(self, key: bytes, *names: str) -> list[np.ndarray] | None:
        """None if absent or damaged; the archive's checksums find the damage."""
        try:
            with (self._folder / _file_name(key)).open("rb") as file, np.load(file) as stored:
                return [stored[name] for name in names]
        except (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile):
            return None

    def save(self, key: bytes, **arrays: np.ndarray) -> None:
        """A cache that cannot be written costs time later, and nothing now."""
        if not self._writable:
            return
        try:
            with atomic(self._folder / _file_name(key)) as file:
                np.savez(file, **arrays)  # type: ignore[arg-type]
        except InputError as error:
            self._writable = False
            warn(
                f"{self._folder} {error.cause}; going on without saving {self._kind} for later "
                "runs. Free some space, or set SGCCCA_CACHE to another folder"
            )


def _file_name(key: bytes) -> str:
    return f"{hashlib.sha256(key).hexdigest()[:32]}.npz"
