"""Which points of the floor lie within an outline."""

import numpy as np
import shapely
import torch

from sgccca.errors import InputError
from sgccca.geometry.outline import Outline
from sgccca.geometry.projective import transform
from sgccca.geometry.rig import Rig

_PIECES = 256  # of an outline's length, so that its straight edges follow a lens's bend


def on_ground(area: Outline, rig: Rig) -> np.ndarray:
    """[K, 2] its edge in `ground_x` and `ground_y`, without what lies beyond the horizon."""
    if area.camera is None:
        return np.array(area.corners, float)
    edge = torch.from_numpy(_fine_edge(area))
    ground = rig.to_ground(edge, torch.full((len(edge),), rig.names.index(area.camera)))
    return (ground[ground.isfinite().all(1)] + rig.origin[0]).numpy()


def _fine_edge(area: Outline) -> np.ndarray:
    polygon = shapely.Polygon(area.corners)
    return shapely.get_coordinates(polygon.segmentize(polygon.length / _PIECES))


def inside(area: Outline | None, rig: Rig, ground: np.ndarray) -> np.ndarray:
    """[N] whether each point lies in the area or on its edge. Without an area, every one does.

    `ground` [N, 2] is `ground_x` and `ground_y`, which include the rig's origin. NaN lies in no
    area. One in pixels holds the floor that the camera shows there, so it may pass the horizon.

    >>> from sgccca import Camera
    >>> rig = Rig.from_cameras([Camera("top", (640, 480), np.eye(3))], units_per_metre=100)
    >>> corner = Outline(((0, 0), (200, 0), (0, 200)), camera="top")
    >>> inside(corner, rig, np.array([[0.5, 0.5], [1.5, 1.5]])).tolist()
    [True, False]
    """
    if area is None:
        return np.ones(len(ground), bool)
    if area.camera is None:
        return shapely.intersects_xy(shapely.Polygon(area.corners), *ground.T)
    camera = rig.names.index(area.camera)
    if not rig.has_homography[camera]:
        cause = f'the area is drawn in camera "{area.camera}", which has no calibration'
        raise InputError(cause, "calibrate it, or draw the area in another camera")
    edge = _fine_edge(area)
    edge = rig.undistort(torch.from_numpy(edge), torch.full((len(edge),), camera)).numpy()
    pixels, w = transform(rig.homography[camera].inverse(), torch.tensor(ground) - rig.origin[0])
    drawn = shapely.Polygon(edge[np.isfinite(edge).all(1)])
    return shapely.intersects_xy(drawn, *pixels.numpy().T) & (w > 0).numpy()
