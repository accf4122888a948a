"""The ground map: its extent, and each camera's place and field of view, in the user's frame."""

from typing import Any

import numpy as np

from sgccca.geometry.outline import Outline
from sgccca.geometry.person import full_projection
from sgccca.geometry.projective import camera_centre
from sgccca.geometry.rig import Rig
from sgccca.site import on_ground

_FARTHEST_CAMERA = 3.0  # radii of the people's area; a camera beyond would shrink them to a dot


def ground_map(rig: Rig, people: np.ndarray, area: Outline | None = None) -> dict[str, Any] | None:
    """`people` [N, 2] and the result are in metres from the user's origin."""
    people = people[np.isfinite(people).all(1)]
    if not len(people) or not rig.has_homography.any():
        return None
    origin = rig.origin[0].numpy()
    low, high = np.quantile(people, [0.005, 0.995], axis=0)
    radius = max((high - low).max() / 2, 1)
    places = camera_centre(full_projection(rig))[:, :2].numpy() + origin
    edge = on_ground(area, rig) if area else np.empty((0, 2))
    near, close = (
        abs(points - (low + high) / 2).max(1) < _FARTHEST_CAMERA * radius
        for points in (places, edge)
    )
    shown = np.vstack([low, high, places[near], edge[close]])
    low, high = shown.min(0), shown.max(0)
    middle, size = (low + high) / 2, np.maximum(high - low, 2)
    # The map takes the shape of the window, so fields of view must reach well beyond the people.
    square = middle + 2 * size.max() * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    cameras = [
        {
            "place": places[index].round(2).tolist() if near[index] else None,
            "exact": bool(rig.has_projection[index]),
            "view": (_field_of_view(rig, index, square - origin) + origin).round(2).tolist(),
        }
        for index in range(len(rig))
    ]
    extent = {"middle": middle.tolist(), "size": size.tolist()}
    return extent | {"cameras": cameras, "area": edge.round(2).tolist()}


def _field_of_view(rig: Rig, camera: int, polygon: np.ndarray) -> np.ndarray:
    """[K, 2] the part of a convex polygon that lies within the picture's four borders."""
    if not rig.has_homography[camera]:
        return polygon[:0]
    u, v, w = np.linalg.inv(rig.homography[camera].numpy())
    width, height = rig.size[camera].tolist()
    for border in (u, v, width * w - u, height * w - v):
        side, kept = polygon @ border[:2] + border[2], []
        for here in range(len(polygon)):
            if side[here - 1] * side[here] < 0:
                share = side[here] / (side[here] - side[here - 1])
                kept.append(polygon[here] + share * (polygon[here - 1] - polygon[here]))
            if side[here] >= 0:
                kept.append(polygon[here])
        polygon = np.reshape(kept, (-1, 2))
    return polygon
