"""A folder with a text file for each picture, and in it a line for each box."""

import re
from pathlib import Path

import numpy as np

from sgccca.errors import InputError
from sgccca.io.box_files import kitti, yolo
from sgccca.io.box_files.listed import listed_boxes
from sgccca.io.box_files.pictures import number_pictures
from sgccca.io.box_files.record import BoxFile, Labels, Line, Request, UnknownFormatError, files_in
from sgccca.io.settings import read_settings
from sgccca.io.text import read_limited_text
from sgccca.utils.files import reading

NAME = "a folder of YOLO or KITTI labels"
_PERSON = 0  # in COCO's classes, as YOLO numbers them
_CLASS_LISTS = ("classes.txt", "obj.names", "labels.txt", "data.yaml", "dataset.yaml")
_LARGEST_FILE = 1 << 20  # bytes
_MOST_IN_A_PICTURE = 300  # boxes; Ultralytics keeps no more
_NEAR = 0.25  # of a box's size: its centre moves less than this from one frame to the next


def read(folder: Path, request: Request) -> BoxFile | None:
    if not folder.is_dir():
        return None
    folder = _label_folder(folder)
    present = [file.name for file in files_in(folder)]
    files = [name for name in present if is_label_file(name)]
    if not files and set(present).difference(_CLASS_LISTS):
        inner = [name for name in present if any((folder / name).glob("*.txt"))]
        hint = f"; name the one that has them, such as {inner[0]}" if inner else ""
        raise UnknownFormatError(f"is a folder without YOLO's or KITTI's .txt files{hint}")
    frames, numbering = number_pictures(files, request, folder)
    lines = [
        line for name in sorted(frames, key=frames.__getitem__) for line in _lines(folder / name)
    ]
    is_kitti = bool(lines) and kitti.fits(lines[0])
    labels = kitti.read(lines) if is_kitti else yolo.read(lines, request.size)
    frame = np.array([frames[line.file.name] for line in lines], np.int64)
    _refuse_appended(labels, frame, lines)
    names = _class_names(folder)
    columns = {
        "id": labels.track,
        "score": labels.score,
        "class": [names.get(kind, kind) for kind in labels.kind],
        "class_id": [int(kind) if kind.isdecimal() else None for kind in labels.kind if names],
    }
    return listed_boxes(folder, request, frame, labels.box, columns, numbering, (), _PERSON)


def input_files(path: Path) -> list[Path]:
    """A file itself; or those whose content decides what a folder gives, in any format."""
    if not path.is_dir():
        return [path]
    folder = _label_folder(path)
    with reading(folder):
        present = sorted(filter(Path.is_file, folder.iterdir()))
    labels = [file for file in present if is_label_file(file.name)] or present
    return [*labels, classes] if (classes := _class_list(folder)) else labels


def _label_folder(folder: Path) -> Path:
    """Ultralytics and CVAT keep the labels in a subfolder of their output."""
    return next(filter(Path.is_dir, (folder / "labels", folder / "obj_train_data")), folder)


def is_label_file(name: str) -> bool:
    return name.lower().endswith(".txt") and name not in _CLASS_LISTS


def _lines(path: Path) -> list[Line]:
    """Commas stand between the values, unless spaces do: then they are decimal."""
    texts = (text.partition("#")[0] for text in _read(path).split("\n"))
    lines = (text.replace(",", "." if re.search(r"\d\s+\d", text) else " ") for text in texts)
    return [Line(path, number, text) for number, text in enumerate(lines, 1) if text.strip()]


def _refuse_appended(labels: Labels, frame: np.ndarray, lines: list[Line]) -> None:
    """Ultralytics appends to a file that exists, and calls every picture in memory image0.

    The frames cannot be told apart again, since one without boxes leaves no trace.
    """
    tracked = [own for own in zip(frame.tolist(), labels.kind, labels.track, strict=True) if own[2]]
    is_appended = bool(tracked) and 2 * len(set(tracked)) <= len(tracked)
    is_nameless = all(re.fullmatch(r"image\d+", line.file.stem) for line in lines)
    if lines and not tracked and (is_nameless or not np.ptp(frame)):
        box = labels.box[frame == frame[0]][:_MOST_IN_A_PICTURE]
        centre = box[:, :2] + box[:, 2:] / 2
        near = (abs(centre - centre[:, None]) <= _NEAR * box[:, None, 2:]).all(2).sum(1)
        is_appended = np.median(near) > 2
    if is_appended:
        raise InputError(
            "holds the boxes of several frames or runs, which were appended to one file",
            "save a file for each frame, in a new folder; or a table with a column frame",
            lines[0].file,
        )


def _class_list(folder: Path) -> Path | None:
    """The nearest list of classes, which may lie up to two folders above the labels."""
    places = (folder := folder.resolve(), *folder.parents[:2])
    return next(filter(Path.is_file, (p / name for p in places for name in _CLASS_LISTS)), None)


def _class_names(folder: Path) -> dict[str, str]:
    """By their numbers."""
    if (found := _class_list(folder)) is None:
        return {}
    if found.suffix != ".yaml":
        listed = _read(found).strip().splitlines()
        return {str(number): name.strip() for number, name in enumerate(listed)}
    root = read_settings(found)
    if not root.is_mapping or (names := root.entries().get("names")) is None or names.is_text:
        return {}
    entries = names.entries().items() if names.is_mapping else enumerate(names.items())
    return {str(number): name.text() for number, name in entries}


def _read(path: Path) -> str:
    return read_limited_text(path, _LARGEST_FILE, "keep one picture's boxes in each file")
