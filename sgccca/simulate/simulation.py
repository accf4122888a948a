"""People, cameras and a detector, put together as a recording."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.random import Generator
from torch import Tensor

from sgccca.core.recording import FALSE_DETECTION, Recording
from sgccca.errors import require_between
from sgccca.geometry.rig import Rig
from sgccca.simulate.cameras import calibrated_rig, place_cameras, true_rig
from sgccca.simulate.conditions import Conditions, draw_conditions
from sgccca.simulate.detector import detect, draw_features
from sgccca.simulate.mistakes import Boxes
from sgccca.simulate.perturb import TrackNoise
from sgccca.simulate.silhouettes import Bodies, colour_features, draw_clothes
from sgccca.simulate.walking import People, walk


@dataclass(frozen=True, eq=False)
class Simulation:
    """A simulated recording, and the truth behind it."""

    recording: Recording  # its rig has the calibration errors
    conditions: Conditions
    rig: Rig  # the true cameras, with projections
    position: Tensor  # [rows, 2] metres, where each box's person stands; NaN for a false box
    paths: pd.DataFrame  # frame, id, ground_x, ground_y of everyone present, seen or not


def simulate(seed: int, frames: int = 100, preset: str = "mild", **overrides: Any) -> Recording:
    """A labelled recording in metres.

    People walk, pause, keep each other company, come and go, and an imperfect detector draws boxes
    around them. Rows are sorted by frame, camera and left edge, so their order says nothing about
    identities. `conditions.py` has the ranges from which `broad` and `varied` draw.

    The ground is one plane, and all cameras share one clock and one picture size. Without
    `steering`, people appear anywhere and slip past each other within a frame, so a tracker without
    features swaps them far more often than on real video. The features of `appearance` are random
    vectors with a tint for each camera, which test how a method weighs such evidence. Silhouettes
    are upright in the picture, so they do not suit rolled or overhead cameras.

    Args:
        seed: The same seed always gives the same recording.
        frames: How many to make.
        preset: "mild" is the defaults of `Conditions`; "broad" draws them anew for each seed;
            "detector" is "mild" with a real detector's scores and mistakes; "varied" is "broad"
            with many kinds of detector, and with overhead and rolled cameras; "room" is a small
            crowded one, and "sport" has two teams who run, both with the features of `colour`.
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

    camera = np.repeat(np.arange(len(views)), [len(boxes.frame) for boxes, _ in views])
    boxes = Boxes.concatenate(boxes for boxes, _ in views)
    order = np.lexsort([boxes.box[:, 0], camera, boxes.frame])  # rows say nothing about identities
    (frame, person, appearance, box, score), camera = boxes.take(order), camera[order]
    identity = np.where(person < 0, FALSE_DETECTION, people.identity[person])
    position = np.where(person[:, None] < 0, np.nan, people.position[person])

    embedding = None
    if (quality := conditions.appearance) is not None:
        features = draw_features(describing, appearance, camera, quality, conditions.feature_length)
        embedding = torch.from_numpy(features)
    if conditions.colours:
        embedding = torch.from_numpy(_colours(describing, views, people, conditions)[order])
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
    paths = pd.DataFrame({"frame": people.frame, "id": people.identity})
    paths["ground_x"], paths["ground_y"] = people.position.T
    return Simulation(recording, conditions, true_rig(cameras), torch.from_numpy(position), paths)


def _colours(
    rng: Generator, views: list[tuple[Boxes, Bodies]], people: People, conditions: Conditions
) -> np.ndarray:
    """The features of all cameras' boxes, one camera after another."""
    clothes = draw_clothes(rng, people.identity.max(initial=0) + 1, conditions.teams)
    features = []
    for boxes, bodies in views:
        noise = TrackNoise(
            rng, boxes.frame, boxes.appearance, conditions.lasting, conditions.correlation
        )
        features.append(colour_features(noise, boxes, bodies, clothes, conditions.cast))
    return np.concatenate(features)
