"""Numba's decorator, with the options and the cache that these loops need."""

import logging
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from numba import njit

# Numba notices a change in a function's own file only, but these share constants across files.
_SOURCES = sorted(Path(__file__).parents[1].rglob("*.py"))
_VERSION = sha256(b"".join(source.read_bytes() for source in _SOURCES)).hexdigest()[:8]
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}

Function = Callable[..., Any]


def helper(function: Function) -> Function:
    """Compiled into its callers. Python cannot call it."""
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
    return njit(**options)(function)


def kernel(signature: str) -> Callable[[Function], Function]:
    """Compiled on import, or loaded from the cache."""

    def compile_now(function: Function) -> Function:
        function.__qualname__ += f"_{_VERSION}"  # the cache's files are named after it
        try:
            compiled = njit(signature, cache=True, **_OPTIONS)(function)
        except (OSError, RuntimeError):  # no folder for the cache, or no room in it
            compiled = njit(signature, **_OPTIONS)(function)
        if compiled.stats.cache_misses:
            _explain_the_wait()
        return compiled

    return compile_now


@cache
def _explain_the_wait() -> None:
    logging.getLogger("sgccca").warning("Compiling RayLink for live instants; this is done once.")
