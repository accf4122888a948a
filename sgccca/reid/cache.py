"""Features on disk, in small files that are each whole or absent.

A file's name is the hash of all that made it, so runs can share the folder without locks, and
a run that was killed finds its finished parts again.
"""

import hashlib
import time
import zipfile
from contextlib import suppress

import numpy as np

from sgccca.errors import InputError, warn
from sgccca.utils.files import atomic, cache_folder

_FORMAT = 1  # rises when the stored arrays, or the way of cutting crops, change
_PROBE_TOLERANCE = 1e-2  # between unit vectors: above rounding on another device
_ABANDONED_SECONDS = 3600


class FeatureCache:
    """One encoder's features.

    `probe` is its answer to fixed crops. It is stored too, and so reveals a change in the
    network's code, which the weights do not show.
    """

    def __init__(self, encoder_digest: str, probe: np.ndarray) -> None:
        self._folder = cache_folder() / "features" / f"{_FORMAT}-{encoder_digest[:24]}"
        self._probe, self._writable = probe, True
        for draft in self._folder.glob(".*.part*"):  # left by a run that was killed mid-write
            with suppress(OSError):
                if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                    draft.unlink()

    def load(self, inputs: bytes) -> np.ndarray | None:
        """None if absent or damaged; the archive's checksums find the damage."""
        try:
            with (self._folder / _name(inputs)).open("rb") as file, np.load(file) as stored:
                features, probe = stored["features"], stored["probe"]
        except (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile):
            return None
        if probe.shape != self._probe.shape:
            return None
        return features if np.linalg.norm(probe - self._probe) < _PROBE_TOLERANCE else None

    def save(self, inputs: bytes, features: np.ndarray) -> None:
        """A cache that cannot be written costs time later, and nothing now."""
        if not self._writable:
            return
        try:
            with atomic(self._folder / _name(inputs)) as file:
                np.savez(file, features=features, probe=self._probe)
        except InputError as error:
            self._writable = False
            warn(
                f"{self._folder} {error.cause}; going on without saving features for later runs."
                " Free some space, or set SGCCCA_CACHE to another folder"
            )


def _name(inputs: bytes) -> str:
    return f"{hashlib.sha256(inputs).hexdigest()[:32]}.npz"
