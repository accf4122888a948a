"""What a file holds, as a cache key that survives moving it and notices any edit."""

import hashlib
from pathlib import Path

from sgccca.io.text import reading


def file_digest(path: Path) -> bytes:
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
