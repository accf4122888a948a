"""How the package tells users that their input is wrong or doubtful."""

import logging
import math
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from difflib import get_close_matches
from numbers import Integral, Real
from pathlib import Path

NOTES = "sgccca.notes"  # the logger's name

# A stream's or a broker's address, and any other with a login or a query, also if it is cut short.
_ADDRESS = re.compile(r"(?i)\b(rtsps?|mqtts?|https?(?=\S*[@?]|:/+[^/\s]*:\D)):[/\\]\S*")
_LOGIN_END = re.compile(r'(?<=")[^"/\s]+(?=@[\w.-]+[:/])')  # which YAML parts at a comma


class InputError(ValueError):
    """Input that cannot be used. A command prints it and exits with 2.

    Args:
        cause: What is wrong.
        fix: What the user can do about it.
        file: Where the input came from, if from a file.
        line: In that file, from 1.

    >>> str(InputError("w is negative", "correct the row", "boxes.csv", 41))
    'boxes.csv:41: w is negative; correct the row'
    """

    def __init__(
        self, cause: str, fix: str, file: Path | str | None = None, line: int | None = None
    ) -> None:
        super().__init__(cause, fix, file, line)  # these let it cross a process boundary
        self.cause, self.fix, self.file, self.line = cause, fix, file, line

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part is not None)
        return without_passwords(f"{place}{': ' if place else ''}{self.cause};") + f" {self.fix}"

    def at(self, file: Path | str, line: int | None = None) -> "InputError":
        """The same error, placed in the file that the faulty value came from."""
        return InputError(self.cause, self.fix, file, line)


class InputWarning(UserWarning):
    """Input that was used, but in a way that the user should know about."""


@dataclass(eq=False)
class Remarks:
    """What qualifies a result: the warnings and notes that were given as it was made, each once."""

    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


_listening: list[Remarks] = []


@contextmanager
def collected_remarks(earlier: Remarks | None = None) -> Iterator[Remarks]:
    """Collect the block's remarks, from any thread, whether or not Python's filters show them."""
    _listening.append(remarks := deepcopy(earlier) or Remarks())
    try:
        yield remarks
    finally:
        _listening.remove(remarks)


def warn(message: str, lasting: bool = True) -> None:
    """A warning that is not `lasting` concerns the machine, and is not stored with the result."""
    message = without_passwords(message)
    for remarks in _listening:
        if lasting and message not in remarks.warnings:
            remarks.warnings.append(message)
    warnings.warn(message, InputWarning, stacklevel=3)


def note(message: str) -> None:
    """Say what was done with input that is in order. Commands print it; Python logs it as INFO."""
    for remarks in _listening:
        if subject_of(message) not in map(subject_of, remarks.notes):
            remarks.notes.append(message)
    logging.getLogger(NOTES).info(message)


def without_passwords(text: str) -> str:
    """For a message that may quote an address, which the user has put in the wrong place.

    >>> without_passwords("cannot read rtsp://admin:1234@door/1 or https://example.org/a.zip")
    'cannot read rtsp://... or https://example.org/a.zip'
    """
    return _LOGIN_END.sub("...", _ADDRESS.sub(r"\1://...", text))


def subject_of(note: str) -> str:
    """What tells notes apart. Later sentences hold estimates, which vary."""
    return note.partition(". ")[0]


def counted(count: int, one: str, many: str | None = None) -> str:
    """A number with its noun.

    >>> counted(1, "frame"), counted(1200, "person", "people")
    ('1 frame', '1,200 people')
    """
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def suggest(word: str, choices: Iterable[str]) -> str:
    """The fix for a misspelt name: its nearest choice, if any, and all of them."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    listing = f"choose from {', '.join(by_lower_case.values())}"
    nearest = get_close_matches(word.lower(), by_lower_case, n=1)
    return f'did you mean "{by_lower_case[nearest[0]]}"? Or {listing}' if nearest else listing


def require_choice(setting: str, value: str, choices: Iterable[str]) -> None:
    choices = list(choices)
    if value not in choices:
        raise InputError(f'{setting} "{value}" is unknown', suggest(str(value), choices))


def require_between(setting: str, value: float, least: float, most: float = math.inf) -> None:
    """A whole `least` asks for a whole `value`."""
    kind, kinds = ("whole number", Integral) if isinstance(least, int) else ("number", Real)
    if isinstance(value, bool) or not isinstance(value, kinds) or not least <= value <= most:
        upper = f" to {most}" if most < math.inf else ""
        shown = value if isinstance(value, Real) else repr(value)
        raise InputError(f"{setting} is {shown}", f"give a {kind} from {least}{upper}")
