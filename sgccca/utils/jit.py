"""Numba, for the few loops that cannot be written as operations on whole arrays."""

import logging
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from numba import njit
from numba.core import event
from numba.extending import overload

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: Any = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(
    function: Function, uses: tuple[ModuleType, ...] = (), any_order: bool = False, name: str = ""
) -> Function:
    """Compiled at its first call, and kept until its folder, or what it `uses`, changes.

    `any_order` lets it reorder sums, without which they cannot use vector instructions. One that
    takes long to compile has a `name`, under which the user is told so.
    """
    options = _OPTIONS | ({"fastmath": {"reassoc", "contract", "nsz"}} if any_order else {})
    # Numba notices a change in the function's own file only, and its helpers may be in others.
    function.__qualname__ += f"_{_version(Path(function.__code__.co_filename).parent, uses)}"
    try:
        compiled = njit(cache=True, nogil=True, **options)(function)
    except RuntimeError:  # there is no writable folder for the cache
        compiled = njit(nogil=True, **options)(function)
    if name:
        event.register("numba:compile", _Announcer(compiled, name))
    return compiled


def helper(function: Function, body: Callable[..., Any] | None = None) -> Function:
    """Lets kernels call `function`, by compiling it, or `body` in its place."""
    overload(function, _OPTIONS, strict=False)(lambda *_, **__: body or function)
    return function


class _Announcer(event.Listener):
    def __init__(self, compiled: Callable[..., Any], name: str) -> None:
        self._compiled, self._name = compiled, name

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"] is self._compiled:
            logging.getLogger("sgccca").warning("Compiling %s; this is done once.", self._name)

    def on_end(self, ended: Any) -> None:
        pass


@cache
def _version(folder: Path, uses: tuple[ModuleType, ...]) -> str:
    sources = [*sorted(folder.glob("*.py")), *(Path(str(module.__file__)) for module in uses)]
    return sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:8]
