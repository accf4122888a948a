"""Scripted walks in front of four exact cameras, as tables that a `Tracker` takes."""

import numpy as np
import pandas as pd

from sgccca import Camera, Tracker
from sgccca.metrics.tracking import count_labelled_boxes
from sgccca.pipeline.runner import Runner
from sgccca.tracking.building import chosen_tracker
from sgccca.tracking.run import track_recording

SIZE = 1280, 720


def _projection(angle):
    centre = np.array([11 * np.cos(angle), 11 * np.sin(angle), 4.0])
    ahead = -centre / np.linalg.norm(centre)
    right = np.cross(ahead, [0, 0, 1])
    right /= np.linalg.norm(right)
    rotation = np.stack([right, np.cross(ahead, right), ahead])
    lens = np.array([[900, 0, 640], [0, 900, 360], [0, 0, 1]])
    return lens @ np.column_stack([rotation, -rotation @ centre])


PROJECTIONS = {name: _projection(0.4 + k * np.pi / 2) for k, name in enumerate("abcd")}
CAMERAS = [Camera(name, SIZE, projection=matrix) for name, matrix in PROJECTIONS.items()]


def tracker(**settings):
    return Tracker(CAMERAS, **{"units_per_metre": 1} | settings)


def circling(radius, phase=0.0, speed=1.0):
    def path(time):
        return radius * np.exp(1j * (phase + speed * time / radius))

    return path


CROWD = [circling(1.2), circling(2.6, 2, -1), circling(4, 4)]


def walks(paths=CROWD, seconds=8, fps=10, noise=0.005, seed=0):
    """A path maps seconds to x + iy in metres, and to NaN while its person is away."""
    frame, rng, views = np.arange(round(seconds * fps)), np.random.default_rng(seed), []
    for person, path in enumerate(paths):
        place = path(frame / fps) + 0j
        for name, matrix in PROJECTIONS.items():
            points = (
                np.stack([place.real, place.imag, 0 * frame + z, 0 * frame + 1]) for z in (0, 1.7)
            )
            (u, bottom), (_, top) = ((p := matrix @ point)[:2] / p[2] for point in points)
            height = bottom - top
            box = np.stack([u - 0.16 * height, top, 0.32 * height, height])
            box += noise * height * rng.normal(size=box.shape)
            columns = {
                "frame": frame,
                "camera": name,
                **dict(zip("xywh", box.round(2), strict=True)),
            }
            views.append(
                pd.DataFrame(columns).assign(who=person, true_x=place.real, true_y=place.imag)
            )
    return pd.concat(views).dropna().sort_values(["frame", "camera", "x"], ignore_index=True)


def looks(table, noise=0.5, seed=0):
    """Features with a look for each person and a bias for each camera."""
    rng = np.random.default_rng(seed)
    person, camera = rng.normal(size=(20, 32)), rng.normal(size=(4, 32))
    clean = person[table["who"]] + camera[table["camera"].map("abcd".index)]
    return clean + noise * rng.normal(size=clean.shape)


def idf1(rows):
    camera = pd.factorize(rows["camera"])[0]
    frame, who = rows["frame"].to_numpy(), rows["who"].to_numpy()
    return count_labelled_boxes(frame, camera, who, rows["track"].fillna(-1).to_numpy(int)).values[
        "idf1"
    ]


def simulated_idf1(recording):
    runner, table = Runner(), recording.table
    answers = runner.stream(runner.batches(recording))
    track = track_recording(chosen_tracker(), recording, answers)["label"]
    frame, camera, who = table["frame"].to_numpy(), table["camera"].to_numpy(), recording.identity
    return count_labelled_boxes(frame, camera, who.numpy(), track).values["idf1"]


def tracks_of(rows, person):
    return set(rows.loc[rows["who"] == person, "track"].dropna())
