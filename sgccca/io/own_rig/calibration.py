"""One camera of `rig.yaml`, from whichever form of calibration it is given in."""

import re
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from sgccca.errors import InputError, warn
from sgccca.geometry.rig import Camera
from sgccca.io import opencv
from sgccca.io.arrays import open_array
from sgccca.io.settings import File, Integer, Rate, Setting, Unparsed, read_small_text
from sgccca.io.text import listed_numbers
from sgccca.utils.files import image_files

# Each key's quantity, and the shapes that it may have. A flat list of as many numbers does too.
_FORMS: dict[str, tuple[str, list[tuple[int, ...]]]] = {
    "homography": ("homography", [(3, 3)]),
    "projection": ("projection", [(3, 4)]),
    "K": ("K", [(3, 3)]),
    "R": ("R", [(3, 3), (3,)]),
    "rvec": ("R", [(3,), (3, 3)]),
    "tvec": ("tvec", [(3,)]),
    "t": ("tvec", [(3,)]),
    "distortion": ("distortion", [(terms,) for terms in (5, 4, 8, 12, 14, 2, 1, 0)]),
}


class CameraSettings(BaseModel):
    """The keys of one camera. A matrix is given by its numbers or by a file's name."""

    size: Unparsed = None
    frame_offset: Integer = 0
    fps: Rate = None
    detections: Unparsed = None
    video: File = None
    images: File = None
    calibration: Unparsed = None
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
        return {key: setting for key in _FORMS if (setting := getattr(self, key))}

    @property
    def storage_files(self) -> list[Setting]:
        return self.calibration.items() if self.calibration else []

    @property
    def calibration_files(self) -> list[Path]:
        named = [setting for setting in self.matrices.values() if setting.is_text]
        return [setting.path() for setting in self.storage_files + named]


def read_camera(entry: Setting, settings: CameraSettings) -> Camera:
    footage = settings.video or settings.images
    size = _size(settings.size) if settings.size else _picture_size(entry, footage)
    known = _quantities(settings.storage_files, settings.matrices)
    if lacking := [key for key in ("K", "R", "tvec") if key not in known]:
        if "R" in known or "tvec" in known:
            raise entry.error(f"has no {lacking[0]}", "give all of K, rvec or R, and tvec")
    elif "projection" in known:
        raise entry.error("has both a projection and K, R and t", "keep one of the two")
    else:
        known["projection"] = opencv.projection_matrix(known["K"], known["R"], known["tvec"])
    try:
        return Camera(
            entry.name,
            size,
            homography=known.get("homography"),
            projection=known.get("projection"),
            intrinsics=known.get("K"),
            distortion=known.get("distortion"),
            frame_offset=settings.frame_offset,
            fisheye=bool(model := settings.distortion_model) and model.text() == "fisheye",
        )
    except InputError as error:
        raise error.at(entry.file, entry.line) from None


def _size(setting: Setting) -> tuple[float, float]:
    if setting.is_text and (written := re.fullmatch(r"(\d+) *[x×,] *(\d+)", setting.text())):
        size = np.array(written.groups(), dtype=float)
    else:
        size = setting.array()
    if size.shape != (2,) or size.min() < 1 or size.max() > 1e6:
        raise setting.error("is not a width and a height", "write it as in size: [1920, 1080]")
    return float(size[0]), float(size[1])


def _picture_size(entry: Setting, path: Path | None) -> tuple[float, float]:
    """That of the camera's first picture, turned as a player or a viewer shows it."""
    fix = "add its pictures' size, as in size: [1920, 1080]"
    if path is None:
        raise entry.error("has no size", fix)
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
        raise entry.error(cause, f"check that path, or {fix}") from error


def _quantities(files: list[Setting], options: dict[str, Setting]) -> dict[str, np.ndarray]:
    """What the files under `calibration` hold, and over that the camera's own keys."""
    stored: dict[str, np.ndarray] = {}
    own: dict[str, np.ndarray] = {}
    for setting in files:
        if not (found := opencv.read_storage(setting.path())):
            raise setting.error(
                "names a file with no known entry", f"call the entries {', '.join(_FORMS)}"
            )
        stored |= {key: _checked(values, key, setting) for key, values in found.items()}
    for key, setting in options.items():
        if (quantity := _FORMS[key][0]) in own:
            raise setting.error(f"repeats {quantity}", "keep one of the two")
        own[quantity] = _checked(_values(setting, quantity, options), key, setting)
    return stored | own


def _values(setting: Setting, quantity: str, options: dict[str, Setting]) -> np.ndarray:
    if not setting.is_text:
        return setting.array()
    path = setting.path()
    if path.suffix.lower() == ".npy":
        return open_array(path, "write the matrix with numpy.save")
    text = read_small_text(path)
    if path.suffix.lower() not in opencv.SUFFIXES or text.lstrip().startswith("["):
        return listed_numbers(text, path)
    found = opencv.read_storage(path)
    if quantity not in found:
        raise setting.error(f"is not in {path.name}", f"call its entry there {quantity}")
    if quantity == "K" and "distortion" not in options and np.any(found.get("distortion", 0)):
        warn(f"{path}: its lens distortion is not used; to use it, add distortion: {path.name}")
    return found[quantity]


def _checked(values: np.ndarray, key: str, setting: Setting) -> np.ndarray:
    quantity, shapes = _FORMS[key]
    values = np.atleast_1d(values.squeeze())
    fitting = [shape for shape in shapes if values.shape in (shape, (np.prod(shape),))]
    if not fitting or not (abs(values) < np.float64(1e100)).all():
        found, wanted = ("×".join(map(str, shape)) for shape in (values.shape, shapes[0]))
        raise setting.error(
            f"gives {found} values as {key}", f"give {wanted} finite numbers, with decimal points"
        )
    values = np.array(values, dtype=float).reshape(fitting[0])
    if quantity == "R" and values.ndim == 2 and abs(values @ values.T - np.eye(3)).max() > 0.05:
        raise setting.error("is not a rotation", "give the world-to-camera rotation, without K")
    if quantity == "K" and values[2, :2].any():
        raise setting.error("has a camera matrix whose last row is not 0 0 1", "transpose it")
    return values
