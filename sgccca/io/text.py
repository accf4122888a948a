"""Text files, however an editor saved them."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import numpy as np

from sgccca.errors import InputError
from sgccca.utils.files import reading

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONTENT_FAULTS = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)


def open_text(path: Path) -> TextIO:
    """The file with plain newlines, from UTF-8, UTF-16, marked UTF-32 or Windows-1252."""
    with reading(path), path.open("rb") as file:
        for encoding in _likely_encodings(file.read(4)):
            file.seek(0)
            if _decodes(file, encoding):
                return path.open(encoding=encoding)
    raise InputError("is not text in a known encoding", "save it as UTF-8 text", path)


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read()


def _likely_encodings(start: bytes) -> list[str]:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return [encoding]
    if start.count(0) == 2:
        return ["utf-16-le" if start[0] else "utf-16-be"]
    return ["utf-8-sig", "cp1252"]


def _decodes(file: BinaryIO, encoding: str) -> bool:
    blocks = iter(lambda: file.read(1 << 20), b"")
    try:
        return not any("\0" in text for text in codecs.iterdecode(blocks, encoding))
    except UnicodeError:
        return False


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
