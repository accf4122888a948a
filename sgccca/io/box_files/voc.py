"""Pascal VOC, as LabelImg, Roboflow and CVAT write it: a folder with an XML file for each picture.

Corners are taken as they stand, since these tools do not count pixels from 1 as the data set did.
"""

from pathlib import Path

import numpy as np

from sgccca.errors import InputError
from sgccca.io.box_files.label_folders import is_label_file
from sgccca.io.box_files.listed import listed_boxes
from sgccca.io.box_files.pictures import number_pictures
from sgccca.io.box_files.record import BoxFile, Request, files_in, scale_to, xml_of
from sgccca.io.text import blaming

NAME = "a folder of Pascal VOC XML files"
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read(folder: Path, request: Request) -> BoxFile | None:
    files = files_in(folder)
    names = [file.name for file in files if file.suffix.lower() == ".xml"]
    if not names or any(is_label_file(file.name) for file in files):  # converted, as for training
        return None
    numbers, numbering = number_pictures(names, request, folder)
    frames, boxes, kinds, scales = [], [], [], {}
    for name in sorted(numbers, key=numbers.__getitem__):
        if (root := xml_of(file := folder / name)) is None or root.tag != "annotation":
            raise InputError("is not Pascal VOC", "name the file itself, or remove it", file)
        with blaming(file, "has a box or a size that is not in numbers", "export it again"):
            if (size := (root.findtext("size/width"), root.findtext("size/height"))) not in scales:
                scales[size] = scale_to(request, size, folder)
            for thing in root.findall("object"):
                x1, y1, x2, y2 = (float(thing.findtext(f"bndbox/{key}", "")) for key in _CORNERS)
                boxes.append(np.array([x1, y1, x2 - x1, y2 - y1]) * scales[size])
                frames.append(numbers[name])
                kinds.append(thing.findtext("name", "").strip())
    return listed_boxes(folder, request, frames, boxes, {"class": kinds}, numbering)
