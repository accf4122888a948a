"""A folder of YOLO labels: one file a picture, with class, centre and size as fractions on a line.

Ultralytics may add 17 keypoints, then the confidence, then the tracker's id. It numbers a video's
pictures from 1, and writes no file for a picture without boxes.
"""

import re
from pathlib import Path

import numpy as np

from sgccca.errors import InputError
from sgccca.io.box_files.classes import marking_people
from sgccca.io.box_files.pictures import number_pictures
from sgccca.io.box_files.record import BoxFile, Request, as_table, not_read
from sgccca.io.settings import read_settings
from sgccca.io.text import read_limited_text
from sgccca.utils.files import reading

_PERSON = 0  # in COCO's classes, as YOLO numbers them
_CLASS_LISTS = ("classes.txt", "obj.names", "labels.txt", "data.yaml", "dataset.yaml")
_LARGEST_FILE = 1 << 20  # bytes
_KEYPOINT_VALUES = (0, 17 * 2, 17 * 3)
_FARTHEST = 2.0  # pictures; a box may reach beyond the border
_LAYOUT = "write class cx cy w h on each line, and at most a confidence and an id after them"


def read(folder: Path, request: Request) -> BoxFile:
    folder = _label_folder(folder)
    with reading(folder):
        present = [file.name for file in folder.iterdir() if not file.name.startswith(".")]
    files = [name for name in present if _is_label_file(name)]
    if not files and set(present).difference(_CLASS_LISTS):
        inner = [name for name in sorted(present) if any((folder / name).glob("*.txt"))]
        hint = f"; name the one that has them, such as {inner[0]}" if inner else ""
        raise not_read(folder, f"is a folder without YOLO's .txt files{hint}")
    frames, first = number_pictures(files, request, folder)
    files = sorted(frames, key=frames.__getitem__)
    parts = [_rows(folder / name) for name in files]
    counts, rows = list(map(len, parts)), np.concatenate([np.empty((0, 7)), *parts])
    kind, box, (score, track) = rows[:, 0].astype(np.int64), rows[:, 1:5], rows[:, 5:].T
    # One value after the box is the confidence, unless it is a whole number above 1: then an id.
    if np.isnan(track).all() and (score > 1).any() and not (score % 1 > 0).any():
        score, track = track, score
    box = box * np.tile(request.size, 2)
    box[:, :2] -= box[:, 2:] / 2
    names = _class_names(folder)
    more = {
        "id": [None if np.isnan(number) else f"{number:.15g}" for number in track.tolist()],
        "score": score,
        "class": [names.get(number, str(number)) for number in kind.tolist()],
        "class_id": kind if names else [],
    }
    frame = np.repeat(np.array([frames[name] for name in files], np.int64), counts)
    table = as_table(folder, frame, box, more)
    chunks = marking_people(lambda: [table], request.classes, _PERSON)
    return BoxFile(chunks, first, first is None and 0 in frames.values())


def input_files(folder: Path) -> list[Path]:
    """The files whose content decides what `read` gives."""
    folder = _label_folder(folder)
    with reading(folder):
        labels = sorted(file for file in folder.iterdir() if _is_label_file(file.name))
    return [*labels, classes] if (classes := _class_list(folder)) else labels


def _label_folder(folder: Path) -> Path:
    """Ultralytics and CVAT keep the labels in a subfolder of their output."""
    return next(filter(Path.is_dir, (folder / "labels", folder / "obj_train_data")), folder)


def _is_label_file(name: str) -> bool:
    return name.lower().endswith(".txt") and name not in _CLASS_LISTS


def _rows(path: Path) -> np.ndarray:
    """[boxes, 7] class, cx, cy, w, h, and two more values or NaN."""
    rows = []
    for line, text in enumerate(_read(path).split("\n"), 1):
        text = text.partition("#")[0]
        if not (words := text.replace(",", "." if re.search(r"\d\s+\d", text) else " ").split()):
            continue
        try:
            values = [float(word) for word in words]
        except ValueError:
            raise InputError("has something other than numbers", _LAYOUT, path, line) from None
        extra = next((n for n in _KEYPOINT_VALUES if 0 <= len(values) - 5 - n <= 2), None)
        if extra is None or not (0 <= values[0] < 1e9 and values[0].is_integer()):
            cause = f"has {len(values)} numbers that are no class and box, as an outline has"
            raise InputError(cause, _LAYOUT, path, line)
        if not all(abs(value) <= _FARTHEST for value in values[1:5]) or min(values[3:5]) < 0:
            cause = "has a centre and size that are no fractions of the picture"
            raise InputError(cause, "divide them by its width and height", path, line)
        rows.append([*values[:5], *values[5 + extra :], np.nan, np.nan][:7])
    return np.array(rows).reshape(-1, 7)


def _class_list(folder: Path) -> Path | None:
    """The nearest list of classes, which may lie up to two folders above the labels."""
    places = (folder := folder.resolve(), *folder.parents[:2])
    return next(filter(Path.is_file, (p / name for p in places for name in _CLASS_LISTS)), None)


def _class_names(folder: Path) -> dict[int, str]:
    if (found := _class_list(folder)) is None:
        return {}
    if found.suffix != ".yaml":
        return dict(enumerate(map(str.strip, _read(found).strip().splitlines())))
    root = read_settings(found)
    if not root.is_mapping or (names := root.entries().get("names")) is None or names.is_text:
        return {}
    if names.is_mapping:
        return {
            int(k): name.text()
            for k, name in names.entries().items()
            if re.fullmatch("[0-9]{1,9}", k)
        }
    return {number: name.text() for number, name in enumerate(names.items())}


def _read(path: Path) -> str:
    return read_limited_text(path, _LARGEST_FILE, "keep one picture's boxes in each file")
