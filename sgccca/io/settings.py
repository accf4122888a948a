"""A user's YAML, as text that remembers its line. Nothing in it is guessed or constructed.

So `01` and `no` stay names, `1e-3` is a number, and no tag runs anything.
"""

import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import numpy as np
import yaml
from pydantic import BaseModel, BeforeValidator, Field, InstanceOf, ValidationError

from sgccca.errors import InputError, suggest, warn
from sgccca.io.text import read_limited_text
from sgccca.utils.addresses import refuse_stream
from sgccca.utils.files import video_files

_LARGEST_FILE = 1 << 20  # bytes, with aliases written out
_DEEPEST = 30
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_Model = TypeVar("_Model", bound=BaseModel)


@dataclass(frozen=True)
class Setting:
    """One value of a YAML file."""

    name: str
    node: yaml.Node
    file: Path

    @property
    def line(self) -> int | None:
        return self.node.start_mark.line + 1 if self.node.start_mark else None

    @property
    def is_text(self) -> bool:
        return isinstance(self.node, yaml.ScalarNode)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    @property
    def is_empty(self) -> bool:
        return self.is_text and self.node.value.lower() in ("", "~", "null")

    def error(self, cause: str, fix: str) -> InputError:
        return InputError(f"{self.name} {cause}", fix, self.file, self.line)

    def entries(self) -> dict[str, Self]:
        """A mapping by its keys as written, with `<<` merged in."""
        if not self.is_mapping:
            raise self.error("is not a mapping", "write indented lines of the form `key: value`")
        own: dict[str, Self] = {}
        merged: dict[str, Self] = {}
        for key, node in self.node.value:
            heading = type(self)("a key", key, self.file)
            entry = type(self)(heading.text(), node, self.file)
            if entry.name in own:
                raise heading.error(f'"{entry.name}" is given twice', "remove or rename one")
            if entry.name == "<<":
                for base in entry.items():
                    merged = base.entries() | merged
            else:
                own[entry.name] = entry
        return merged | own

    def validated(self, model: type[_Model], lenient: Collection[str] = ()) -> _Model:
        """This mapping as a model, whose fields' descriptions say how to mend a wrong value.

        A misspelt key or a wrong value is an error. For the keys `lenient`, which older files may
        have used for notes of their own, it is a warning, and the entry is ignored.
        """
        options = self._options(model.model_fields, lenient)
        while True:
            try:
                return model.model_validate(options)
            except ValidationError as invalid:
                fault = invalid.errors()[0]
            key = str(fault["loc"][0])
            if not isinstance(error := fault.get("ctx", {}).get("error"), InputError):
                fix = model.model_fields[key].description or fault["msg"]
                error = options[key].error(f"is {options[key].text()[:40]}", fix)
            if key not in lenient:
                raise error
            warn(f"{error}. It is ignored")
            del options[key]

    def _options(self, known: Iterable[str], lenient: Collection[str]) -> dict[str, Self]:
        """The entries that have a value, by the known key, whatever its case and spacing."""
        spelling = {key.lower(): key for key in known}
        strict = [key for key in spelling if len(key) > 3 and key not in lenient]
        found: dict[str, Self] = {}
        for written, entry in self.entries().items():
            key = re.sub(r"[ -]", "_", written.lower()).replace("meter", "metre")
            place = f'{self.file}:{entry.line}: "{written}"'
            if key in spelling and spelling[key] not in found:
                found[spelling[key]] = entry
            elif key in lenient:
                warn(f"{place} is given twice, and the first counts")
            elif key in spelling:
                raise entry.error("is given twice", "remove one")
            elif get_close_matches(key, strict, cutoff=0.75):
                raise entry.error("is not a known key", suggest(written, spelling.values()))
            else:
                near = get_close_matches(key, lenient, n=1, cutoff=0.75)
                hint = f'; did you mean "{near[0]}"?' if near else ""
                warn(f"{place} is not a known key and is ignored{hint}")
        return {key: entry for key, entry in found.items() if not entry.is_empty}

    def items(self) -> list[Self]:
        """The members of a list; anything else is a list of one."""
        if isinstance(self.node, yaml.SequenceNode):
            return [type(self)(self.name, node, self.file) for node in self.node.value]
        return [self]

    def text(self) -> str:
        if not self.is_text:
            raise self.error("is a list or a mapping", "give a single value")
        return str(self.node.value).strip()

    def path(self) -> Path:
        """Relative to the file's folder. Windows' backslashes are understood."""
        refuse_stream(text := self.text(), self.file, self.line)
        if "\0" in text or len(text) > 1000 or any(len(p.encode()) > 255 for p in text.split("/")):
            raise self.error("is not a file name", "give a path from the folder of this file")
        text = re.sub(r"^~(?=/)", lambda _: str(Path.home()), text.replace("\\", "/"))
        return self.file.parent / text

    def videos(self) -> Path | tuple[Path, ...]:
        """One file; or several, from a list, a pattern or a folder."""
        files: list[Path] = []
        for item in self.items():
            path = item.path()
            if path.is_dir():  # without videos in it, it is one of images
                files += video_files(path, "**/*") or [path]
            elif path.exists() or not re.search(r"[*?]|\[.*\]", item.text()):
                files.append(path)
            else:
                own = path.is_relative_to(self.file.parent) and not item.text().startswith("/")
                root = self.file.parent if own else Path(path.anchor)
                pattern = re.sub(
                    r"\*\*+(?!/)|(?<=[^/])\*\*+", "*", path.relative_to(root).as_posix()
                )
                if not (found := video_files(root, pattern)):
                    raise item.error(f'"{item.text()[:80]}" matches no video', "check the pattern")
                files += found
        if not files:
            raise self.error("is an empty list", "name a file, a pattern or a folder")
        distinct = tuple(dict.fromkeys(files))
        return distinct if len(distinct) > 1 else distinct[0]

    def moment(self) -> datetime:
        try:
            return datetime.fromisoformat(self.text())
        except ValueError:
            fix = "give a date and time, as in 2026-06-01T10:00:00+02:00"
            raise self.error(f"is {self.text()[:40]}", fix) from None

    def number(self) -> float:
        text = self.text()
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(
                f'holds "{text[:40]}", not a finite number',
                "write numbers with a decimal point, and commas between them",
            )
        return value

    def rate(self) -> float | str:
        """Also as ffprobe and people write it: 30000/1001, 29,97 or 25 fps."""
        text = re.sub(r"(?i)\s*(fps|hz)$", "", self.text()).replace(",", ".")
        ratio = re.fullmatch(r"(\d+) */ *([1-9]\d*)", text)
        return float(ratio[1]) / float(ratio[2]) if ratio else text

    def array(self) -> np.ndarray:
        """Nested lists of numbers, or a matrix in OpenCV's form, whose numbers are under `data`."""
        if self.is_mapping and "data" in self.entries():
            entries = self.entries()
            values = replace(entries["data"], name=self.name).array()
            shape = [entries[k].node.value if k in entries else "" for k in ("rows", "cols")]
            return values.reshape(4, 3) if shape == ["4", "3"] and values.size == 12 else values
        if self.is_mapping:
            if (entries := self.entries()).keys() != {"x", "y", "z"}:
                raise self.error(
                    "is a mapping", "give a list of numbers; a rotation as a 3×3 matrix"
                )
            return np.array([entries[axis].number() for axis in "xyz"])
        if not isinstance(self.node, yaml.SequenceNode):
            return np.array(self.number())
        rows = [item.array() for item in self.items()]
        if len({row.shape for row in rows}) > 1:
            raise self.error("has rows of different lengths", "give the whole matrix, row by row")
        return np.array(rows)


