"""The formats of boxes. Each is a module with a `NAME` and `read(path, request)`.

`read` returns a `BoxFile`, or None for a file or folder that is not in its format.
"""

from importlib import import_module
from pathlib import Path

import numpy as np

from sgccca.errors import InputError, warn
from sgccca.io.box_files.record import BoxFile, Request, UnknownFormatError
from sgccca.io.text import blaming

# Tried in this order. The last two take any folder and any rows of text.
FORMATS = (
    "coco",
    "cvat",
    "vatic",
    "voc",
    "label_folders",
    "mot",
)


def open_boxes(path: Path, request: Request) -> BoxFile:
    """One camera's boxes, in the first format that recognises them."""
    formats = [import_module(f"{__package__}.{name}") for name in FORMATS]
    fix = f"a camera's detections may be {'; '.join(own.NAME for own in formats)}"
    if path.suffix.lower() in (".json", ".xml") and path.is_file() and not path.stat().st_size:
        warn(f'{path} is empty, so camera "{request.camera}" has no boxes; did its export fail?')
    for own in formats:
        faulty = blaming(path, f"is not laid out as {own.NAME}", "export it again")
        try:
            with faulty, np.errstate(all="ignore"):
                if found := own.read(path, request):
                    return found
        except UnknownFormatError as error:
            raise InputError(str(error), fix, path) from None
    raise InputError("is in a format of boxes that is not read", fix, path)
