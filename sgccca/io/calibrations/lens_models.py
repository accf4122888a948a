"""Other tools' lens models, as one of OpenCV's two."""

import re

import numpy as np

from sgccca.errors import warn
from sgccca.geometry.lenses import FISHEYE_TERMS, WIDEST_ANGLE
from sgccca.io.calibrations.record import Calibration
from sgccca.io.settings import Setting
from sgccca.io.tables.table import column_key

_FISHEYE = r"(opencv|cv2?|pinhole)?(fisheye|equi(distant)?|kannalabrandt[48]?|kb4?)"
_ORDINARY = (
    r"(opencv|full|simple|pinhole|perspective|standard|normal|none|plumbbob|rational|polynomial"
    r"|radtan|radial|tangential|brown|conrady|model)+\d*"
)
_OTHER = r".*(omni|fisheye|sphere|ucm|division|inverse|ftheta|scaramuzza|ocam).*|mei|ds|fov"
_UNNOTICED, _UNUSABLE = 0.5, 0.01  # errors of a fit: in pixels, and as a share of the picture
_SHARES = (1, 0.97, 0.9, 0.8, 0.7)  # of the picture, that a fit may be limited to
_LEAST_SOUND = 0.5  # of the picture; a model that folds within less is no lens
_MARGIN = 0.05  # of the picture: boxes reach a little beyond it

# [angles, directions, 2] normalised image points, from the axis out to `WIDEST_ANGLE`.
_TURNS = np.linspace(0, 2 * np.pi, 24, endpoint=False)
GRID = np.tan(np.linspace(0, WIDEST_ANGLE, 720)[1:, None, None]) * np.stack(
    [np.cos(_TURNS), np.sin(_TURNS)], 1
)
RADIUS = np.linalg.norm(GRID, axis=2, keepdims=True)


def names_fisheye(model: Setting, has_lens: bool = True) -> bool | None:
    """For the name of a lens model, or a flag `fisheye`. None, with a warning, if it is unknown.

    That is for a key such as `model`, which may name the make. An unknown model of a lens that
    the camera has is an error.
    """
    name = column_key(model.text()) if model.is_text else "?"
    is_flag = "fisheye" in model.name.lower()
    if re.fullmatch(_FISHEYE, name) or (is_flag and name in ("true", "yes", "1")):
        return True
    if re.fullmatch(_ORDINARY, name) or name in ("false", "no", "0"):
        return False
    is_about_lens = has_lens and re.search("distortion|lens", model.name.lower())
    if re.fullmatch(_OTHER, name) or (is_about_lens and model.is_text):
        raise model.error(
            f'is "{model.text()[:40]}", a lens model that is not read here',
            "calibrate with OpenCV's ordinary or fisheye model, or undistort the pictures",
        )
    warn(f'{model.file}: "{model.name}" names no known lens model, and is ignored')
    return None


def is_wide_lens(entry: Setting) -> bool:
    """Whether the value is the name of a lens model other than the ordinary one."""
    return entry.is_text and bool(re.fullmatch(f"{_FISHEYE}|{_OTHER}", column_key(entry.text())))


def field_of_view_lens(omega: float) -> np.ndarray:
    """Where `GRID` is seen: at atan(2 r tan(ω / 2)) / ω (Devernay and Faugeras 2001, Eq. 13)."""
    return GRID * np.arctan(2 * RADIUS * np.tan(omega / 2)) / (omega * RADIUS) if omega else GRID


def brown_conrady(points: np.ndarray, radial: np.ndarray, p1: float, p2: float) -> np.ndarray:
    """Points [..., 2] after the radial terms k1, k2, ... and the two tangential ones."""
    r2 = (points**2).sum(-1, keepdims=True)
    scale = np.polyval([*radial[::-1], 1], r2) + 2 * points @ np.array([[p2], [p1]])
    return points * scale + r2 * np.array([p2, p1])


def unified(alpha: float, beta: float) -> np.ndarray:
    """Where `GRID` is seen by the enhanced unified model (Khomutenko et al. 2016)."""
    return GRID / (alpha * np.sqrt(beta * RADIUS**2 + 1) + 1 - alpha)


def fitted(
    ideal: np.ndarray, seen: np.ndarray, K: np.ndarray, size: tuple[float, float], source: Setting
) -> Calibration:
    """The fisheye that best shows the rays `ideal` where another model has them `seen`.

    Both are normalised points laid out like `GRID`. Least squares gives the focal length and k1 to
    k4. A lens is judged by most of its picture, since many models fold or run wild in the corners,
    where they were never measured: if the whole picture cannot be followed, the rim is given up.
    """
    radius, slope = np.linalg.norm(seen, axis=2), np.linalg.norm(ideal, axis=2)
    angle = np.arctan(slope)
    steps = np.diff([radius, angle], axis=1, prepend=0)
    sound = ((steps > 0).all(0) & (angle <= WIDEST_ANGLE + 1e-9)).cumprod(0) > 0
    beyond = abs((seen @ K[:2, :2].T + K[:2, 2]) / size - 0.5).max(2) - 0.5
    inside = sound & (beyond < 0)
    powers = angle[..., None] ** np.arange(1, 2 * FISHEYE_TERMS + 2, 2)

    def fit(reach: float) -> tuple[np.ndarray, float]:
        """The terms for the picture out to this radius, and their largest error there in pixels."""
        near = radius <= reach
        used = sound & near & (beyond < _MARGIN)
        terms = np.linalg.lstsq(powers[used], radius[used], rcond=1e-9)[0]
        shown = ideal * (powers @ terms / slope)[..., None]
        return terms, np.linalg.norm((shown - seen) @ K[:2, :2].T, axis=2)[inside & near].max()

    # The share of the picture that each point stands for. Beyond a fold there is no ray at all.
    area = radius * steps[0] * _TURNS[1] * K[0, 0] * K[1, 1] / np.prod(size)
    folds = ((steps <= 0).any(0) & (beyond < 0))[1:] & sound[:-1]
    whole = min(area[inside].sum(), 1) if folds.any() else 1
    share, error, terms = 1.0, np.inf, np.ones(1 + FISHEYE_TERMS)
    if inside.any() and whole > _LEAST_SOUND:
        order = np.argsort(radius[inside])
        covered = np.cumsum(area[inside][order])
        reaches = np.interp(_SHARES[1:], covered / covered[-1], radius[inside][order])
        for own, reach in zip(_SHARES, [np.inf, *reaches], strict=True):
            found, miss = fit(reach)
            if error > _UNNOTICED and miss < error / 2:
                share, error, terms = round(float(own * whole), 2), miss, found
    if not error < _UNUSABLE * max(size):
        raise source.error(
            "has a lens that neither of OpenCV's models can follow",
            "check its numbers, calibrate with OpenCV's fisheye model, or undistort the pictures",
        )
    if error > _UNNOTICED or share < 1:
        rim = f", and by more in the outermost {1 - share:.0%} of the picture" * (share < 1)
        warn(
            f"{source.file}: the lens of {source.name} is replaced by the nearest of OpenCV's "
            f"fisheye model, which differs from it by up to {error:.1f} pixels{rim}"
        )
    return Calibration(size, K * [terms[0], terms[0], 1], terms[1:] / terms[0], fisheye=True)