# The types of a model's fields.
Unparsed = InstanceOf[Setting] | None
File = Annotated[Path | None, BeforeValidator(Setting.path)]
Videos = Path | tuple[Path, ...]  # one, or a recorder's consecutive files
VideoFiles = Annotated[Videos | None, BeforeValidator(Setting.videos)]
Moment = Annotated[datetime | None, BeforeValidator(Setting.moment)]
Seconds = Annotated[
    float | None,
    Field(ge=-1e10, le=1e10, description="give a number of seconds"),
    BeforeValidator(Setting.number),
]
Name = Annotated[str | None, BeforeValidator(Setting.text)]
Integer = Annotated[
    int,
    Field(ge=-(10**15), le=10**15, description="give a whole number of at most 15 digits"),
    BeforeValidator(Setting.number),
]
Positive = Annotated[
    float | None,
    Field(ge=1e-12, le=1e12, description="give a positive number, from 1e-12 to 1e12"),
    BeforeValidator(Setting.number),
]
Rate = Annotated[
    float | None,
    Field(ge=1e-6, le=1e6, description="give frames a second, as in 25 or 30000/1001"),
    BeforeValidator(Setting.rate),
]


def read_small_text(path: Path) -> str:
    return read_limited_text(path, _LARGEST_FILE, "leave only the cameras' settings in it")


