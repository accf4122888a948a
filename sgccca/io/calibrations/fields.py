"""Takes one camera's entries apart, and remembers those that nobody took."""

import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from sgccca.errors import InputError, warn
from sgccca.io.settings import Setting
from sgccca.io.tables.table import column_key

# The shapes that each quantity may have. A flat list of as many numbers does too.
_SHAPES: dict[str, list[tuple[int, ...]]] = {
    "homography": [(3, 3)],
    "projection": [(3, 4)],
    "pose": [(4, 4), (3, 4)],
    "K": [(3, 3)],
    "R": [(3, 3), (3,)],
    "tvec": [(3,)],
    "distortion": [(terms,) for terms in (5, 4, 8, 12, 14, 3, 2, 1, 0)],
}
_MATRIX_KEYS = ("rows", "cols", "dt", "data", "typeid", "sizes")
_LARGEST_SIDE = 1e6  # pixels
_LARGEST_VALUE = np.float64(1e100)  # typed, so that comparing it with float32 cannot overflow
_ORTHOGONALITY_TOLERANCE = 0.05  # in the entries of R Rᵀ - I
_LONGEST_ROTATION = 4 * np.pi  # radians
# What tools record about a camera or its calibration, and what changes no projection.
_REMARKS = re.compile(
    r"(cam(era)?|sensor|frame)?(name|id|index)|serial(number)?|type|version|header|port"
    r"|.*(error|errors|rms|date|time|timestamp|comment|description)|ret|fps|framerate"
)


class Fields:
    """The entries of a mapping, by `column_key`. A pattern is a regular expression for a key."""

    def __init__(self, owner: Setting, entries: dict[str, Setting] | None = None) -> None:
        self.owner = owner
        entries = owner.entries() if entries is None else entries
        self._left = [(column_key(k), entry) for k, entry in entries.items() if not entry.is_empty]

    def find(self, *patterns: str) -> Setting | None:
        """The entry that fits the earliest pattern."""
        fitting = (e for p in patterns for key, e in reversed(self._left) if re.fullmatch(p, key))
        return next(fitting, None)

    def take(self, *patterns: str) -> Setting | None:
        if found := self.find(*patterns):
            self._left = [(key, entry) for key, entry in self._left if entry is not found]
        return found

    def take_if(self, pattern: str, fits: Callable[[Setting], object]) -> Setting | None:
        """An entry whose value `fits`, too. One that the test cannot read is left."""
        for key, entry in self._left:
            with suppress(InputError):
                if re.fullmatch(pattern, key) and fits(entry):
                    self._left.remove((key, entry))
                    return entry
        return None

    def need(self, name: str) -> Setting:
        if found := self.take(column_key(name)):
            return found
        raise self.owner.error(f"has no {name}", "add it, or save the calibration again")

    def unfold(self, pattern: str) -> None:
        """Put the entries of a group, such as `intrinsics: {fx: ...}`, in the group's place."""
        for key, entry in list(self._left):
            if re.fullmatch(pattern, key) and entry.is_mapping:
                inner = Fields(entry)._left
                if "data" not in entry.entries():  # else it is a matrix, perhaps with more to say
                    self._left.remove((key, entry))
                self._left += [(k, member) for k, member in inner if k not in _MATRIX_KEYS]

    def matrix(self, quantity: str, *patterns: str) -> np.ndarray | None:
        found = self.take(*patterns)
        return checked(found.array(), quantity, found) if found else None

    def numbers(self, *names: str) -> np.ndarray:
        return np.array([listed(self.need(name), 1)[0] for name in names])

    def size(self, pair: str = "", width: str = "", height: str = "") -> tuple[float, float] | None:
        """The picture's size, from one entry or two. Entries that give none are left untaken."""
        with suppress(InputError):
            if both := self.find(pair):
                size = picture_size(both)
                self.take(pair)
                return size
        with suppress(InputError):
            if (across := self.find(width)) and (down := self.find(height)):
                size = across.number(), down.number()
                self.take(width)
                self.take(height)
                return size if 1 <= min(size) <= max(size) <= _LARGEST_SIDE else None
        return None

    def finish(self, harmless: str = "") -> None:
        """Warn of every entry that was not taken, unless it is known to change nothing."""
        unread = [
            entry
            for key, entry in self._left
            if not (_REMARKS.fullmatch(key) or re.fullmatch(harmless, key))
        ]
        if unread:
            names = ", ".join(f'"{entry.name[:40]}"' for entry in unread[:10])
            more = f" and {len(unread) - 10:,} more" if len(unread) > 10 else ""
            warn(f"{self.owner.file}: not understood, and so ignored: {names}{more}")


