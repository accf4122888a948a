"""A small room with three cameras, its pictures, and a detector that knows people by colour."""

import numpy as np
import yaml

from tests.tracking.made import PROJECTIONS, SIZE

CAMERAS = "abc"
SHAPES = {
    "zones": {"till": [[1, -1], [4, -1], [4, 1], [1, 1]]},
    "lines": {"door": [[0, -4], [0, 4]]},
}
_SMALLER = 2  # the streams are sub-streams


def write_rig(folder, streams=(), **keys):
    cameras = {n: {"size": [*SIZE], "projection": PROJECTIONS[n].tolist()} for n in CAMERAS}
    for name, address in dict(streams).items():
        cameras[name]["stream"] = address
    folder.mkdir(exist_ok=True)
    content = {"cameras": cameras, "units_per_metre": 1} | SHAPES | keys
    (folder / "rig.yaml").write_text(yaml.safe_dump(content))
    return folder


def film(camera, places):
    """`places` has up to three people's x and y, by the colour channel that shows them."""
    picture = np.zeros((SIZE[1] // _SMALLER, SIZE[0] // _SMALLER, 3), np.uint8)
    for channel, (x, y) in list(places.items()):
        points = PROJECTIONS[camera] @ np.array([[x, y, 0, 1], [x, y, 1.7, 1]]).T
        (u, _), (bottom, top) = points[:2] / points[2] / _SMALLER
        half = 0.16 * (bottom - top)
        picture[round(top) : round(bottom), round(u - half) : round(u + half), channel] = 255
    return picture


def detect(pictures):
    return [[*filter(None, (_box(own[..., c] > 127) for c in range(3)))] for own in pictures]


def _box(mask):
    x, y = np.flatnonzero(mask.any(0)), np.flatnonzero(mask.any(1))
    return [x[0], y[0], x[-1] + 1, y[-1] + 1, 0.9] if len(x) else None
