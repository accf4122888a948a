"""Where results and weights come from: which code made them, and which scenes they have seen."""

import inspect
import subprocess
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from sgccca.core.recording import BOX_COLUMNS, Recording
from sgccca.datamodules import Splits
from sgccca.errors import warn
from sgccca.methods import Method
from sgccca.methods.base import is_built_in
from sgccca.methods.checkpoint import Header


def software(method: Method) -> dict[str, str | None]:
    """sgccca's version and commit, and the commit of a method of the user's own."""
    found = {"version": version("sgccca"), "commit": _commit(Method)}
    return found if is_built_in(method) else found | {"method_commit": _commit(type(method))}


def _commit(cls: type) -> str | None:
    """Of the git checkout that tracks the class's file, with "-dirty" if it has changes."""
    try:
        file = Path(inspect.getfile(cls))
        _git(file.parent, "ls-files", "--error-unmatch", file.name)  # not merely in a .venv there
        return _git(file.parent, "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*")
    except (OSError, TypeError, subprocess.SubprocessError):
        return None


def _git(folder: Path, *words: str) -> str:
    command = ["git", "--no-optional-locks", *words]
    return subprocess.check_output(
        command, cwd=folder, stderr=subprocess.DEVNULL, text=True, timeout=20
    ).strip()


def history(
    method: Method, splits: Splits, rig: str | None, start: Header | None
) -> dict[str, Any]:
    """For a checkpoint's header. Weights that `start` from others have seen their scenes too."""
    seen = {
        "train": scene_keys(splits.train if method.trainable else []),
        "val": scene_keys(splits.val),
    }
    before = start.history if start else {}
    seen = {part: torch.cat([keys, _seen(before, part)]).unique() for part, keys in seen.items()}
    return {"software": software(method), "rig": rig and Path(rig).resolve().name, **seen}


def scene_keys(recordings: Sequence[Recording]) -> Tensor:
    """[B] a number for each scene, from its frame and its boxes in any order.

    Checkpoints store these, so they must never change.

    >>> from sgccca import Camera, Rig
    >>> box = pd.DataFrame([dict(frame=7, camera=0, x=1.0, y=2.0, w=3.0, h=4.0)])
    >>> scene_keys([Recording(Rig.from_cameras([Camera("door", (9, 9))]), box)]).tolist()
    [-4746613244981714634]
    """
    keys: list[np.ndarray] = [np.zeros(0, np.uint64)]
    for recording in recordings:
        boxes = recording.table[["frame", *BOX_COLUMNS]].round().astype(np.int64)
        each = pd.util.hash_pandas_object(boxes, index=False)
        keys.append(each.groupby(boxes["frame"]).sum().to_numpy(np.uint64))  # modulo 2 ** 64
    return torch.from_numpy(np.concatenate(keys).view(np.int64))


def about_weights(stored: Header, run: dict[str, Any], splits: Splits) -> dict[str, Any]:
    """What a run must say of a checkpoint. If that has seen the test, the protocol says so."""
    trained_on = {key: stored.run.get(key) for key in ("setup", "protocol", "seed")}
    trained_on |= {"rig": rig} if (rig := stored.history.get("rig")) else {}
    test, found = scene_keys(splits.test), {"trained_on": trained_on}
    trained, selected = (
        int(torch.isin(test, _seen(stored.history, part)).sum()) for part in ("train", "val")
    )
    if trained:
        warn(
            f"the checkpoint was trained on {trained:,} of the {len(test):,} test frames, so the "
            "results say protocol trained_on_test"
        )
        return found | {"protocol": "trained_on_test"}
    same_setup = trained_on["setup"] == run["setup"]
    if not stored.history:
        selected = same_setup and trained_on["protocol"] == "paper"
    if selected and run["protocol"] != "paper":
        warn("the checkpoint was selected on these test data, so the results say protocol paper")
        return found | {"protocol": "paper"}
    if not same_setup:
        unknown = "other boxes of the test footage" if stored.history else "the test data"
        warn(
            f"the checkpoint was trained on setup {trained_on['setup']}; make sure that it has "
            f"not seen {unknown} of {run['setup']}"
        )
    return found


def _seen(history: dict[str, Any], part: str) -> Tensor:
    return history.get(part, torch.zeros(0, dtype=torch.int64))