def read_settings(path: Path) -> Setting:
    return parse_settings(read_small_text(path), path)


def as_setting(content: Any, path: Path, name: str = "the file") -> Setting:
    """What a parser of another syntax has read. It has no lines."""

    def node(value: Any, depth: int) -> yaml.Node:
        if depth > _DEEPEST:
            raise InputError(f"is nested over {_DEEPEST} deep", "flatten it", path)
        if isinstance(value, dict):
            pairs = [(node(key, depth), node(item, depth + 1)) for key, item in value.items()]
            return yaml.MappingNode("", pairs)
        if isinstance(value, list):
            return yaml.SequenceNode("", [node(item, depth + 1) for item in value])
        return yaml.ScalarNode("", "" if value is None else str(value))

    return Setting(name, node(content, 0), path)


def parse_settings(text: str, path: Path) -> Setting:
    # OpenCV's first line is not YAML; nor are the fences and spaces that a web page lends a copy.
    text = re.sub(r"(?m)^(%YAML[: ]|```).*", "", text).replace("\u00a0", " ")
    text = text.rstrip().removesuffix("\n---") + "\n"  # as ROS ends a message
    try:
        _limit_expansion(yaml.parse(text, _LOADER), path)
        root = yaml.compose(text, _LOADER)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(
            f"is not valid YAML ({getattr(error, 'problem', None) or 'a forbidden character'})",
            "indent with spaces, not tabs; close every bracket; and quote names with : or #",
            path,
            mark.line + 1 if mark else None,
        ) from None
    if root is None:
        raise InputError("is empty", "describe the cameras in it", path)
    return Setting("the file", root, path)


def _limit_expansion(events: Iterable[yaml.Event], path: Path) -> None:
    """Measure the size and depth that the document would have with its aliases written out."""
    size = 0
    anchored: dict[str | None, tuple[int, int]] = {}  # size and depth
    opened: list[tuple[str | None, int]] = []  # anchor, and the size before it
    below = [0]  # the depth found so far under each open collection
    for event in events:
        depth = 0
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in opened):
                raise InputError("has an alias inside itself", "write the value out", path)
            added, depth = anchored.get(event.anchor, (0, 0))
            size += added
        elif isinstance(event, yaml.ScalarEvent):
            size += len(event.value) + 1
            anchored[event.anchor] = (len(event.value) + 1, 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            below.append(0)
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            depth = below.pop() + 1
            anchored[anchor] = (size - before, depth)
        below[-1] = max(below[-1], depth)
        if size > _LARGEST_FILE:
            raise InputError("has aliases that expand past 1 MB", "write the values out", path)
        if len(opened) + depth > _DEEPEST:
            raise InputError(f"is nested over {_DEEPEST} deep", "flatten it", path)
