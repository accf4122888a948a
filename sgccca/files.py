"""Writing that never leaves half a file, and the places where files are kept."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from sgccca.errors import InputError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a draft to write to, which replaces `path` only if the block succeeds."""
    draft = path.parent / f".{uuid.uuid4().hex[:12]}.part{path.suffix}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    except OSError as error:
        raise InputError(
            f"cannot be written ({error.strerror or error})",
            "choose a file in a writable folder with free space",
            path,
        ) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def cache_folder() -> Path:
    """`$SGCCCA_CACHE`, else the user's cache folder."""
    return Path(os.environ.get("SGCCCA_CACHE") or user_cache_path("sgccca"))


def data_root(given: Path | str | None = None) -> Path:
    """The folder that holds the public data sets, or that downloads will fill."""
    if chosen := given or os.environ.get("SGCCCA_DATA"):
        return Path(chosen).expanduser()
    usual = (Path("data"), Path("../shared/data"))
    return next((folder for folder in usual if folder.is_dir()), cache_folder() / "data")
