"""One camera's boxes as detectors and labelling tools write them. Each format has one module.

To add one, follow `cvat` for a file, or `voc` for a folder:

1. Write a module with a `NAME` for messages and `read(path, request)`. Put its name first in
   `formats.FORMATS`.
2. Return None unless the file or folder is in your format. `record` has the readers for finding
   that out, and `scale_to` for boxes in pictures of another size.
3. End with `listed.listed_boxes`, which chooses the people and checks the boxes. If the pictures
   have names, `number_pictures` gives their frames. A `KeyError` becomes a message by itself.
4. List the format in docs/formats.md, and test it in tests/io/test_box_files.py.
"""

from sgccca.io.box_files.classes import marking_people, people_among
from sgccca.io.box_files.formats import open_boxes
from sgccca.io.box_files.record import IS_PERSON, BoxFile, Request, is_person, syntax_of

__all__ = [
    "IS_PERSON",
    "BoxFile",
    "Request",
    "is_person",
    "marking_people",
    "open_boxes",
    "people_among",
    "syntax_of",
]
