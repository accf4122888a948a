"""A place's `ground_map` in a fixed frame, for the heat map and the drawing tool."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import shapely
from PIL import Image
from shapely.geometry.base import BaseGeometry

from sgccca.geometry.rig import Rig
from sgccca.pipeline.replay import GROUND_COLUMNS
from sgccca.report.ground_map import ground_maps
from sgccca.site import Site
from sgccca.site.layout import PlacedPlan, mapped

_BORDER = 0.05  # of the longer side, around a map without a plan
_SMALL_PART = 0.3  # of a plan's side; where people use less, only the part around them is shown
_LONGEST = 1400  # pixels of the plan's picture


@dataclass(frozen=True, eq=False)
class FloorMap:
    """Its own coordinates run right and down from its corner, to 1,000 along the longer side."""

    place: str
    from_ground: np.ndarray  # [3, 3] affine
    size: tuple[float, float]
    plan: PlacedPlan | None
    cameras: dict[str, np.ndarray]  # [2] where those hang that are on it

    @classmethod
    def framed(cls, drawn: dict[str, Any], site: Site, rig: Rig, people: np.ndarray) -> Self:
        """One of `ground_maps`, with its people [N, 2]."""
        to_map, plan = np.vstack([drawn["to_map"], [0, 0, 1]]), site.plan
        middle, size = np.array(drawn["middle"]), np.array(drawn["size"])
        if not drawn["on_plan"]:
            plan, size = None, np.maximum(size + 2 * _BORDER * size.max(), size.max() / 4)
        elif len(people):
            low, high = np.quantile(mapped(to_map, people), [0.001, 0.999], axis=0)
            if (
                (high - low).max() < _SMALL_PART * size.max()
                and (low > 0).all()
                and (high < size).all()
            ):
                middle, size = (low + high) / 2, np.full(2, 1.5 * _SMALL_PART * size.max())
        scale = 1000 / size.max()
        shift = np.column_stack([np.eye(2), size / 2 - middle]) * scale
        from_ground = np.vstack([shift, [0, 0, 1]]) @ to_map
        cameras = {
            name: mapped(from_ground, np.array(own["place"])).clip(0, size * scale)
            for name, own in zip(rig.names, drawn["cameras"], strict=True)
            if own and own["place"]
        }
        return cls(drawn["name"], from_ground, (size[0] * scale, size[1] * scale), plan, cameras)

    @property
    def metre(self) -> float:
        return abs(np.linalg.det(self.from_ground)) ** 0.5

    def of(self, shape: BaseGeometry) -> BaseGeometry:
        """The part of a shape on the ground that is on the map."""
        moved = shapely.transform(shape, lambda points: mapped(self.from_ground, points))
        return moved & shapely.box(0, 0, *self.size)

    def picture(self) -> Image.Image | None:
        """The plan, cut or widened to the map."""
        if not self.plan:
            return None
        to_plan = self.plan.from_ground @ np.linalg.inv(self.from_ground)
        corners = mapped(to_plan, np.array([[0, 0], self.size]))
        shrink = min(_LONGEST / np.ptp(corners, axis=0).max(), 1)
        whole = self.plan.picture(max(round(max(self.plan.size) * shrink), 1))
        corners = (corners * whole.size / self.plan.size).round().astype(int)
        picture = Image.new("RGB", tuple(np.ptp(corners, axis=0).clip(1).tolist()), "white")
        picture.paste(whole, tuple((-corners[0]).tolist()))
        return picture

    def scale_bar(self) -> tuple[float, float]:
        """A round number of metres, and its length on the map."""
        lengths = np.outer(10.0 ** np.arange(-1, 7), [1, 2, 5]).ravel()
        metres = lengths[max(int(lengths.searchsorted(self.size[0] / 5 / self.metre)) - 1, 0)]
        return metres, metres * self.metre


def floor_maps(site: Site, rig: Rig, people: np.ndarray) -> Iterator[FloorMap]:
    """One for each of the rig's places that has the plan, or some of these points [N, 2]."""
    people = people if len(people) else rig.origin[:1].numpy()
    place = (
        rig.place_of(people) if len(set(rig.places)) > 1 else np.full(len(people), rig.places[0])
    )
    camera = pd.Series(place).map(rig.places.index)
    boxes = pd.DataFrame(people, columns=GROUND_COLUMNS).assign(camera=camera)
    for drawn in ground_maps(rig, site, boxes):
        yield FloorMap.framed(drawn, site, rig, people[place == drawn["name"]])
