"""Text files, however an editor saved them."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TextIO
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from charset_normalizer import from_bytes
from defusedxml import ElementTree

from sgccca.errors import InputError
from sgccca.utils.files import reading

_NARROW = ["utf_8", "cp1252"]
_WIDE = ["utf_32", "utf_16", "utf_16_le", "utf_16_be"]
_MARKS = (b"\xff\xfe", b"\xfe\xff")
_BLOCK = 1 << 20  # bytes
_ASCII_TO_SPACE = b" " * 128 + bytes(range(128, 256))
_CONTENT_FAULTS = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """The file with plain newlines, from UTF-8, UTF-16, marked UTF-32 or Windows-1252."""
    unknown = InputError("is not text in a known encoding", "save it as UTF-8 text", path)
    with reading(path):
        sample = _sample(path)
        wide = b"\0" in sample and (0 in sample[:2] or sample[:2] in _MARKS)
        found = from_bytes(sample, cp_isolation=_WIDE if wide else _NARROW, threshold=math.inf)
        # A wrong reading makes rare, long characters of common ones.
        match = min(found, key=lambda match: len(match.output()), default=None)
        if match is None or "\0" in str(match):
            raise unknown
        try:
            with path.open(encoding=match.encoding.replace("utf_8", "utf_8_sig")) as file:
                yield file
        except UnicodeError:
            raise unknown from None


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read()


def is_binary(path: Path) -> bool:
    """Whether a plain file begins as no text does: with control characters, however encoded."""
    if not path.is_file():
        return False
    with reading(path), path.open("rb") as file:
        start = file.read(1 << 10)
    codec = "utf_16" if start[:2] in _MARKS else "latin_1"
    return re.search("[\1-\x08\x0e-\x19]", start.decode(codec, "ignore")) is not None


def read_limited_text(path: Path, most_bytes: int, fix: str) -> str:
    """For a file that is parsed whole."""
    with reading(path):
        if path.stat().st_size > most_bytes:
            raise InputError(f"is larger than {most_bytes >> 20} MB", fix, path)
        if not (path.is_file() or path.is_dir()):  # a device or a pipe has no size and no end
            raise InputError("is not a plain file", "name a file", path)
    return read_text(path)


def _sample(path: Path) -> bytes:
    """What tells a file's encoding, however long it is: its distinct runs of non-ASCII bytes."""
    runs: set[bytes] = set()
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            if b"\0" in block:  # UTF-16, UTF-32, or no text at all
                return block
            if not (block := block + file.readline()).isascii():
                runs.update(block.translate(_ASCII_TO_SPACE).split())
    return b" ".join(sorted(runs))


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
