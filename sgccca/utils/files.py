"""Reading with plain errors, writing that leaves no half file, and where files are kept."""

import hashlib
import json
import mimetypes
import os
import re
import shutil
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from sgccca.errors import InputError

_LOCK_FILE = ".sgccca.lock"
_OPEN_FILES = Path("/proc/self/fd")
_IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_VIDEO_SUFFIX = re.compile(
    r"\.(3gp|asf|avi|dav|flv|h?26[45]|hevc|m2?ts|m4v|mjpe?g|mkv|mov|mp4|mpe?g|mxf|ogv|ts|webm|wmv)",
    re.IGNORECASE,
)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read `path` into an `InputError`."""
    try:
        yield
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"cannot be read ({reason})", "check the path", path) from error


def read_bytes(path: Path) -> bytes:
    with reading(path):
        return path.read_bytes()


def file_digest(path: Path) -> bytes:
    """What a file holds, as a key that survives moving it and notices any edit."""
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def image_files(folder: Path) -> list[Path]:
    """The folder's images, without hidden files such as macOS's `._0001.jpg`."""
    return [file for file in folder.glob("[!.]*") if file.suffix.lower() in _IMAGE_SUFFIXES]


def video_files(folder: Path, pattern: str = "*") -> list[Path]:
    """The videos that match, in natural order, without hidden files."""
    found = (file for file in folder.glob(pattern) if not file.name.startswith("."))
    videos = (file for file in found if _VIDEO_SUFFIX.fullmatch(file.suffix) and file.is_file())
    return sorted(videos, key=lambda file: natural_order(str(file)))


def files_of(source: Path | tuple[Path, ...]) -> tuple[Path, ...]:
    return source if isinstance(source, tuple) else (source,)


def frame_files(folder: Path) -> list[Path]:
    """The folder's images in the order that makes the n-th one frame n."""
    return sorted(image_files(folder), key=lambda file: (natural_order(file.stem), file.name))


def natural_order(name: str) -> list[str | int]:
    """A key that sorts 9.jpg before 10.jpg."""
    parts = re.split(r"(\d+)", name.lower())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


@contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """Yield a file to write to, which replaces `path` only if the block succeeds.

    On Linux it has no name until it is whole, so that even a kill leaves nothing behind.
    """
    draft = path.parent / f".{uuid.uuid4().hex[:12]}.part{path.suffix}"
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            nameless = _open_nameless(path.parent)
            with draft.open("wb") if nameless is None else os.fdopen(nameless, "wb") as file:
                yield file
                flush_to_disk(file)
                if nameless is not None:
                    # An absolute path ignores the descriptor, but it makes Python follow the link.
                    os.link(_OPEN_FILES / str(nameless), draft, src_dir_fd=nameless)
            if path.is_file():  # its owner may have kept others from reading it
                shutil.copymode(path, draft)
            draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report the block's `OSError` as a failure to write `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot be written ({error.strerror or error})",
            "choose a file in a writable folder with free space",
            path,
        ) from error


@contextmanager
def locked(folder: Path, option: str = "output folder") -> Iterator[None]:
    """Keep other processes and threads from writing into `folder`, which `option` chooses.

    The system holds the lock, so a killed run leaves its folder free. Blocks may be nested.
    """
    with writing(folder):
        is_new, file = not folder.exists(), folder.resolve() / _LOCK_FILE
        lock = FileLock(file, is_singleton=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            fix = f"wait for it to end, or choose another {option}"
            raise InputError("is in use by another run", fix, folder) from None
    try:
        yield
    finally:
        with suppress(OSError):
            if is_new and [*file.parent.iterdir()] == [file]:  # nothing was written
                file.unlink()
                file.parent.rmdir()
        lock.release()


def flush_to_disk(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def _open_nameless(folder: Path) -> int | None:
    if sys.platform == "linux" and _OPEN_FILES.is_dir():
        with suppress(OSError):  # not every file system has such files
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None


def protect_inputs(output: Path, inputs: Iterable[Path]) -> None:
    """Refuse an output that is one of the inputs, under any name or link, or is no plain file."""
    if output.exists() and not output.is_file():
        raise InputError("is a folder or a device", "name a file to write", output)
    for source in inputs:
        if output.exists() and source.exists() and _is_or_lies_in(output, source):
            raise InputError("is an input and would be overwritten", "choose another name", output)


def _is_or_lies_in(output: Path, source: Path) -> bool:
    """A folder stands for its pictures."""
    is_picture = (mimetypes.guess_type(output.name)[0] or "").startswith("image/")
    return output.samefile(source) or (is_picture and output.parent.samefile(source))


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as file:
        file.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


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
