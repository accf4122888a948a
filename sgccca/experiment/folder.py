"""An output folder belongs to one run: it is locked, and only that same run may resume in it."""

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from sgccca.errors import InputError, warn
from sgccca.utils import files

if TYPE_CHECKING:  # it imports torch, which --help does not need
    from sgccca.methods.checkpoint import Header

_FEATURES = "checksum of features"


def is_first_process() -> bool:
    """Of DDP's processes, whether Lightning, torchrun or Slurm started them."""
    if "RANK" not in os.environ and os.environ.get("NODE_RANK", "0") != "0":
        return False
    ranks = (os.environ[key] for key in ("RANK", "LOCAL_RANK", "SLURM_PROCID") if key in os.environ)
    return next(ranks, "0") == "0"


def locked(folder: Path) -> AbstractContextManager[None]:
    return files.locked(folder, "output_dir") if is_first_process() else nullcontext()


def resume_point(folder: Path, header: "Header", train: bool) -> Path | None:
    """The last checkpoint of this same run, if the folder has one. Another run's is an error."""
    from sgccca.methods.checkpoint import read_checkpoint

    last, best = folder / "last.ckpt", folder / "best.ckpt"
    stored = {path: read_checkpoint(path)[0] for path in (last, best) if path.exists()}
    if stored and not train:
        fix = "choose another output_dir, so that its results are kept"
        raise InputError("holds a training run", fix, folder)
    for path, before in stored.items():
        _require_same_run(before, header, path)
    if last not in stored:
        return None
    if header.recipe.keys() - stored[last].recipe.keys():
        warn(
            f"{last} is of an earlier release, which did not record the calibration, the features "
            "or the starting weights; if any of them has changed, choose another output_dir"
        )
    code = stored[last].history.get("software") or {"version": "0.2 or earlier"}
    if code != header.history["software"]:
        earlier = ", ".join(f"{key} {value}" for key, value in code.items() if value)
        warn(f"the training was begun with other code ({earlier})")
    print(f"Resuming from {last}", file=sys.stderr)
    return last


def _require_same_run(before: "Header", now: "Header", path: Path) -> None:
    for part in ("run", "settings", "recipe"):
        stored = dict(getattr(before, part))
        if before.recipe.get(_FEATURES) == now.recipe[_FEATURES]:
            stored.pop("features", None)  # releases differ in what they call the same ones
        for key, value in getattr(now, part).items():
            if stored.get(key, value) != value:
                raise InputError(
                    f"belongs to a run whose {_difference(key, stored[key], value)}",
                    "resume it with its own arguments and data, or choose another output_dir",
                    path,
                )


def _difference(key: str, before: object, now: object) -> str:
    """In words, at the innermost key.

    >>> _difference("training", {"size": 1, "lr": 0.1}, {"size": 1, "lr": 0.2})
    'training.lr is 0.1, not 0.2'
    """
    if isinstance(before, dict) and isinstance(now, dict):
        for inner in before | now:
            if before.get(inner) != now.get(inner):
                return _difference(f"{key}.{inner}", before.get(inner), now.get(inner))
    return f"{key} is {before}, not {now}"
