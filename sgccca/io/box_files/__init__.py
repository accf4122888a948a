"""One camera's boxes as detectors and labelling tools write them. Each format has one module."""

from sgccca.io.box_files.classes import marking_people, people_among
from sgccca.io.box_files.recognise import open_boxes, syntax_of
from sgccca.io.box_files.record import IS_PERSON, BoxFile, Request, is_person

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
