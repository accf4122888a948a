"""Text files, however an editor saved them."""

import json
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TextIO
from xml.etree.ElementTree import Element, ParseError

import chardet
import numpy as np
from defusedxml import ElementTree

from sgccca.errors import InputError
from sgccca.utils.files import reading

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_SAMPLE = 16 << 20  # bytes that show a file's encoding; the rest must decode in it
_CONTENT_FAULTS = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)


def encoding_of(path: Path) -> str | None:
    """None for a file that is no text."""
    with reading(path), path.open("rb") as file:
        sample = file.read(_SAMPLE) + file.readline(_SAMPLE)  # without half a character
    found = chardet.detect(
        sample, max_bytes=2 * _SAMPLE, include_encodings=_ENCODINGS, no_match_encoding="utf-8"
    )
    return found["encoding"]


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """The file with plain newlines, from UTF-8, UTF-16, marked UTF-32 or Windows-1252."""
    unknown = InputError("is not text in a known encoding", "save it as UTF-8 text", path)
    if (encoding := encoding_of(path)) is None:
        raise unknown
    try:
        with reading(path), path.open(encoding=encoding) as file:
            yield file
    except UnicodeError:
        raise unknown from None


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read()


def is_binary(path: Path) -> bool:
    return path.is_file() and encoding_of(path) is None


def read_limited_text(path: Path, most_bytes: int, fix: str) -> str:
    """For a file that is parsed whole."""
    with reading(path):
        if path.stat().st_size > most_bytes:
            raise InputError(f"is larger than {most_bytes >> 20} MB", fix, path)
        if not (path.is_file() or path.is_dir()):  # a device or a pipe has no size and no end
            raise InputError("is not a plain file", "name a file", path)
    return read_text(path)


def listed_numbers(text: str, path: Path) -> np.ndarray:
    """The numbers between spaces, commas, semicolons or brackets, in order."""
    numbers = []
    for line, content in enumerate(text.split("\n"), 1):
        for word in re.findall(r"[^\s,;\[\]\"]+", content.partition("#")[0]):
            try:
                numbers.append(float(word))
            except ValueError:
                raise InputError(
                    f'"{word}" is not a number', "leave only the matrix in the file", path, line
                ) from None
    return np.array(numbers)


def read_matrix(path: Path, shape: tuple[int, int]) -> np.ndarray:
    numbers = listed_numbers(read_text(path), path)
    if len(numbers) != shape[0] * shape[1]:
        raise InputError(
            f"holds {len(numbers)} numbers",
            f"write {shape[0]} rows of {shape[1]}, with a point as the decimal mark",
            path,
        )
    return numbers.reshape(shape)


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        line = getattr(error, "lineno", None)
        raise InputError("is not valid JSON", "restore the file", path, line) from None


def parse_xml(text: str, path: Path) -> Element:
    """The root. Entities, which could expand without end or name other files, are refused."""
    try:
        return ElementTree.fromstring(text.lstrip())
    except (ParseError, ValueError) as error:
        cause = f"is not plain, well-formed XML ({error})"
        raise InputError(cause, "correct it there, or save it again", path) from None


def laid_out_as(layout: str, path: Path) -> AbstractContextManager[None]:
    """Blame a published file for not holding what its reader looks for."""
    return blaming(path, f"is not laid out as {layout}", "restore the published file")


@contextmanager
def blaming(path: Path | str, cause: str, fix: str, *faults: type[Exception]) -> Iterator[None]:
    """Turn the errors of taking unexpected content apart, and `faults`, into an `InputError`."""
    caught = _CONTENT_FAULTS + faults
    try:
        yield
    except InputError as error:
        raise error if error.file else error.at(path) from None
    except caught as error:
        raise InputError(f"{cause} ({type(error).__name__}: {error})", fix, path) from error
