"""The map of a page or a video: its extent, its cameras and their views, and the site's shapes."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sgccca.geometry.person import full_projection
from sgccca.geometry.projective import camera_centre
from sgccca.geometry.rig import Rig
from sgccca.pipeline.replay import GROUND_COLUMNS
from sgccca.site import Site
from sgccca.site.layout import mapped

_STRAYS = 0.1  # the share of the places, at each side, that cannot widen the map by much
_REACH = 0.75  # spans of the others, beyond which a place, a camera or a corner is left off
_SMALLEST = 3.0  # metres


def ground_maps(rig: Rig, site: Site, boxes: pd.DataFrame) -> list[dict[str, Any]]:
    """One for each of the rig's places, which fits the plan, or else the people of these boxes.

    Points are in `ground_x` and `ground_y`. `to_map` [2, 3] leads from there to the map, whose y
    runs down, and in whose units `middle` and `size` are. `cameras` has None for another place's.
    """
    names, maps = np.array(rig.places), []
    middle = mapped(
        np.linalg.inv(site.to_map), np.array([site.plan.size if site.plan else (0, 0)]) / 2
    )
    for name in dict.fromkeys(rig.places) if rig.has_homography.any() else ():
        has_plan = bool(site.plan) and (len({*names}) == 1 or rig.place_of(middle)[0] == name)
        people = boxes.loc[names[boxes["camera"]] == name, GROUND_COLUMNS].dropna().to_numpy()
        if len(people) or has_plan:
            drawn = _map(rig, site if has_plan else replace(site, plan=None), people)
            cameras = [
                own if here else None
                for own, here in zip(drawn["cameras"], names == name, strict=True)
            ]
            maps.append(drawn | {"name": name, "cameras": cameras, "on_plan": bool(has_plan)})
    return maps


def _map(rig: Rig, site: Site, people: np.ndarray) -> dict[str, Any]:
    origin, shapes, to_map = rig.origin[0].numpy(), site.drawing(), site.to_map
    places = camera_centre(full_projection(rig))[:, :2].numpy() + origin
    if site.plan:
        low, high = np.zeros(2), np.array(site.plan.size, float)
    else:
        rings = [*shapes["area"], *(ring for zone in shapes["zones"].values() for ring in zone)]
        fixed = np.vstack([places, *rings, *site.lines.values()])
        low, high = _extent(mapped(to_map, people), mapped(to_map, fixed))
    middle, size = (low + high) / 2, high - low
    # The map takes the shape of the window, so fields of view must reach well beyond the people.
    square = middle + 2 * size.max() * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    square = mapped(np.linalg.inv(to_map), square)
    near = (abs(mapped(to_map, places) - middle) <= 0.55 * size).all(1)
    cameras = [
        {
            "place": places[index].round(2).tolist() if near[index] else None,
            "exact": bool(rig.has_projection[index]),
            "view": (_field_of_view(rig, index, square - origin) + origin).round(2).tolist(),
        }
        for index in range(len(rig))
    ]
    extent = {"middle": middle.tolist(), "size": size.tolist(), "to_map": to_map[:2].tolist()}
    return extent | {"cameras": cameras} | shapes


def _extent(people: np.ndarray, fixed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[2] the lowest and the highest corner, of the bulk of the people and what is near them."""
    low, high = np.quantile(people, [_STRAYS, 1 - _STRAYS], axis=0, method="nearest")
    reach = _REACH * max((high - low).max(), _SMALLEST)
    points = np.vstack([people, fixed])
    shown = np.vstack(
        [low, high, points[((points >= low - reach) & (points <= high + reach)).all(1)]]
    )
    middle, half = (
        (shown.min(0) + shown.max(0)) / 2,
        np.maximum(np.ptp(shown, axis=0), _SMALLEST) / 2,
    )
    return middle - half, middle + half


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
