"""EPFL's Terrace at three frames a second, with its pictures."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from sgccca.core.recording import Recording
from sgccca.errors import InputError
from sgccca.io.epfl import terrace
from sgccca.io.own_rig import read_rig, read_rig_config

# Frame n of the rig `Terrace-3fps` has exactly the boxes of this frame of the published videos:
# 9, 14, 24, 34, 39, ..., which are three of every five at 5 frames a second.
_PUBLISHED_FRAMES = 5 * (5 * np.arange(601) // 3) + 9


def terrace_video(root: Path) -> Recording:
    """The 577 frames in which two cameras see one person.

    They come from the rig `Terrace-3fps`, which has OSNet features, or else from the published
    videos, whose frame numbers they then keep.
    """
    folder = Path(root) / "Terrace-3fps"
    if folder.is_dir():
        config = read_rig_config(folder)
        return read_rig(replace(config, fps=config.fps or 3.0), labelled=True).with_shared_people()
    recording = terrace(root)
    if absent := [name for name in recording.rig.names if name not in recording.footage]:
        raise InputError(
            f"has neither the rig {folder.name} nor the video terrace1-{absent[0]}.avi",
            "download terrace1-c0.avi to terrace1-c3.avi into it from "
            "https://www.epfl.ch/labs/cvlab/data/data-pom-index-php/ and pass encoder=SPEC",
            root,
        )
    return replace(recording.at_frames(_PUBLISHED_FRAMES), name="EPFL-Terrace at 3 fps")
