"""How results, warnings and errors reach the terminal."""

import json
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sgccca.errors import InputError, InputWarning


@dataclass(frozen=True)
class Outcome:
    """What a command has to say: `result` under `--json`, else `text`."""

    result: dict[str, Any]
    text: str
    status: int = 0


@dataclass
class _Failure:
    status: int = 0


@contextmanager
def plain_messages(as_json: bool) -> Iterator[_Failure]:
    """Print the user's faults as one message each, with no traceback, and note the status."""
    failure = _Failure()
    library_format = warnings.formatwarning

    def format_warning(message: Any, category: type[Warning], *place: Any, **more: Any) -> str:
        if issubclass(category, InputWarning):
            return f"warning: {message}\n"
        return library_format(message, category, *place, **more)

    warnings.formatwarning = format_warning
    try:
        yield failure
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        if as_json:
            print(json.dumps({"error": str(error)}))
        failure.status = 2
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        failure.status = 130
    finally:
        warnings.formatwarning = library_format
