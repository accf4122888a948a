"""Tells the formats of boxes apart by their content."""

import re
from pathlib import Path

from sgccca.errors import warn
from sgccca.io.box_files import coco, cvat, label_folders, mot
from sgccca.io.box_files.record import BoxFile, Request
from sgccca.utils.files import reading


def open_boxes(path: Path, request: Request, headings: list[str]) -> BoxFile:
    """One camera's boxes. A text file is taken to have a header if it names some of `headings`."""
    if path.is_dir():
        return label_folders.read(path, request)
    if syntax := syntax_of(path):
        return (cvat if syntax == "XML" else coco).read(path, request)
    if path.suffix.lower() in (".json", ".xml") and not path.stat().st_size:
        warn(f'{path} is empty, so camera "{request.camera}" has no boxes; did its export fail?')
    return mot.read(path, request, headings)


def syntax_of(path: Path) -> str | None:
    """XML or JSON, if the file begins so in any encoding."""
    with reading(path), path.open("rb") as file:
        start = re.sub(rb"[\0\x80-\xff]", b"", file.read(1 << 12))
    start = re.sub(rb"(?m)^(#|//|```).*|\s", b"", start)
    if re.match(rb"<[?!A-Za-z]", start):
        return "XML"
    return "JSON" if re.match(rb'\[[{\]\[]|\{["}]', start) else None
