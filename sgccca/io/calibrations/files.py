"""Recognises a calibration file by its content, and finds a camera in it."""

import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from unicodedata import normalize

import numpy as np

from sgccca.errors import InputError, suggest, warn
from sgccca.io.calibrations import (
    anipose,
    colmap,
    easymocap,
    kalibr,
    nvidia,
    opencv,
    panoptic,
    shelf,
    stereo,
    tsai,
)
from sgccca.io.calibrations.documents import read_document
from sgccca.io.calibrations.record import Calibration, Entry
from sgccca.io.settings import Setting
from sgccca.io.text import is_binary

# A reader returns no entry for a file that is not its own. The most general one comes last.
_READERS: dict[str, Callable[[Setting], list[Entry]]] = {
    "Anipose, Pose2Sim, FreeMoCap and Caliscope (TOML)": anipose.cameras,
    "EasyMocap (YAML)": easymocap.cameras,
    "Kalibr (YAML)": kalibr.cameras,
    "Panoptic (JSON)": panoptic.cameras,
    "Shelf (JSON)": shelf.cameras,
    "Tsai (XML)": tsai.cameras,
    "NVIDIA's AI City 2024, Metropolis and DeepStream": nvidia.cameras,
    "OpenCV's stereo pair": stereo.cameras,
    "OpenCV and ROS (XML, YAML, JSON)": opencv.cameras,
}
_IN_A_FOLDER = (("cameras.txt", "images.txt"), ("intri.yml", "extri.yml"))
_DOCUMENTS = (".xml", ".yml", ".yaml", ".json", ".toml")


class CalibrationFiles:
    """The files of a rig with these `cameras`. Each is parsed once."""

    def __init__(self, cameras: Collection[str] = ()) -> None:
        self._cameras = cameras
        self._entries: dict[tuple[Path, ...], list[Entry]] = {}
        self._groups: dict[tuple[Path, ...], list[tuple[Path, ...]]] = {}
        self._read: dict[Entry, Calibration] = {}
        self._owners: dict[Entry, str] = {}
        self.paths: set[Path] = set()  # all that were read

    def read(
        self, paths: Sequence[Path], camera: str, name: str | None = None
    ) -> list[tuple[Path, Calibration]]:
        """What each file says of `camera`, which is called `name` there if that is given."""
        found = []
        if (named := tuple(paths)) not in self._groups:
            self._groups[named] = _grouped([file for path in paths for file in _files_at(path)])
        for files in self._groups[named]:
            with np.errstate(all="ignore"):  # absurd numbers end as an error about the matrix
                if files not in self._entries:
                    self._entries[files] = _entries(files)
                    self.paths.update(files)
                entries = self._entries[files]
                sought = len(entries) > 1 or (name and entries[0].names and len(paths) == 1)
                entry = entries[0]
                if sought:
                    entry = self._find(entries, name or camera, files[-1], is_guess=not name)
                if entry not in self._read:
                    self._read[entry] = entry.read()
            calibration = self._read[entry]
            placed = calibration.full_projection is not None or calibration.R is not None
            guessed = entry.names and placed and not name
            if guessed and (owner := self._owners.setdefault(entry, camera)) != camera:
                raise InputError(
                    f'its camera "{entry.names[0]}" fits both "{owner}" and "{camera}"',
                    "give each camera its calibration_name in rig.yaml",
                    files[-1],
                )
            found.append((files[-1], calibration))
        return found

    def _find(self, entries: list[Entry], name: str, path: Path, is_guess: bool) -> Entry:
        """By the name as written, else without case and padding, else by its number."""
        ranks = range(max(len(entry.names) for entry in entries))
        ways: list[tuple[Callable[[str], str], int]] = [(str, rank) for rank in ranks]
        ways += [(spell, rank) for rank in ranks for spell in (_folded, _number)]
        for spell, rank in ways:
            key = spell(name)
            alike = [e for e in entries if key and key in map(spell, e.names[rank : rank + 1])]
            if len(alike) > 1:
                raise InputError(
                    f'has {len(alike):,} cameras that could be "{name}"',
                    f"choose one with calibration_name in rig.yaml; {_choices(name, alike)}",
                    path,
                )
            if alike:
                # Counting from 0 here and from 1 there would show if all cameras were used.
                loose = spell is _number or (rank and spell is _folded)
                if loose and len(entries) > max(len(self._cameras), 1):
                    theirs = {_number(n) for entry in entries for n in entry.names[rank : rank + 1]}
                    if is_guess and "0" in theirs - set(map(_number, self._cameras)):
                        raise InputError(
                            f'counts its cameras from 0, so "{name}" may be its '
                            f'"{alike[0].names[0]}" or the one before',
                            f"set calibration_name in rig.yaml; {_choices(name, entries)}",
                            path,
                        )
                    warn(
                        f'{path}: camera "{name}" is taken to be its "{alike[0].names[0]}"; to '
                        "confirm or change that, set calibration_name in rig.yaml"
                    )
                return alike[0]
        fix = f"set calibration_name in rig.yaml to its name there; {_choices(name, entries)}"
        raise InputError(f'has no camera "{name}"', fix, path)


def _not_read(path: Path) -> InputError:
    return InputError(
        "is in a calibration format that is not read",
        f"the formats that are read are {'; '.join(_READERS)}; and COLMAP's text model (not its "
        ".bin files). Convert it to one of them, or give the camera's own keys homography, "
        "projection, or K, R and t, each as numbers or as a file that holds only the numbers",
        path,
    )


def _files_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    for names in _IN_A_FOLDER:
        if (path / names[0]).is_file():
            return [path / name for name in names]
    raise _not_read(path)


def _grouped(paths: list[Path]) -> list[tuple[Path, ...]]:
    """Each file on its own, except for those of a COLMAP model, which come first."""
    unknown = [path for path in paths if path.suffix.lower() not in _DOCUMENTS]
    if binary := next(filter(is_binary, unknown), None):
        raise _not_read(binary)
    parts = list(filter(colmap.is_part, unknown))
    others: list[tuple[Path, ...]] = [(path,) for path in paths if path not in parts]
    return [tuple(colmap.whole_model(parts)), *others] if parts else others


def _entries(files: tuple[Path, ...]) -> list[Entry]:
    if len(files) > 1:
        return colmap.cameras(*files)
    root = read_document(files[0])
    for reader in _READERS.values():
        if root and not root.is_text and (entries := reader(root)):
            return entries
    raise _not_read(files[0])


def _folded(name: str) -> str:
    return re.sub(r"[\W_]+", "", re.sub(r"(?<!\d)0+(?=\d)", "", normalize("NFKC", name))).casefold()


def _number(name: str) -> str:
    """The name's only number, if it has one."""
    numbers = re.findall(r"\d+", name)
    return _folded(numbers[0]) if len(numbers) == 1 else ""


def _choices(name: str, entries: list[Entry]) -> str:
    """Each camera by the first of its names that tells it from the others."""
    shown = entries[:40]
    lists = zip(*(entry.names for entry in shown), strict=False)
    names = next((names for names in lists if len(set(names)) == len(shown)), None)
    listing = suggest(name, [n[:60] for n in names or (e.names[0] for e in shown if e.names)])
    return listing + (", ..." if len(entries) > len(shown) else "")
