"""One camera of `rig.yaml`, from whichever form of calibration it is given in."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from sgccca.errors import InputError, warn
from sgccca.geometry.rig import Camera
from sgccca.io.arrays import open_array
from sgccca.io.calibrations import Calibration, CalibrationFiles
from sgccca.io.calibrations.fields import checked, picture_size
from sgccca.io.calibrations.lens_models import names_fisheye
from sgccca.io.settings import (
    File,
    Integer,
    Moment,
    Name,
    Rate,
    Seconds,
    Setting,
    Unparsed,
    VideoFiles,
    read_small_text,
)
from sgccca.io.text import is_binary, listed_numbers
from sgccca.utils.files import files_of, image_files

# The quantity that each key of a matrix gives.
_QUANTITIES = {
    "homography": "homography",
    "projection": "projection",
    "K": "K",
    "R": "R",
    "rvec": "R",
    "tvec": "tvec",
    "t": "tvec",
    "distortion": "distortion",
}
_ADD_SIZE = "add its pictures' size, as in size: [1920, 1080]"
_SAME_SHAPE = 0.01  # relative difference of two aspect ratios that rounding explains
_PADDING = 16  # pixels that a codec may add to a side
_OFF_CENTRE = 1.3  # a principal point this far from the middle, on both axes alike, is no accident

_Size = tuple[float, float]


class CameraSettings(BaseModel):
    """The keys of one camera. A matrix is given by its numbers or by a file's name."""

    size: Unparsed = None
    frame_offset: Integer = 0
    fps: Rate = None
    place: Name = None
    detections: Unparsed = None
    start: Moment = None
    time_offset: Seconds = None
    video: VideoFiles = None
    images: File = None
    stream: Name = None
    calibration: Unparsed = None
    calibration_name: Name = None
    calibration_size: Unparsed = None
    homography: Unparsed = None
    projection: Unparsed = None
    K: Unparsed = None
    R: Unparsed = None
    rvec: Unparsed = None
    tvec: Unparsed = None
    t: Unparsed = None
    distortion: Unparsed = None
    distortion_model: Unparsed = None

    @property
    def matrices(self) -> dict[str, Setting]:
        return {key: setting for key in _QUANTITIES if (setting := getattr(self, key))}

    @property
    def matrix_files(self) -> list[Path]:
        return [setting.path() for setting in self.matrices.values() if setting.is_text]


def read_camera(
    entry: Setting, settings: CameraSettings, files: CalibrationFiles
) -> tuple[Camera, bool]:
    """The camera, and whether its calibration comes from a tool that measures in metric units.

    Its own keys count over what the files under `calibration` hold.
    """
    paths = [item.path() for item in settings.calibration.items()] if settings.calibration else []
    stored = files.read(paths, entry.name, settings.calibration_name)
    own = _own_keys(entry.name, settings, files)
    sizes = [part.size for _, part in own + stored if part.size]
    if settings.size:
        size = picture_size(settings.size)
    elif footage := settings.video or settings.images:
        size = _picture_size(entry, files_of(footage)[0])
    elif sizes:
        size = sizes[0]
    else:
        raise entry.error("has no size", _ADD_SIZE)

    stated = picture_size(settings.calibration_size) if settings.calibration_size else None
    known, given = Calibration(), Calibration()
    with np.errstate(all="ignore"):  # absurd numbers end as an error about the matrix
        for path, part in own:
            given |= _for_size(part, size, stated, path, entry.name)
        for path, part in stored:
            part = replace(part, K=None) if given.K is not None else part
            known |= _for_size(part, size, stated, path, entry.name)
        if given.R is not None and given.tvec is not None:
            known = replace(known, projection=None)
        elif given.projection is not None:
            known = replace(known, R=None, tvec=None)
        known |= given
        if not stated and not sizes:
            _warn_if_off_centre(entry, known, size)
        camera = _camera(entry, known, size, settings.frame_offset)
        return replace(camera, place=settings.place), known.metric


def _camera(entry: Setting, known: Calibration, size: _Size, frame_offset: int) -> Camera:
    if lacking := [key for key in ("K", "R", "tvec") if getattr(known, key) is None]:
        if known.R is not None or known.tvec is not None:
            raise entry.error(f"has no {lacking[0]}", "give all of K, rvec or R, and tvec")
    elif known.projection is not None:
        raise entry.error("has both a projection and K, R and t", "keep one of the two")
    straight = known.K is None and not np.any(known.distortion)
    try:
        return Camera(
            entry.name,
            size,
            homography=known.homography,
            projection=known.full_projection,
            intrinsics=known.K,
            distortion=None if straight else known.distortion,
            frame_offset=frame_offset,
            fisheye=bool(known.fisheye),
        )
    except InputError as error:
        raise error.at(entry.file, entry.line) from None


