"""Text files, however an editor saved them."""

import codecs
import re
from pathlib import Path

import numpy as np

from sgccca.errors import InputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})", "check the path", path) from error


def read_text(path: Path) -> str:
    """The file's text with plain newlines, from UTF-8, marked UTF-16 or -32, or Windows-1252."""
    content = read_bytes(path)
    marked = [encoding for mark, encoding in _MARKS if content.startswith(mark)]
    for encoding in marked[:1] or ["utf-8-sig", "cp1252"]:
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise InputError("is not text in a known encoding", "save it as UTF-8", path)


def read_matrix(path: Path, shape: tuple[int, int]) -> np.ndarray:
    """Numbers between spaces, commas, semicolons or brackets, row by row."""
    numbers = []
    for line, content in enumerate(read_text(path).split("\n"), 1):
        for word in re.findall(r"[^\s,;\[\]\"]+", content.partition("#")[0]):
            try:
                numbers.append(float(word))
            except ValueError:
                raise InputError(
                    f'"{word}" is not a number', "leave only the matrix in the file", path, line
                ) from None
    if len(numbers) != shape[0] * shape[1]:
        raise InputError(
            f"holds {len(numbers)} numbers",
            f"write {shape[0]} rows of {shape[1]}, with a point as the decimal mark",
            path,
        )
    return np.reshape(numbers, shape)
