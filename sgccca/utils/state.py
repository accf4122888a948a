"""The changing part of objects, stored without pickle so that a program can go on after a restart.

A class names those attributes in `saved`. They may hold plain values, NumPy arrays, containers of
both, and objects that have a `saved` of their own. The file is a `.npz` archive: its entry `state`
is JSON, and refers to the other entries for the arrays.
"""

import json
from collections import deque
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from sgccca.errors import InputError
from sgccca.utils.files import atomic, read_bytes

_CONTAINERS: dict[str, Any] = {"tuple": tuple, "set": set, "deque": deque}


def state_of(owner: Any) -> dict[str, Any]:
    """Its `saved` attributes, by their names without a leading underscore. Nothing is copied."""
    values = {name.lstrip("_"): getattr(owner, name) for name in owner.saved}
    return {name: state_of(own) if hasattr(own, "saved") else own for name, own in values.items()}


def restore(owner: Any, state: dict[str, Any]) -> None:
    """Give an object, as its constructor left it, the state that `state_of` took from its like."""
    for name in owner.saved:
        fresh, value = getattr(owner, name), state[name.lstrip("_")]
        if hasattr(fresh, "saved"):
            restore(fresh, value)
        elif isinstance(fresh, np.ndarray) and fresh.dtype == getattr(value, "dtype", None):
            setattr(owner, name, value.view(fresh.dtype))  # a file forgets that records are aligned
        else:
            setattr(owner, name, value)


def write_state(path: Path, state: dict[str, Any], version: int) -> None:
    arrays: dict[str, Any] = {}
    text = json.dumps({"format": version, "state": _encoded(state, arrays)})
    with atomic(path) as file:
        np.savez(file, state=np.frombuffer(text.encode(), np.uint8), **arrays)


def read_state(path: Path, version: int) -> dict[str, Any]:
    content = BytesIO(read_bytes(path))
    try:
        with np.lib.npyio.NpzFile(content, allow_pickle=False) as arrays:
            stored = json.loads(arrays["state"].tobytes())
            if (stated := stored["format"]) == version:
                return _decoded(stored["state"], arrays)
    except (BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        fix = "put back a copy, or remove it to start afresh"
        raise InputError("is damaged, or is no saved state", fix, path) from error
    cause = f"has format {stated}, and this version reads {version}"
    raise InputError(cause, "upgrade sgccca", path)


def _encoded(value: Any, arrays: dict[str, Any]) -> Any:
    """JSON in which an object has one key, and that key says what it stands for."""
    match value:
        case np.ndarray() if not value.dtype.hasobject:
            arrays[key := str(len(arrays))] = value
            return {"array": key}
        case np.number() | np.bool_():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [_encoded(item, arrays) for item in value]
        case dict():
            return {"dict": [_encoded(list(pair), arrays) for pair in value.items()]}
        case deque():
            return {"deque": _encoded([list(value), value.maxlen], arrays)}
        case tuple() | set():
            return {"set" if isinstance(value, set) else "tuple": _encoded([list(value)], arrays)}
    raise TypeError(f"a {type(value).__name__} cannot be saved; use plain values and arrays")


def _decoded(value: Any, arrays: Any) -> Any:
    match value:
        case list():
            return [_decoded(item, arrays) for item in value]
        case {"array": key}:
            return arrays[key]
        case {"dict": pairs}:
            return dict(_decoded(pairs, arrays))
        case dict():
            ((kind, arguments),) = value.items()
            return _CONTAINERS[kind](*_decoded(arguments, arrays))
    return value
