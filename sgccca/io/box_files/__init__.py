"""One camera's boxes as detectors and labelling tools write them. Each format has one module."""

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
