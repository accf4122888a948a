"""Pictures that are one file each."""

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from sgccca.errors import InputError, warn
from sgccca.utils.files import file_digest, frame_files
from sgccca.video.decoder import DamagedPictureError


class ImageReader:
    """A folder's images are numbered from 0 in the order of their names, 9.jpg before 10.jpg."""

    def __init__(self, source: Path | Mapping[int, Path]) -> None:
        self._folder = source if isinstance(source, Path) else None
        if isinstance(source, Path):
            source = _number_files(source.resolve(), source.stat().st_mtime_ns)
        self._files = source

    def __len__(self) -> int:
        return len(self._files)

    def require(self, numbers: np.ndarray) -> None:
        for number in np.unique(numbers)[::-1].tolist():
            if number not in self._files:
                raise InputError(
                    f"there are {len(self._files):,} images, "
                    f"but picture {number:,} (from 0) is needed",
                    "give an image for every frame, and check the camera's frame_offset",
                    self._folder or next((file.parent for file in self._files.values()), None),
                )
            if not self._files[number].is_file():
                raise InputError("this picture is missing", "restore it", self._files[number])

    def read(self, number: int) -> Image.Image:
        file = self._files[number]
        try:
            with Image.open(file) as stored:
                picture = ImageOps.exif_transpose(stored)
            if picture.mode.startswith("I"):  # 16 bits of grey, which `convert` would clip
                picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
            return picture.convert("RGB")
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            cause = f"cannot be read as an image ({error})"
            raise DamagedPictureError(cause, "replace it", file) from error

    def file_of(self, number: int) -> Path:
        return self._files[number]

    def digest(self, numbers: np.ndarray) -> bytes:
        files = (self._files[number] for number in np.unique(numbers).tolist())
        return b"".join(map(file_digest, files)) + numbers.tobytes()

    def close(self) -> None:
        """No file stays open."""


@lru_cache(maxsize=256)
def _number_files(folder: Path, modified: int) -> dict[int, Path]:
    """The last argument notices a changed folder."""
    files = frame_files(folder)
    _warn_of_gaps(files)
    return dict(enumerate(files))


def _warn_of_gaps(files: list[Path]) -> None:
    """One lost or doubled file in an evenly numbered run would shift all later frames."""
    numbers = [re.findall(r"\d+", file.stem) for file in files]
    if len(files) < 4 or not all(numbers):
        return
    steps = np.diff([float(found[-1]) for found in numbers])
    odd = np.flatnonzero(steps != np.median(steps))
    if 0 < len(odd) <= len(steps) / 4:
        before, after = files[odd[0]], files[odd[0] + 1]
        warn(
            f"{before.parent}: the numbering jumps from {before.name} to {after.name}; frame n is "
            "the folder's n-th image, so a lost or extra file shifts all later frames"
        )
