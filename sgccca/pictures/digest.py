"""What a file holds, as a cache key that survives moving it and notices any edit."""

import hashlib
from pathlib import Path

from sgccca.errors import InputError


def file_digest(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})", "check the path", path) from error
