"""Checkpoints: Lightning's layout, plus a header from which the method can be rebuilt.

They hold tensors and plain values only, and are read without unpickling anything else.

The header also has a hash of the number and boxes of each frame that the weights were trained or
selected on, through any fine-tuning. Other boxes of the same footage are not recognised, so a
checkpoint from another setup always gets a warning.
"""

import io
import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from sgccca.errors import InputError
from sgccca.methods import Method, build_method, method_class
from sgccca.methods.building import named_class
from sgccca.utils.files import read_bytes, write_bytes

FORMAT = 1
_HEADER_KEY = "sgccca"
_WEIGHT_PREFIX = "method."
_VANISHED = 1e-18
_USE_OURS = "give a best.ckpt or last.ckpt that sgccca train wrote"


@dataclass(frozen=True)
class Header:
    method: str  # a stable name, never an import path
    settings: dict[str, Any]  # the constructor's arguments
    run: dict[str, Any]  # what it was trained on, as in metrics.json
    recipe: dict[str, Any]  # the configuration that a resumed run must share
    # Which code made the weights, and from which scenes. Releases before 0.3 stored none.
    history: dict[str, Any] = field(default_factory=dict, compare=False)

    def stamp(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[_HEADER_KEY] = {"format": FORMAT, **asdict(self)}


def write_checkpoint(path: Path, checkpoint: Mapping[str, Any]) -> None:
    content = io.BytesIO()  # torch reports a full disk as an obscure RuntimeError
    torch.save(checkpoint, content)
    write_bytes(path, content.getvalue())


def read_checkpoint(path: Path) -> tuple[Header, dict[str, Any]]:
    """The header and the whole checkpoint, on the CPU."""
    if path.is_dir():
        raise InputError("is a folder", _USE_OURS, path)
    content = io.BytesIO(read_bytes(path))
    try:
        with warnings.catch_warnings(action="ignore"):
            checkpoint = torch.load(content, map_location="cpu", weights_only=True)
    except Exception as error:  # torch raises a dozen kinds, by where the file goes wrong
        cause = "is damaged, or is not a checkpoint of tensors and plain values"
        raise InputError(cause, _USE_OURS, path) from error
    stored = checkpoint.get(_HEADER_KEY) if isinstance(checkpoint, dict) else None
    if not isinstance(stored, dict):
        raise InputError("is not an sgccca checkpoint", _USE_OURS, path)
    if stored.get("format") != FORMAT:
        cause = f"has format {stored.get('format')}, and this release reads format {FORMAT}"
        raise InputError(cause, "upgrade sgccca", path)
    parts = [stored.get(name) for name in ("settings", "run", "recipe")]
    parts.append(stored.get("history", {}))
    if not all(isinstance(part, dict) for part in [*parts, checkpoint.get("state_dict")]):
        raise InputError("lacks a part of its header, or its weights", _USE_OURS, path)
    return Header(str(stored.get("method")), *map(dict, parts)), checkpoint  # type: ignore[arg-type]


def load_method(path: Path | str, *, method: str | type | None = None, **changes: Any) -> Method:
    """The trained method in a checkpoint, on the CPU and ready for inference.

    Args:
        path: A `best.ckpt` or `last.ckpt` that `sgccca train` wrote.
        method: For a method of your own, its class or `"package.module:Class"`. A checkpoint holds
            only the method's name, and never chooses what is imported.
        **changes: Settings that replace the stored ones, such as `backend="torch"`.
    """
    header, checkpoint = read_checkpoint(Path(path))
    named = None if method is None else named_class(method)
    if named and named.name != header.method:
        fix = "give that method, or its checkpoint alone if it is built in"
        raise InputError(f"holds method {header.method}, not {named.name}", fix, path)
    try:
        model = build_method(named or method_class(header.method), header.settings | changes)
        weights = checkpoint["state_dict"].items()
        model.load_state_dict({str(k).removeprefix(_WEIGHT_PREFIX): v for k, v in weights})
    except InputError as error:
        raise error.at(error.file or path, error.line) from error
    except RuntimeError as error:
        detail = " ".join(str(error).split())[:200]
        fix = "leave the settings that shape the network as they were in training"
        raise InputError(f"its weights do not fit the model ({detail})", fix, path) from error
    if any(weight.isnan().any() for weight in model.parameters()):
        raise InputError("holds weights that are NaN", "train again at a lower learning rate", path)
    zero_vanished_weights(model)
    return model.eval()


@torch.no_grad()
def zero_vanished_weights(method: Method) -> None:
    """They change no result, but their products are denormal, which a CPU is very slow at."""
    for weight in method.parameters():
        weight.masked_fill_(weight.abs() < _VANISHED, 0)
