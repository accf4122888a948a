"""COCO's JSON: a list of results, or a data set of `images`, `annotations` and `categories`.

A `bbox` is x, y, w, h in pixels.
"""

from pathlib import Path
from typing import Any

import numpy as np

from sgccca.errors import InputError, note
from sgccca.geometry.boxes import to_xywh
from sgccca.io.box_files.listed import listed_boxes
from sgccca.io.box_files.pictures import Numbering, number_pictures
from sgccca.io.box_files.record import BoxFile, Request, are_corners, json_of, scale_to

NAME = "COCO JSON"
_TRACK_KEYS = ("track_id", "tracking_id", "instance_id", "person_id")  # `id` numbers the annotation
_LAYOUT = "give each box an image_id and a bbox [x, y, w, h]"


def read(path: Path, request: Request) -> BoxFile | None:
    content = json_of(path)
    data_set = content if isinstance(content, dict) else {"annotations": content}
    boxes = data_set.get("annotations")
    if not isinstance(boxes, list) or not all(isinstance(box, dict) for box in boxes):
        return None
    if boxes and not any("bbox" in box and "image_id" in box for box in boxes):
        return None
    for number, box in enumerate(boxes, 1):
        if "image_id" not in box or not isinstance(box.get("bbox"), list) or len(box["bbox"]) != 4:
            raise InputError(f"box {number} (from 1) lacks its picture or its place", _LAYOUT)

    images = {image["id"]: image for image in data_set.get("images") or []}
    if images and (lost := {box["image_id"] for box in boxes} - images.keys()):
        raise InputError(f"has boxes of image {min(map(str, lost))[:40]}, but not it", _LAYOUT)
    frames, numbering = _frames(images or {box["image_id"]: box for box in boxes}, request, path)
    boxes = [box for box in boxes if box["image_id"] in frames]
    sizes = {key: (image.get("width"), image.get("height")) for key, image in images.items()}
    scales = {size: scale_to(request, size, path) for size in {sizes[k] for k in frames if images}}
    place = np.array([box["bbox"] for box in boxes], float).reshape(len(boxes), 4)
    if are_corners(place):
        note(f"{path}: its boxes are two corners, where COCO has a corner and a size")
        place = to_xywh(place)
    if images:
        place *= np.reshape([scales[sizes[box["image_id"]]] for box in boxes], place.shape)
    names = {kind["id"]: kind["name"] for kind in data_set.get("categories") or []}
    kinds = [box.get("category_id") for box in boxes]
    columns = {
        "id": [_text(_track(box)) for box in boxes],
        "score": [_text(box.get("score")) for box in boxes],
        "class": [_text(names.get(kind, kind)) for kind in kinds],
        "class_id": list(map(_text, kinds)) if names else [],
    }
    return listed_boxes(
        *(path, request, [frames[box["image_id"]] for box in boxes], place, columns, numbering),
        ignored=[box.get("iscrowd") == 1 or box.get("ignore") == 1 for box in boxes],
        person_class=0 if 0 in kinds else 1,  # COCO counts from 1, and many detectors from 0
    )


def _frames(
    images: dict[Any, dict[str, Any]], request: Request, path: Path
) -> tuple[dict[Any, int], Numbering]:
    """By image id: from the picture's name or `frame_id`, or else the id itself, from 0."""
    if images and all("frame_id" in own and "file_name" not in own for own in images.values()):
        frames = {key: int(image["frame_id"]) for key, image in images.items()}
        if len(set(frames.values())) < len(frames):
            cause = "has several images with one frame_id, as a file of several videos does"
            raise InputError(cause, "give each camera a file of its own")
        return frames, Numbering(None, 0 in frames.values())
    if not any("file_name" in image or isinstance(key, str) for key, image in images.items()):
        if any(key % 1 for key in images):
            raise InputError("has an image_id that is no whole number", _LAYOUT)
        return {key: int(key) for key in images}, Numbering(0)
    names = {key: str(image.get("file_name", key)) for key, image in images.items()}
    numbers, numbering = number_pictures(list(names.values()), request, path)
    return {key: numbers[name] for key, name in names.items() if name in numbers}, numbering


def _track(box: dict[str, Any]) -> Any:
    attributes = box.get("attributes")  # where CVAT keeps it
    known = attributes | box if isinstance(attributes, dict) else box
    return next((known[key] for key in _TRACK_KEYS if key in known), None)


def _text(value: Any) -> str | None:
    return None if value is None else str(value)
