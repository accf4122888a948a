"""How results and warnings reach the terminal, and the phrases that commands share."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO, cast

from sgccca.errors import NOTES, InputWarning, subject_of


@dataclass(frozen=True)
class Outcome:
    """What a command has to say: `result` under `--json`, else `text`."""

    result: dict[str, Any]
    text: str
    status: int = 0


def print_result(text: str) -> None:
    """Print, with escapes for what standard output cannot encode, such as "±" in ASCII."""
    try:
        print(text, flush=True)
    except UnicodeEncodeError:
        encoding = sys.stdout.encoding
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def count_people(count: int) -> str:
    return "1 person" if count == 1 else f"{count:,} people"


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Print warnings about the user's input without the line of code that raised them."""
    library_format = warnings.formatwarning

    def format_warning(message: Any, category: type[Warning], *place: Any, **more: Any) -> str:
        if issubclass(category, InputWarning):
            return f"warning: {message}\n"
        return library_format(message, category, *place, **more)

    warnings.formatwarning = format_warning
    try:
        yield
    finally:
        warnings.formatwarning = library_format


@contextmanager
def plain_notes() -> Iterator[None]:
    """Print each note once, however often a command reads its rig."""
    logger, handler, said = logging.getLogger(NOTES), logging.StreamHandler(), set()

    def is_new(record: logging.LogRecord) -> bool:
        subject = subject_of(record.msg)
        new = subject not in said
        said.add(subject)
        return new

    handler.addFilter(is_new)
    handler.setFormatter(logging.Formatter("note: %(message)s"))
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)
        logger.propagate = True


@contextmanager
def optional_stderr() -> Iterator[None]:
    """Let a command go on if standard error is closed or full, or its reader has gone."""
    # Python has no stream for a closed descriptor. `nowhere` then takes that descriptor's number,
    # so that no output file does, and receives what libraries print there.
    with (
        Path(os.devnull).open("w", errors="ignore") as nowhere,
        redirect_stderr(cast(TextIO, _Forgiving(sys.stderr or nowhere))),
    ):
        yield


class _Forgiving:
    """A stream that falls silent at its first failure."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._silenced_on_failure():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._silenced_on_failure():
            self._stream.flush()

    @contextmanager
    def _silenced_on_failure(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError):
            # Otherwise Python's last flush would fail too, and change the exit status.
            with suppress(OSError, ValueError), Path(os.devnull).open("w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
