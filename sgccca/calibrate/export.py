"""Fitted and stated cameras as the matrices that a rig is written with."""

import numpy as np

from sgccca.calibrate import pinholes as model
from sgccca.calibrate.ground_frames import users_frame
from sgccca.calibrate.pinholes import Pinholes, states_lens
from sgccca.geometry.rig import Camera, Rig


def fitted_camera(rig: Rig, pinholes: Pinholes, index: int, frame: np.ndarray) -> Camera:
    """The fitted camera, in the given frame. A stated lens is kept as it was stated."""
    values, size = pinholes.values[index], rig.size[index].numpy()
    rotation, centre = model.pose(values, pinholes.pivot[index])
    focal = np.exp(values[model.FOCAL]) * size.max()
    intrinsics = np.diag([focal, focal * np.exp(values[model.ASPECT]), 1])
    intrinsics[:2, 2] = size / 2 + size.max() * values[[model.AXIS_U, model.AXIS_V]]
    projection = intrinsics @ np.column_stack([rotation, -rotation @ centre]) @ np.linalg.inv(frame)
    distortion = values[model.BARREL] * np.array([0.5, 0, 0, 0, 0, 1.5, 0, 0])
    if states_lens(rig)[index]:
        intrinsics, distortion = rig.intrinsics[index].numpy(), rig.distortion[index].numpy()
    return Camera(
        rig.names[index],
        (size[0], size[1]),
        projection=projection,
        intrinsics=intrinsics,
        distortion=distortion if distortion.any() else None,
    )


def stated_camera(rig: Rig, index: int) -> Camera:
    """The rig's own camera, back in the user's frame."""
    frame, has_lens = users_frame(rig), states_lens(rig)[index]
    homography = frame[np.ix_([0, 1, 3], [0, 1, 3])] @ rig.homography[index].numpy()
    projection = rig.projection[index].numpy() @ np.linalg.inv(frame)
    width, height = rig.size[index].tolist()
    return Camera(
        rig.names[index],
        (width, height),
        homography if rig.has_homography[index] else None,
        projection if rig.has_projection[index] else None,
        rig.intrinsics[index].numpy() if has_lens else None,
        rig.distortion[index].numpy() if rig.distortion[index].any() else None,
    )
