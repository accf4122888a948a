"""CVAT's XML, for video (boxes in tracks) or for images.

A box that is `outside` only marks where a track leaves the picture.
"""

from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from sgccca.errors import InputError, warn
from sgccca.io.box_files.listed import listed_boxes
from sgccca.io.box_files.pictures import Numbering, number_pictures
from sgccca.io.box_files.record import BoxFile, Request, scale_to, xml_of
from sgccca.io.tables.table import column_key

NAME = "CVAT XML"
_CORNERS = ("xtl", "ytl", "xbr", "ybr")
_ID_ATTRIBUTES = ("id", "identity", "personid", "globalid", "trackid")


def read(path: Path, request: Request) -> BoxFile | None:
    if (root := xml_of(path)) is None or root.tag != "annotations":
        return None
    holders = [holder for holder in root if holder.tag in ("track", "image")]
    if len({holder.get("task_id") for holder in holders}) > 1:
        raise InputError("holds several tasks", "export each camera's task on its own", path)
    if others := {shape.tag for holder in holders for shape in holder} - {"box", "tag"}:
        warn(f"{path}: only boxes are read, and no {' or '.join(sorted(others)[:5])[:100]}")
    boxes = [(holder, box) for holder in holders for box in holder.findall("box")]
    whole = [root.findtext(f"meta//original_size/{side}") for side in ("width", "height")]
    sizes = [(h.get("width", whole[0]), h.get("height", whole[1])) for h, _ in boxes]
    scales = {size: scale_to(request, size, path) for size in set(sizes)}
    corners = np.array([[box.attrib[key] for key in _CORNERS] for _, box in boxes], float)
    turn = np.radians([float(box.get("rotation", 0)) for _, box in boxes])
    place = _upright(corners.reshape(-1, 4), turn) * np.reshape([scales[s] for s in sizes], (-1, 4))
    numbers, numbering = _number_images(root.findall("image"), request, path)
    frames = [int(box.attrib["frame"]) if h.tag == "track" else numbers[h] for h, box in boxes]
    columns = {
        "id": [_identity(holder, box) for holder, box in boxes],
        "class": [box.get("label", holder.get("label")) for holder, box in boxes],
    }
    outside = [box.get("outside") == "1" for _, box in boxes]
    return listed_boxes(path, request, frames, place, columns, numbering, ignored=outside)


def _number_images(
    images: list[Element], request: Request, path: Path
) -> tuple[dict[Element, int], Numbering]:
    """By their names, if those number them all otherwise than the task does; else by `id`."""
    in_task = {image: int(image.attrib["id"]) for image in images}
    with suppress(InputError):
        numbers, numbering = number_pictures(
            [image.get("name", "") for image in images], request, path
        )
        if len(numbers) == len(images):
            by_name = {image: numbers[image.get("name", "")] for image in images}
            if by_name != in_task or numbering.times:
                return by_name, numbering
    return in_task, Numbering(0)


def _upright(corners: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """[N, 4] x, y, w, h around boxes that are turned about their middles by `turn` [N] radians."""
    middle, size = (corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]
    size = size * abs(np.cos(turn))[:, None] + size[:, ::-1] * abs(np.sin(turn))[:, None]
    return np.hstack([middle - size / 2, size])


def _identity(holder: Element, box: Element) -> str | None:
    """An attribute that names the person, or else the number of the track."""
    stated = {column_key(a.get("name", "")): a.text for a in box.findall("attribute") if a.text}
    own = holder.get("id") if holder.tag == "track" else None
    return next((stated[name] for name in _ID_ATTRIBUTES if name in stated), own)
