"""People, cameras and a detector, put together as a recording."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from sgccca.core.recording import FALSE_DETECTION, Recording
from sgccca.errors import require_between
from sgccca.geometry.rig import Rig
from sgccca.simulate.cameras import calibrated_rig, place_cameras, true_rig
from sgccca.simulate.conditions import Conditions, draw_conditions
from sgccca.simulate.detector import detect, draw_features
from sgccca.simulate.mistakes import Boxes
from sgccca.simulate.walking import walk


@dataclass(frozen=True, eq=False)
class Simulation:
    """A simulated recording, and the truth behind it."""

    recording: Recording  # its rig has the calibration errors
    conditions: Conditions
    rig: Rig  # the true cameras, with projections
    position: Tensor  # [rows, 2] metres, where each box's person stands; NaN for a false box


def simulate(seed: int, frames: int = 100, preset: str = "mild", **overrides: Any) -> Recording:
    """A labelled recording in metres.

    Args:
        seed: The same seed always gives the same recording.
        frames: How many to make.
        preset: "mild" is the defaults of `Conditions`; "broad" draws them anew for each seed;
            "detector" is "mild" with a real detector's scores and mistakes; "varied" is "broad"
            with many kinds of detector, and with overhead and rolled cameras.
        overrides: Any fields of `Conditions`.

    >>> simulate(0, frames=10, cameras=3).rig.names
    ('c0', 'c1', 'c2')
    """
    return simulate_with_truth(seed, frames, preset, **overrides).recording


def simulate_with_truth(
    seed: int, frames: int = 100, preset: str = "mild", **overrides: Any
) -> Simulation:
    """The recording that `simulate` gives, and what really happened in it."""
    require_between("seed", seed, 0)
    require_between("frames", frames, 1)
    # A stream for each part, so that overriding one part leaves the others as they were.
    streams = np.random.default_rng(seed).spawn(6)
    drawing, walking, placing, calibrating, detecting, describing = streams
    conditions = draw_conditions(drawing, preset, overrides)
    people = walk(walking, conditions, frames)
    cameras = place_cameras(placing, conditions)
    views = [detect(detecting, people, cameras, c, conditions) for c in range(conditions.cameras)]

    camera = np.repeat(np.arange(len(views)), [len(view.frame) for view in views])
    boxes = Boxes.concatenate(views)
    order = np.lexsort([boxes.box[:, 0], camera, boxes.frame])  # rows say nothing about identities
    (frame, person, look, box, score), camera = boxes.take(order), camera[order]
    identity = np.where(person < 0, FALSE_DETECTION, people.identity[person])
    position = np.where(person[:, None] < 0, np.nan, people.position[person])

    embedding = None
    if (quality := conditions.appearance) is not None:
        features = draw_features(describing, look, camera, quality, conditions.feature_length)
        embedding = torch.from_numpy(features)
    x, y, right, bottom = box.T
    table = {"frame": frame, "camera": camera, "x": x, "y": y, "w": right - x, "h": bottom - y}
    recording = Recording(
        calibrated_rig(calibrating, cameras, conditions),
        pd.DataFrame(table | ({"score": score} if conditions.scores else {})),
        torch.from_numpy(identity),
        embedding,
        name=f"simulation {seed}",
        encoder="simulated",
        fps=conditions.fps,
    )
    return Simulation(recording, conditions, true_rig(cameras), torch.from_numpy(position))
