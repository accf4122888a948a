"""COLMAP's text model: lenses in `cameras.txt`, and world-to-camera poses in `images.txt`.

A camera is found by its image's name or folder, and the scale is arbitrary. Convert a binary model
with `colmap model_converter --output_type TXT`.
"""

import re
from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath

import numpy as np
from scipy.spatial.transform import Rotation

from sgccca.errors import InputError
from sgccca.io.calibrations.fields import listed, picture_size
from sgccca.io.calibrations.lens_models import (
    GRID,
    RADIUS,
    brown_conrady,
    field_of_view_lens,
    fitted,
    unified,
)
from sgccca.io.calibrations.record import Calibration, Entry, camera_matrix
from sgccca.io.settings import Setting, as_setting, read_small_text
from sgccca.io.text import read_limited_text

_LARGEST_IMAGES = 64 << 20  # bytes; images.txt also lists every keypoint
_MOST_IMAGES = 20_000
# Each model's focal lengths and further terms; cx and cy stand between them.
_MODELS = {
    "SIMPLE_PINHOLE": (1, 0),
    "PINHOLE": (2, 0),
    "SIMPLE_RADIAL": (1, 1),
    "RADIAL": (1, 2),
    "OPENCV": (2, 4),
    "FULL_OPENCV": (2, 8),
    "SIMPLE_FISHEYE": (1, 0),
    "FISHEYE": (2, 0),
    "SIMPLE_RADIAL_FISHEYE": (1, 1),
    "RADIAL_FISHEYE": (1, 2),
    "OPENCV_FISHEYE": (2, 4),
    "THIN_PRISM_FISHEYE": (2, 8),
    "RAD_TAN_THIN_PRISM_FISHEYE": (2, 12),
    "FOV": (2, 1),
    "SIMPLE_DIVISION": (1, 1),
    "DIVISION": (2, 1),
    "EUCM": (2, 2),
}
_NUMBER = r"[-+]?+[\d.]++(?:[eE][-+]?\d++)?+"
_LENS = re.compile(r"(?m)^[ \t]*+(\d++)[ \t]++([A-Z][A-Z_]++)[ \t]++(\d.*)")
_POSE = re.compile(rf"(?m)^[ \t]*+\d++((?:[ \t]++{_NUMBER}){{7}})[ \t]++(\d++)[ \t]++(.*)")
_PARTS = ("cameras.txt", "images.txt")
_OTHER_PARTS = ("points3D.txt", "rigs.txt", "frames.txt")


def is_part(path: Path) -> bool:
    return path.name in _OTHER_PARTS or _part(path) is not None


def whole_model(parts: Sequence[Path]) -> list[Path]:
    """The files of lenses and of poses. One that is not named is looked for beside the other."""
    found = {_part(path): path for path in parts if path.name not in _OTHER_PARTS}
    return [found.get(name, parts[0].with_name(name)) for name in _PARTS]


def cameras(lens_file: Path, pose_file: Path) -> list[Entry]:
    lenses = {number: words for number, *words in _LENS.findall(read_small_text(lens_file))}
    text = _read_large(pose_file)
    # A line of keypoints has only numbers, where that of a pose ends in a file's name.
    found = (line for line in _POSE.finditer(text) if re.search(r"[^\d\s.eE+-]", line[3][:300]))
    poses = list(islice(found, _MOST_IMAGES + 1))
    if not 0 < len(poses) <= _MOST_IMAGES:
        raise InputError(
            f"does not list 1 to {_MOST_IMAGES:,} images",
            "keep the line IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME of each camera",
            pose_file,
        )

    def read(line: re.Match[str]) -> Calibration:
        pose = as_setting(line[1].split(), pose_file, f'image "{line[3].strip()[:60]}"')
        w, x, y, z, *translation = listed(pose, 7)
        if line[2] not in lenses or not 0.9 < np.linalg.norm([w, x, y, z]) < 1.1:
            raise pose.error(
                f"has no unit quaternion, or {lens_file.name} has no camera {line[2]}",
                "name the two files of one model",
            )
        model, numbers = lenses[line[2]]
        lens = _lens(model, as_setting(numbers.split(), lens_file, f"camera {line[2]}"))
        rotation = Rotation.from_quat([x, y, z, w]).as_matrix()
        return lens | Calibration(R=rotation, tvec=np.array(translation))

    return [Entry(_names(line[3].strip()), partial(read, line)) for line in poses]


def _read_large(path: Path) -> str:
    return read_limited_text(path, _LARGEST_IMAGES, "leave only the cameras' settings in it")


def _part(path: Path) -> str | None:
    """Which of the two a file is, by its first line of data."""
    start = re.sub(r"#.*", "", _read_large(path)[: 1 << 12]).lstrip()
    if not start and path.name in _PARTS:
        return path.name
    if _LENS.match(start):
        return "cameras.txt"
    pose = _POSE.match(start)
    return "images.txt" if pose and re.search("[A-Za-z]{2}", pose[3]) else None


def _names(image: str) -> tuple[str, ...]:
    """A camera may be called after its image, or after the folder or the series that this is in."""
    path = PurePosixPath(image.replace("\\", "/"))
    series = re.sub(r"[_-](frame|img|image)?[_-]?\d+$", "", path.stem)
    return *path.parts[-2:-1], path.stem, image, str(path.parent / path.stem), series


def _lens(model: str, numbers: Setting) -> Calibration:
    if model not in _MODELS:
        fix = f"use one of {', '.join(_MODELS)}"
        raise numbers.error(f"has the model {model[:40]}, which is not read", fix)
    focals, count = _MODELS[model]
    values = listed(numbers, 2 + focals + 2 + count)
    size = picture_size(as_setting(values[:2].tolist(), numbers.file, numbers.name))
    K = camera_matrix(values[2], values[1 + focals], *values[2 + focals : 4 + focals])
    terms = values[4 + focals :]
    if model == "FOV":
        return fitted(GRID, field_of_view_lens(terms[0]), K, size, numbers)
    if model == "EUCM":
        return fitted(GRID, unified(*terms), K, size, numbers)
    if "DIVISION" in model:  # its term undistorts, and past a divisor of 0 lies no ray
        return fitted(GRID / np.maximum(1 + terms[0] * RADIUS**2, 1e-9), GRID, K, size, numbers)
    angle = np.arctan(RADIUS)
    equidistant = GRID * angle / RADIUS
    if model == "THIN_PRISM_FISHEYE":  # k1 k2 p1 p2 k3 k4 sx1 sy1
        seen = brown_conrady(equidistant, terms[[0, 1, 4, 5]], terms[2], terms[3])
        return fitted(GRID, seen + angle**2 * terms[6:], K, size, numbers)
    if model == "RAD_TAN_THIN_PRISM_FISHEYE":  # k0 to k5; then, on that, p0 p1 and s0 to s3
        bent = brown_conrady(equidistant, terms[:6], 0, 0)
        r2 = (bent**2).sum(2, keepdims=True)
        prism = r2 * (terms[[8, 10]] + r2 * terms[[9, 11]])
        return fitted(
            GRID, brown_conrady(bent, terms[:0], terms[7], terms[6]) + prism, K, size, numbers
        )
    return Calibration(size, K, np.pad(terms, (0, max(4 - count, 0))), "FISHEYE" in model)