def _own_keys(
    camera: str, settings: CameraSettings, files: CalibrationFiles
) -> list[tuple[Path, Calibration]]:
    """What each of the camera's own keys gives, with the file that holds it."""
    parts: dict[str, tuple[Path, Calibration]] = {}
    for key, setting in settings.matrices.items():
        if (quantity := _QUANTITIES[key]) in parts:
            raise setting.error(f"repeats {quantity}", "keep one of the two")
        if (values := _bare_matrix(setting)) is not None:
            matrix = checked(values, quantity, setting)
            parts[quantity] = setting.file, Calibration().giving(quantity, matrix)
            continue
        path, whole = files.read([setting.path()], camera, settings.calibration_name)[-1]
        parts[quantity] = path, _only(quantity, whole, setting)
        bent = whole.fisheye or np.any(whole.distortion)
        if bent and quantity in ("K", "projection", "homography") and not settings.distortion:
            raise setting.error(
                f"is taken from {path.name}, without the lens distortion that is there too",
                f"to use that, name the file under calibration, or add distortion: {path.name}; "
                "if the pictures are undistorted already, add distortion: [0, 0, 0, 0]",
            )
    if model := settings.distortion_model:
        has_lens = bool(settings.distortion or settings.calibration)
        parts["model"] = model.file, Calibration(fisheye=names_fisheye(model, has_lens))
    return list(parts.values())


def _bare_matrix(setting: Setting) -> np.ndarray | None:
    """The key's numbers, or those of the file that it names. None if that file has words too."""
    if not setting.is_text:
        return setting.array()
    path = setting.path()
    if path.suffix.lower() == ".npy":
        return open_array(path, "write the matrix with numpy.save")
    if path.is_dir() or is_binary(path):
        return None
    text = read_small_text(path)
    if re.search(r"[^\W\d_]{4}|[<{:=]", re.sub(r"#.*|```.*", "", text)):
        return None
    return listed_numbers(text, path)


def _only(quantity: str, whole: Calibration, setting: Setting) -> Calibration:
    values = whole.full_projection if quantity == "projection" else getattr(whole, quantity)
    if values is None:
        fix = f"call its entry there {quantity}, or name the file under calibration instead"
        raise setting.error(f"is not in {setting.path().name}", fix)
    fisheye = whole.fisheye if quantity == "distortion" else None
    about = Calibration(whole.size, fisheye=fisheye, centred=whole.centred, metric=whole.metric)
    return about.giving(quantity, values)


def _for_size(
    part: Calibration, size: _Size, stated: _Size | None, path: Path, camera: str
) -> Calibration:
    """A calibration of pictures of another size, as one of pictures of `size`."""
    calibrated = stated or part.size or size
    if part.centred:
        shift = np.eye(3)
        shift[:2, 2] = np.divide(calibrated, 2)
        part = part.in_pixels(shift)
    scale = np.divide(size, calibrated)
    in_pixels = (part.K, part.projection, part.homography)
    if calibrated == size or all(matrix is None for matrix in in_pixels):
        return part
    if not stated:
        old, new = (f"{width:g}×{height:g}" for width, height in (calibrated, size))
        differ = f'is for pictures of {old}, and those of camera "{camera}" are {new}'
        if 1 in scale and abs(np.subtract(size, calibrated)).max() <= _PADDING:
            return part
        if (centre := part.principal_point) is not None and (
            np.hypot(*centre * 2 - size) < 0.5 * np.hypot(*centre * 2 - calibrated)
        ):
            warn(f"{path}: says that it {differ}; its matrix fits {new}, and is used as it is")
            return part
        if abs(scale[0] / scale[1] - 1) > _SAME_SHAPE:
            raise InputError(
                f"{differ}, which is another shape",
                f"correct size; or, if the pictures were stretched, add calibration_size: {old}; "
                "or, if they were cropped or turned, calibrate them as they are",
                path,
            )
        warn(f"{path}: {differ}, so it is scaled; to confirm that, add calibration_size: {old}")
    return part.in_pixels(np.diag([*scale, 1]))


def _warn_if_off_centre(entry: Setting, known: Calibration, size: _Size) -> None:
    """Where no file states a size, the principal point may still show that it was another."""
    if (centre := known.principal_point) is None or centre.min() <= 0:
        return
    across, down = np.log(centre * 2 / size)
    if min(abs(across), abs(down)) > np.log(_OFF_CENTRE) and abs(across - down) < 0.1:
        width, height = centre * 2
        warn(
            f'{entry.file}:{entry.line}: camera "{entry.name}" looks calibrated for pictures of '
            f"about {width:.0f}×{height:.0f}, and its size is {size[0]:g}×{size[1]:g}; if so, "
            "give their size as calibration_size, and its matrices will be scaled"
        )


def _picture_size(entry: Setting, path: Path) -> tuple[float, float]:
    """That of the camera's first picture, turned as a player or a viewer shows it."""
    import av
    from PIL import Image, ImageOps

    files_only = {"protocol_whitelist": "file"}  # a playlist must not reach the network
    try:
        if path.is_dir():
            with Image.open(min(image_files(path))) as image:
                return ImageOps.exif_transpose(image).size
        with av.open(f"file:{path}", options=files_only, metadata_errors="ignore") as video:
            frame = next(video.decode(video=0))
        return (frame.height, frame.width) if frame.rotation % 180 else (frame.width, frame.height)
    except Exception as error:  # each decoder has errors of its own
        cause = f"has no size, and no picture can be read from {path}"
        raise entry.error(cause, f"check that path, or {_ADD_SIZE}") from error
