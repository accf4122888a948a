"""Pictures that are one file each."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from sgccca.core.clock import Stamps
from sgccca.core.moments import picture_times, unix_time
from sgccca.errors import InputError
from sgccca.utils.files import file_digest, frame_files
from sgccca.video.decoder import DamagedPictureError
from sgccca.video.picture import Picture


class ImageReader:
    """A folder's images are numbered from 0 in the order of their names, 9.jpg before 10.jpg."""

    seeks = True

    def __init__(self, source: Path | Mapping[int, Path]) -> None:
        self._folder = source if isinstance(source, Path) else None
        if isinstance(source, Path):
            source = _number_files(source.resolve(), source.stat().st_mtime_ns)
        self._files = source

    def __len__(self) -> int:
        return len(self._files)

    def stamps(self, stated: float | None = None) -> Stamps:
        """From the names: their times, or else the gaps that lost files leave in their numbers."""
        names = [file.stem for file in self._files.values()]
        return _by_times(names) or Stamps(stated, _by_numbers(names), length=len(names))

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

    def read(self, number: int) -> Picture:
        file = self._files[number]
        try:
            with Image.open(file) as stored:
                picture = ImageOps.exif_transpose(stored)
            if picture.mode.startswith("I"):  # 16 bits of grey, which `convert` would clip
                picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
            return Picture(picture.convert("RGB"))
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
    return dict(enumerate(frame_files(folder)))


def _by_times(names: list[str]) -> Stamps | None:
    if len(names) < 2 or not (moments := picture_times(names)):
        return None
    if (np.diff(seconds := np.array([*map(unix_time, moments)])) < 0).any():
        return None
    return replace(Stamps.of(seconds), start=moments[0])


def _by_numbers(names: list[str]) -> np.ndarray | None:
    """[pictures] their places in an evenly numbered run, if files are missing from it."""
    parts = [re.fullmatch(r"(.*\D)?(\d{1,15})(\D*)", name) for name in names]
    found = list(filter(None, parts))
    if len(found) < max(len(names), 4) or len({(part[1], part[3]) for part in found}) > 1:
        return None
    numbers = np.array([int(part[2]) for part in found])
    if (steps := np.diff(numbers)).min() <= 0 or (steps % steps.min()).any():
        return None
    lossy = 0 < np.mean(steps != steps.min()) <= 0.5
    return (numbers - numbers[0]) / steps.min() if lossy else None