def keys_of(setting: Setting) -> set[str]:
    """The `column_key`s of a mapping; none for anything else."""
    return set(map(column_key, setting.entries())) if setting.is_mapping else set()


def names_in(setting: Setting, *patterns: str) -> tuple[str, ...]:
    fields = Fields(setting)
    return tuple(name.text() for p in patterns if (name := fields.find(p)) and name.is_text)


def listed(setting: Setting, count: int) -> np.ndarray:
    """Exactly so many numbers."""
    values = setting.array().ravel()
    if len(values) != count or not (abs(values) < _LARGEST_VALUE).all():
        raise setting.error(f"gives {len(values)} values", f"give {count} finite numbers")
    return values


def picture_size(setting: Setting) -> tuple[float, float]:
    if setting.is_text and (written := re.fullmatch(r"(\d+) *[x×,] *(\d+)", setting.text())):
        size = np.array(written.groups(), dtype=float)
    else:
        size = setting.array().ravel()
    if size.shape != (2,) or size.min() < 1 or size.max() > _LARGEST_SIDE:
        raise setting.error("is not a width and a height", "write it as in size: [1920, 1080]")
    return float(size[0]), float(size[1])


def checked(values: np.ndarray, quantity: str, setting: Setting) -> np.ndarray:
    """The values in the shape of their quantity, if they can be one."""
    shapes = _SHAPES[quantity]
    if quantity == "R" and setting.is_mapping and "x" in setting.entries():
        raise setting.error("may be Euler angles or a Rodrigues vector", "give a 3×3 matrix")
    values = np.atleast_1d(values.squeeze())
    if quantity == "projection" and values.shape == (4, 3):  # as MATLAB has it
        values = values.T
    fitting = [shape for shape in shapes if values.shape in (shape, (np.prod(shape),))]
    if not fitting or not (abs(values) < _LARGEST_VALUE).all():
        found, wanted = ("×".join(map(str, shape)) for shape in (values.shape, shapes[0]))
        raise setting.error(
            f"gives {found} values as {quantity}",
            f"give {wanted} finite numbers, with decimal points",
        )
    if quantity == "distortion" and values.shape == (3,):
        raise setting.error(
            "gives 3 values, which could be k1 k2 k3 or k1 k2 p1", "write k1, k2, p1, p2, k3"
        )
    values = np.array(values, dtype=float).reshape(fitting[0])
    if quantity == "R" and np.linalg.norm(values) > _LONGEST_ROTATION and values.ndim == 1:
        raise setting.error(
            "is too long for a Rodrigues vector, and looks like angles in degrees",
            "give the world-to-camera rotation as a 3×3 matrix",
        )
    if quantity in ("R", "pose") and values.ndim == 2:
        rotation = values[:3, :3]
        if abs(rotation @ rotation.T - np.eye(3)).max() > _ORTHOGONALITY_TOLERANCE:
            raise setting.error("is not a rotation", "give the world-to-camera rotation, without K")
        if values[3:, :3].any():
            raise setting.error("has a last row that is not 0 0 0 1", "transpose it")
    if quantity == "K" and values[2, :2].any():
        raise setting.error(
            "has a camera matrix whose last row is not 0 0 1",
            "transpose it, and also a rotation matrix that comes from MATLAB",
        )
    return values
