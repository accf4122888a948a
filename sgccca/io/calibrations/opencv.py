"""OpenCV's `FileStorage`, ROS's `camera_info`, and any file that uses their words.

The entries stand at the top of the file, or once for each camera in a mapping or a list.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from sgccca.errors import warn
from sgccca.geometry.lenses import FISHEYE_TERMS
from sgccca.io.calibrations.fields import Fields, checked, listed, names_in
from sgccca.io.calibrations.lens_models import is_wide_lens, names_fisheye
from sgccca.io.calibrations.record import Calibration, Entry, camera_matrix
from sgccca.io.settings import Setting

# What people call each quantity, as `column_key` spells it. An earlier name wins.
NAMES = {
    "homography": ("homography", "h", "homographymatrix"),
    "projection": ("projection", "p", "projectionmatrix"),
    "K": ("k", "cameramatrix", "intrinsic", "intrinsics", "intrinsicmatrix", "mtx"),
    "R": ("r", "rotation", "rotationmatrix", "rvec", "rotationvector"),
    "tvec": ("tvec", "t", "translation", "translationvector"),
}
DISTORTION = (
    *("distortion", "distortioncoefficients", "distcoeffs", "dist", "d", "kc"),
    r"(lens|camera)?dist(ortions?)?(co?ef+(icient)?s?|param(eter)?s|matrix|vector)?",
)
SIZES = (
    "(image|img|frame|camera)(size|resolution)|resolution|dim",
    "(image|img|frame)width",
    "(image|img|frame)height",
)
_POSE = "rt|extrinsics?(matrix)?|w2c|world(to|2)cam(era)?"
_TERMS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6", "s1", "s2", "s3", "s4")
_GROUPS = r"(in|ex)trinsics?|distortion|lens"
_MODEL = ("(distortion|lens)model", "distortiontype", "(is)?fisheye(model)?", "(camera)?model")
# ROS's rectification, and the settings that OpenCV's calibration sample records.
_HARMLESS = (
    r"rectificationmatrix|nr?of?frames|nframes|board(width|height|size)|(square|marker)size|flags"
    r"|(fix)?aspectratio|extrinsicparameters|(image|grid)points"
)


def cameras(root: Setting) -> list[Entry]:
    if _holds_camera(root):
        return [Entry((), partial(_read_whole, root))]
    group = (Fields(root).find("cam(era)?s") if root.is_mapping else None) or root
    members = group.entries() if group.is_mapping else dict(enumerate(group.items()))
    return [
        Entry(
            (*names_in(member, "(cam(era)?)?name", "(cam(era)?)?id"), str(key)),
            partial(_read_whole, member),
        )
        for key, member in members.items()
        if _holds_camera(member)
    ]


def read_fields(fields: Fields) -> Calibration:
    """Takes whatever has one of the usual names."""
    fields.unfold(_GROUPS)
    recipe = fields.find("dim") is not None
    scalar_h = (h := fields.find("h")) is not None and h.is_text
    size = fields.size(SIZES[0], SIZES[1] + "|w" * scalar_h, SIZES[2] + "|h" * scalar_h)
    found = {quantity: fields.matrix(quantity, *names) for quantity, names in NAMES.items()}
    fields.take(*NAMES["R"])  # tools often save a rotation in both its forms
    if found["R"] is None and found["tvec"] is None:
        found["R"], found["tvec"] = _other_pose(fields)
    for binning in ("binningx", "binningy"):  # ROS's, where they change nothing
        fields.take_if(binning, lambda entry: entry.number() <= 1)
    fields.take_if("roi", lambda entry: not Fields(entry).numbers("x_offset", "y_offset").any())
    if found["K"] is None and fields.find("fx"):
        found["K"] = camera_matrix(*fields.numbers("fx", "fy", "cx", "cy"))
    calibration = Calibration(size, **found) | read_lens(fields)  # type: ignore[arg-type]
    terms = 0 if calibration.distortion is None else len(calibration.distortion)
    if recipe and calibration.fisheye is None and terms == FISHEYE_TERMS:
        warn(
            f"{fields.owner.file}: DIM, K and four terms are what scripts for cv2.fisheye save, so "
            "the lens is taken for a fisheye; to confirm or deny that, add a distortion_model there"
        )
        calibration = replace(calibration, fisheye=True)
    if calibration.K is None:
        return calibration
    calibration = replace(calibration, size=size or fields.size("size", "width", "height"))
    if calibration.projection is None:
        return calibration
    if calibration.projection[2, :2].any() and calibration.tvec is None:  # P holds the pose
        return replace(calibration, R=None)
    # Beside K, ROS's P and R belong to the rectified picture, and say nothing of the world.
    return replace(
        calibration, projection=None, R=None if calibration.tvec is None else calibration.R
    )


def read_lens(fields: Fields) -> Calibration:
    """The terms, as one list, as MATLAB's two or one by one, and the model that they belong to."""
    fields.unfold("|".join(DISTORTION))
    model = fields.take_if(".*(type|model|lens|projection)", is_wide_lens) or fields.take(*_MODEL)
    fisheye = names_fisheye(model) if model else None
    if other := fields.take(*_MODEL):  # one names the projection, and one the lens
        fisheye = names_fisheye(other) or fisheye
    terms = fields.matrix("distortion", *DISTORTION, "coef+(icient)?s")
    if terms is None and (radial := fields.take("radial(distortion)?")):
        k1, k2, *k3 = listed(radial, 2 if radial.array().size == 2 else 3)
        tangential = fields.take("tangential(distortion)?")
        terms = np.array([k1, k2, *(listed(tangential, 2) if tangential else (0, 0)), *k3])
    if terms is None and fields.find("k1"):
        names = ("k1", "k2", "k3", "k4") if fisheye else _TERMS
        terms = np.array([fields.numbers(name)[0] if fields.find(name) else 0 for name in names])
    return Calibration(distortion=terms, fisheye=fisheye)


def _other_pose(fields: Fields) -> tuple[np.ndarray | None, np.ndarray | None]:
    """[R | t] as one matrix, or `calibrateCamera`'s lists if they hold a single view."""
    if found := fields.take_if(_POSE, lambda entry: checked(entry.array(), "pose", entry).size):
        pose = checked(found.array(), "pose", found)
        return pose[:3, :3], pose[:3, 3]
    if fields.find("tvecs") and (found := fields.take_if("rvecs", lambda e: e.array().size == 3)):
        return checked(found.array(), "R", found), fields.matrix("tvec", "tvecs")
    return None, None


def _read_whole(entry: Setting) -> Calibration:
    fields = Fields(entry)
    calibration = read_fields(fields)
    fields.finish(_HARMLESS)
    return calibration


def _holds_camera(entry: Setting) -> bool:
    """Whether something under a usual name is a matrix, and not another format's group or word."""
    if not entry.is_mapping:
        return False
    fields = Fields(entry)
    fields.unfold(_GROUPS)
    found = [fields.find(*names) for names in (*NAMES.values(), DISTORTION, [_POSE])]
    return bool(fields.find("fx") and fields.find("cx")) or any(
        "data" in value.entries()
        if value.is_mapping
        else not value.is_text and not any(item.is_mapping for item in value.items())
        for value in found
        if value
    )
