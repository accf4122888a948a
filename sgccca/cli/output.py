"""How results and warnings reach the terminal."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sgccca.errors import InputWarning


@dataclass(frozen=True)
class Outcome:
    """What a command has to say: `result` under `--json`, else `text`."""

    result: dict[str, Any]
    text: str
    status: int = 0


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
