"""EPFL's Terrace at three frames a second, with its pictures, and through a real detector."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from sgccca.core.recording import Recording
from sgccca.errors import InputError
from sgccca.io.epfl import terrace
from sgccca.io.ground_truth import true_identities
from sgccca.io.own_rig import read_rig, read_rig_config

# Frame n of the rig `Terrace-3fps` has exactly the boxes of this frame of the published videos:
# 9, 14, 24, 34, 39, ..., which are three of every five at 5 frames a second.
_PUBLISHED_FRAMES = 5 * (5 * np.arange(601) // 3) + 9
_FPS = 3.0


def terrace_video(root: Path) -> Recording:
    """The 577 frames in which two cameras see one person.

    They come from the rig `Terrace-3fps`, which has OSNet features, or else from the published
    videos, whose frame numbers they then keep.
    """
    folder = Path(root) / "Terrace-3fps"
    if folder.is_dir():
        return _read(folder, labelled=True).with_shared_people()
    recording = terrace(root)
    if absent := [name for name in recording.rig.names if name not in recording.footage]:
        raise InputError(
            f"has neither the rig {folder.name} nor the video terrace1-{absent[0]}.avi",
            "download terrace1-c0.avi to terrace1-c3.avi into it from "
            "https://www.epfl.ch/labs/cvlab/data/data-pom-index-php/ and pass encoder=SPEC",
            root,
        )
    return replace(recording.at_frames(_PUBLISHED_FRAMES), name="EPFL-Terrace at 3 fps")


def terrace_detr(root: Path) -> Recording:
    """The same 577 frames with every box of the rig `Terrace-detr`, however low its score.

    Its boxes are DETR's, and get their identities from those of `Terrace-3fps`.
    """
    found_in, labelled_in = (Path(root) / name for name in ("Terrace-detr", "Terrace-3fps"))
    for folder in (found_in, labelled_in):
        if not folder.is_dir():
            fix = "set data.root to a folder that has it; it has no public address"
            raise InputError(f"has no rig {folder.name}", fix, root)
    truth = terrace_video(root)
    found = _read(found_in, labelled=False).at_frames(truth.frames)
    if found.rig.names != truth.rig.names:
        fix = f"list them as {', '.join(truth.rig.names)}"
        raise InputError(f"its cameras are not those of {labelled_in.name}", fix, found_in)
    return replace(found, identity=true_identities(found, truth))


def _read(folder: Path, labelled: bool) -> Recording:
    config = read_rig_config(folder)
    return read_rig(replace(config, fps=config.fps or _FPS), labelled=labelled)
