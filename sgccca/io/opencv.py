"""Calibration in the XML and YAML files of OpenCV's `FileStorage`, and in OpenCV's conventions."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import ElementTree
from scipy.spatial.transform import Rotation

from sgccca.errors import InputError
from sgccca.io.settings import read_settings, read_small_text
from sgccca.io.tables.table import column_key

SUFFIXES = (".xml", ".yml", ".yaml", ".json")

# What people call each quantity, as `column_key` spells it.
_NAMES = {
    "homography": ("homography", "h", "homographymatrix"),
    "projection": ("projection", "p", "projectionmatrix"),
    "K": ("k", "cameramatrix", "intrinsic", "intrinsics", "intrinsicmatrix", "mtx"),
    "distortion": ("distortion", "distortioncoefficients", "distcoeffs", "dist", "d"),
    "R": ("r", "rotation", "rotationmatrix", "rvec", "rotationvector"),
    "tvec": ("tvec", "t", "translation", "translationvector"),
}


def read_storage(path: Path) -> dict[str, np.ndarray]:
    """Whichever of homography, projection, K, distortion, R (or rvec) and tvec the file holds."""
    entries = _xml_entries(path) if path.suffix.lower() == ".xml" else _yaml_entries(path)
    found = {}
    for quantity, names in _NAMES.items():
        if present := [name for name in names if name in entries]:
            found[quantity] = entries[present[0]]()
    if "K" in found:  # beside K, a projection matrix is that of a rectified picture
        found.pop("projection", None)
    return found


def projection_matrix(intrinsics: np.ndarray, rotation: np.ndarray, tvec: np.ndarray) -> np.ndarray:
    """K [R | t], from a rotation matrix or a Rodrigues vector; both map world to camera."""
    if rotation.size == 3:
        rotation = Rotation.from_rotvec(rotation.ravel()).as_matrix()
    return intrinsics.reshape(3, 3) @ np.column_stack([rotation.reshape(3, 3), tvec.ravel()])


def _yaml_entries(path: Path) -> dict[str, Callable[[], np.ndarray]]:
    return {column_key(key): entry.array for key, entry in read_settings(path).entries().items()}


def _xml_entries(path: Path) -> dict[str, Callable[[], np.ndarray]]:
    text = read_small_text(path).lstrip()
    try:
        root = ElementTree.fromstring(text)
    except (ParseError, ValueError) as error:
        raise InputError(
            f"is not plain, well-formed XML ({error})", "save it again with cv2.FileStorage", path
        ) from None
    return {column_key(element.tag): partial(_xml_numbers, element, path) for element in root}


def _xml_numbers(element: Element, path: Path) -> np.ndarray:
    data = element.find("data")
    try:
        return np.array(" ".join((element if data is None else data).itertext()).split(), float)
    except ValueError:
        raise InputError(
            f"<{element.tag}> holds something other than numbers",
            "write numbers with a decimal point, and spaces between them",
            path,
        ) from None
