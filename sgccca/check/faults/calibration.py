"""A calibration in another tool's convention, or that belongs to another camera."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import rq

from sgccca.calibrate.views import View
from sgccca.check.evidence import Correction, Evidence
from sgccca.check.faults.registry import fault

_OPENGL = np.diag([1.0, -1, -1])  # from its camera's axes to OpenCV's

# From the R and t that were given to the true ones; and the kind, the cause and the fix.
_POSES = [
    (
        lambda r, t: (r.T, -r.T @ t),
        "inverted_pose",
        "its pose is inverted: R and t lead from the camera to the world",
        "give the transpose of R, and as t minus that transpose times t",
    ),
    (
        lambda r, t: (r, -r @ t),
        "position_as_t",
        "its t holds the camera's position C",
        "give t = -R C",
    ),
    (
        lambda r, t: (r.T, t),
        "transposed_rotation",
        "its R is transposed, as MATLAB's older functions have it",
        "exchange the rows and columns of R, and keep t",
    ),
    (
        lambda r, t: (_OPENGL @ r, _OPENGL @ t),
        "opengl_axes",
        "its axes are OpenGL's and Blender's: y points up, and it looks along -z",
        "change the signs of the second and third rows of R and t",
    ),
    (
        lambda r, t: (_OPENGL @ r.T, -_OPENGL @ r.T @ t),
        "opengl_axes",
        "R and t lead from the camera to the world, with OpenGL's and Blender's axes",
        "transpose R and change the signs of its second and third rows; as t give minus that R "
        "times t",
    ),
]


@fault()
def other_pose(view: View, _: Evidence) -> Iterator[Correction]:
    camera, floor = view.rig.camera(0), view.rig.floor[0].numpy()
    if camera.projection is None:
        return
    projection, lens = np.asarray(camera.projection), camera.intrinsics
    if lens is None:
        lens = rq(projection[:, :3])[0]
        lens = lens * np.sign(lens.diagonal())
    pose = np.linalg.solve(np.asarray(lens), projection @ floor)
    pose /= np.cbrt(np.linalg.det(pose[:, :3]))
    for change, kind, cause, fix in _POSES:
        new = lens @ np.column_stack(change(pose[:, :3], pose[:, 3])) @ np.linalg.inv(floor)
        yield Correction(
            view.recalibrated(replace(camera, homography=None, projection=new)), kind, cause, fix
        )


@fault()
def inverted_homography(view: View, _: Evidence | None = None) -> Iterator[Correction]:
    if (camera := view.rig.camera(0)).projection is None:
        yield Correction(
            view.recalibrated(
                replace(camera, homography=np.linalg.inv(np.asarray(camera.homography)))
            ),
            "inverted_homography",
            "its homography is inverted: it maps the ground to the image",
            "give the inverse matrix, which maps the image to the ground",
        )


@fault()
def transposed_homography(view: View, _: Evidence) -> Iterator[Correction]:
    if (camera := view.rig.camera(0)).projection is None:
        yield Correction(
            view.recalibrated(replace(camera, homography=np.asarray(camera.homography).T)),
            "transposed_homography",
            "its homography is transposed, as MATLAB's projective2d has it",
            "exchange its rows and columns",
        )


@fault(factor=1.05)
def lens_applied_twice(view: View, _: Evidence) -> Iterator[Correction]:
    if view.rig.has_lens[0]:
        yield Correction(
            view.recalibrated(replace(view.rig.camera(0), distortion=None, fisheye=False)),
            "lens_applied_twice",
            "its pictures are already undistorted, so its lens is undone twice",
            "remove distortion from its calibration",
        )


@fault(factor=2, relative=True)
def swapped_cameras(view: View, rig: Evidence) -> Iterator[tuple[Correction, ...]]:
    def under(own: View, other: View) -> Correction:
        why = "the boxes of each fit the calibration of the other"
        return Correction(
            replace(own, rig=replace(other.rig, names=own.rig.names)),
            "swapped_cameras",
            f'it is swapped with camera "{other.name}": {why}',
            "exchange the two names in rig.yaml, or in the detections",
            {"other": other.name},
        )

    for name in sorted(rig.views.keys() - {view.name}, key=lambda k: (rig.quality[k], k))[:4]:
        yield under(view, rig.views[name]), under(rig.views[name], view)
