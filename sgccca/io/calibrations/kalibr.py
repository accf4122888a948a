"""Kalibr's camchain. `T_cn_cnm1` leads from each camera to the next, so the world is cam0's.

Without it, `T_cam_imu` is used. A camera is found as `cam0` or by its topic.
"""

import re
from functools import partial

import numpy as np

from sgccca.io.calibrations.fields import Fields, keys_of, listed, names_in
from sgccca.io.calibrations.lens_models import (
    GRID,
    RADIUS,
    brown_conrady,
    field_of_view_lens,
    fitted,
    unified,
)
from sgccca.io.calibrations.record import Calibration, Entry, camera_matrix
from sgccca.io.settings import Setting

_PROJECTIONS = {"pinhole": 0, "omni": 1, "eucm": 2, "ds": 2}  # and their terms before fu fv pu pv
_DISTORTIONS = {"none": 0, "radtan": 4, "equidistant": 4, "equi": 4, "fov": 1}
_OWN_KEYS = {"intrinsics", "cameramodel", "distortioncoeffs"}
_HARMLESS = "camoverlaps|rostopic|timeshiftcamimu|tcncnm1|tcamimu|timucam|linedelay"


def cameras(root: Setting) -> list[Entry]:
    numbered = {
        int(number[1]): camera
        for key, camera in (root.entries() if root.is_mapping else {}).items()
        if (number := re.fullmatch(r"cam(\d{1,9})", key)) and camera.is_mapping
    }
    if not any(keys >= _OWN_KEYS or "tcncnm1" in keys for keys in map(keys_of, numbered.values())):
        return []
    return [Entry(_names(numbered[n]), partial(_read, numbered, n)) for n in sorted(numbered)]


def _names(camera: Setting) -> tuple[str, ...]:
    """Its own, and the one in its topic: `left` in /left/image_raw."""
    topic = "".join(names_in(camera, "rostopic")).split("/")
    return camera.name, *topic[-2:-1]


def _read(chain: dict[int, Setting], number: int) -> Calibration:
    fields = Fields(chain[number])
    lens, pose = _lens(fields), _pose(chain, number)
    fields.finish(_HARMLESS)
    return (
        lens if pose is None else lens | Calibration(R=pose[:3, :3], tvec=pose[:3, 3], metric=True)
    )


def _pose(chain: dict[int, Setting], number: int) -> np.ndarray | None:
    """[4, 4] world to camera. Without any link between the cameras, the world is the IMU's."""

    def transform(camera: int, key: str) -> np.ndarray | None:
        found = Fields(chain[camera]).matrix("pose", key) if camera in chain else None
        return None if found is None else np.vstack([found[:3], [0, 0, 0, 1]])

    if len(chain) == 1:  # one camera's lens, calibrated on its own
        return None
    if not any("tcncnm1" in keys_of(camera) for camera in chain.values()):
        inverse = transform(number, "timucam")
        return transform(number, "tcamimu") if inverse is None else np.linalg.inv(inverse)
    pose = np.eye(4)
    for camera in range(min(chain) + 1, number + 1):
        if (step := transform(camera, "tcncnm1")) is None:
            raise chain[number].error(
                f"cannot be placed, because there is no T_cn_cnm1 for cam{camera}",
                "keep every camera of the chain in the file",
            )
        pose = step @ pose
    return pose


def _lens(fields: Fields) -> Calibration:
    projection = _choice(fields.need("camera_model"), _PROJECTIONS)
    model = _choice(fields.need("distortion_model"), _DISTORTIONS)
    *shape, fu, fv, pu, pv = listed(fields.need("intrinsics"), _PROJECTIONS[projection] + 4)
    given = fields.take("distortioncoeffs")
    if given and model == "radtan" and projection == "pinhole" and given.array().size == 5:
        terms = listed(given, 5)  # with k3, as programs that borrow the layout write it
    else:
        terms = listed(given, _DISTORTIONS[model]) if given and model != "none" else np.zeros(4)
    K, fisheye = camera_matrix(fu, fv, pu, pv), model.startswith("equi")
    if projection == "pinhole" and model != "fov":
        return Calibration(fields.size("resolution"), K, terms, fisheye)
    if fisheye or (size := fields.size("resolution")) is None:
        raise fields.owner.error(
            f"has the model {projection}-{model}, with no resolution or with terms that it lacks",
            "restore the file that Kalibr wrote",
        )
    if model == "fov":
        return fitted(GRID, field_of_view_lens(terms[0]), K, size, fields.owner)
    seen = brown_conrady(_projected(projection, shape), terms[:2], *terms[2:])
    return fitted(GRID, seen, K, size, fields.owner)


def _projected(projection: str, shape: list[float]) -> np.ndarray:
    """Where each model shows `GRID` (Usenko et al. 2018, Sec. 2)."""
    distance = np.hypot(RADIUS, 1)
    if projection == "omni":
        return GRID / (1 + shape[0] * distance)
    if projection == "eucm":
        return unified(*shape)
    xi, alpha = shape
    shifted = xi * distance + 1
    return GRID / (alpha * np.hypot(RADIUS, shifted) + (1 - alpha) * shifted)


def _choice(setting: Setting, choices: dict[str, int]) -> str:
    if (name := setting.text().lower()) not in choices:
        raise setting.error(f'is "{name[:40]}"', f"Kalibr's models are {', '.join(choices)}")
    return name
