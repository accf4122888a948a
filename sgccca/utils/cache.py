"""Keeps the finished parts of a long job on disk, so that a killed run goes on where it stopped.

Boxes and features describe people, so the cache is its user's alone, and forgets.
"""

import hashlib
import math
import os
import re
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from sgccca.errors import InputError, warn
from sgccca.utils.files import atomic, cache_folder, writing

KINDS = ("detections", "features")
# Only such files are ever deleted, as SGCCCA_CACHE may name a folder that holds others.
_PART_OR_DRAFT = re.compile(r"([0-9a-f]{32}|\.\w+\.part)\.npz")
_ABANDONED_SECONDS = 3600  # after which a draft is that of a killed run
_DAY, _GIGABYTE = 86_400, 10**9
_HEADROOM = 0.05  # the share of its size that a job writes between two prunings


class PartCache:
    """Named arrays, in files that are each whole or absent.

    A file's name is the hash of all that made it, so runs share the folder without locks.

    Args:
        kind: One of `KINDS`. It names a folder in the user's cache.
        maker: Identifies the model and the format. It names a folder in that one.
    """

    def __init__(self, kind: str, maker: str) -> None:
        self._kind, self._folder, self._writable = kind, cache_folder() / kind / maker, True
        self._room = prune()

    def load(self, key: bytes, *names: str) -> list[np.ndarray] | None:
        """None if absent or damaged; the archive's checksums find the damage."""
        path = self._folder / _file_name(key)
        try:
            with path.open("rb") as file, np.load(file) as stored:
                arrays = [stored[name] for name in names]
        except (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile):
            return None
        with suppress(OSError):
            os.utime(path)  # its age counts from the last use
        return arrays

    def save(self, key: bytes, **arrays: np.ndarray) -> None:
        """A cache that cannot be written costs time later, and nothing now."""
        if not self._writable:
            return
        path = self._folder / _file_name(key)
        try:
            with writing(path):
                for folder in (self._folder.parent, self._folder):
                    folder.mkdir(0o700, parents=True, exist_ok=True)
                with atomic(path) as file:
                    np.savez(file, **arrays)  # type: ignore[arg-type]
                    self._room -= file.tell()
                path.chmod(0o600)
        except InputError as error:
            self._writable = False
            warn(
                f"{self._folder} {error.cause}; going on without saving {self._kind} for later "
                "runs. Free some space, or set SGCCCA_CACHE to another folder",
                lasting=False,
            )
        if self._room < 0:
            self._room = prune()


def limits() -> tuple[float, float]:
    """The most gigabytes that the cache holds, and the most days that a file stays unused."""
    return _limit("SGCCCA_CACHE_GB", 10), _limit("SGCCCA_CACHE_DAYS", 30)


def stored(kind: str) -> dict[Path, os.stat_result]:
    found = {}
    for path in (cache_folder() / kind).glob("*/*.npz"):
        with suppress(OSError):  # another run has just deleted it
            if _PART_OR_DRAFT.fullmatch(path.name):
                found[path] = path.stat()
    return found


def prune() -> float:
    """Delete what is too old, and the longest unused of what is too much.

    Returns the bytes that may be written before the next pruning.
    """
    gigabytes, days = limits()
    files = {path: status for kind in KINDS for path, status in stored(kind).items()}
    room, now = (1 - _HEADROOM) * gigabytes * _GIGABYTE, time.time()
    for path, status in sorted(files.items(), key=lambda item: -item[1].st_mtime):
        if path.name.startswith("."):
            is_due = now - status.st_mtime > _ABANDONED_SECONDS
        else:
            room -= status.st_size
            is_due = room < 0 or now - status.st_mtime > days * _DAY
        with suppress(OSError):
            if is_due:
                path.unlink()
    for folder in {path.parent.parent for path in files}:
        with suppress(OSError):
            folder.chmod(folder.stat().st_mode & 0o700)  # version 0.2 left it open
    return _HEADROOM * gigabytes * _GIGABYTE


def clear() -> None:
    """Delete all boxes and features. Downloaded data sets stay."""
    for kind in KINDS:
        for path in stored(kind):
            with writing(path):
                path.unlink(missing_ok=True)


def _limit(variable: str, default: float) -> float:
    text = os.environ.get(variable) or str(default)
    with suppress(ValueError):
        if 0 <= (value := float(text)) < math.inf:
            return value
    raise InputError(f'{variable} is "{text}"', f"give a number, such as {default}")


def _file_name(key: bytes) -> str:
    return f"{hashlib.sha256(key).hexdigest()[:32]}.npz"
