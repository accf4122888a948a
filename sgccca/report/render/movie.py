"""Lays the panels out, frame by frame, and encodes them."""

import math
import shutil
import tempfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np
from PIL import Image

from sgccca.core.recording import Footage, Recording
from sgccca.errors import InputError, require_between, warn
from sgccca.io.own_rig import read_rig, read_rig_config
from sgccca.report.render.panels import BACKGROUND, BOX, CameraPanel, MapPanel, Size, Style, label
from sgccca.report.viewer.answers import GROUND_COLUMNS
from sgccca.report.viewer.count import people_in
from sgccca.report.viewer.ground_map import ground_map
from sgccca.report.viewer.people import choose_colours, link_groups
from sgccca.report.viewer.predictions import with_predictions
from sgccca.report.viewer.view import Stretch, cut
from sgccca.utils.files import atomic, protect_inputs
from sgccca.utils.progress import progress_bar
from sgccca.utils.workers import ahead
from sgccca.video.pictures import pictures_to_show

# The page's colours, as viewer.js lists them.
PALETTE = (
    *("#55aaff", "#ff9d42", "#4fd67a", "#ff8ad8", "#f2ea55", "#3fe0e6", "#b48cff", "#cfa37a"),
    *("#b6ec5a", "#ffc6bd", "#bcd2ff", "#2bb5a0", "#ea6bff", "#ffffff", "#b0b040", "#b8f5d6"),
)
_WIDTHS = (960, 1920)  # pixels: the range of the default width
_GAP = 2  # pixels around each panel
_TRAIL_SECONDS = 4.0
_LONGEST_PAUSE = 10.0  # seconds; a longer stretch with no box is cut to this
_UNKNOWN_RATE = 10.0  # frames a second
_GIF_PIXELS = 500_000_000  # over all frames, which Pillow holds in memory
_BT601 = 6  # how the encoder's input was made from RGB; untagged, players guess by the size


def write_movie(
    rig: Path,
    tracks: Path,
    output: Path,
    stretch: Stretch | None = None,
    width: int | None = None,
    speed: float = 1.0,
) -> dict[str, Any]:
    """Write an MP4 or a looping GIF, and return what `--json` prints.

    Args:
        rig: Its videos or images are shown, if it has any.
        tracks: What `track` or `associate` wrote.
        output: Its suffix chooses the format.
        stretch: The first frame, and the one after the last.
        width: In pixels; by default the pictures keep their size, within `_WIDTHS`.
        speed: 1 is real time.
    """
    encode = {".mp4": _write_mp4, ".gif": _write_gif}.get(output.suffix.lower())
    if encode is None:
        raise InputError("is not named as a video", "end the name with .mp4 or .gif", output)
    require_between("--speed", speed, 0.01, 1000)
    if width is not None:
        require_between("--width", width, 320, 7680)
    config = read_rig_config(rig)
    protect_inputs(output, [*config.inputs, tracks])
    stated = read_rig(config, embeddings=False)
    whole = with_predictions(stated, config, tracks)
    if not len(whole):
        raise InputError("has no boxes to show", "give what sgccca track wrote", tracks)
    if not len(recording := cut(whole, stretch)):
        fix = f"the boxes lie in frames {whole.frames[0]}:{whole.frames[-1] + 1}"
        raise InputError("there are no boxes in the frames asked for", fix, tracks)

    fps = _rate(stated)
    slower = {name: rate / fps for name, rate in config.camera_fps.items()}
    movie = _Movie(recording, fps, slower, width, speed)
    if encode is _write_gif and len(movie.frames) * math.prod(movie.size) > _GIF_PIXELS:
        cause = f"{len(movie.frames):,} frames of this size are too many for a GIF"
        raise InputError(cause, "write an .mp4, or give --frames or a smaller --width", output)
    with atomic(output) as file, closing(movie.pictures()) as pictures:
        encode(file, pictures, movie.rate)
    tracked = "track" in recording.table
    return {
        "output": str(output),
        "frames": len(movie.frames),
        "fps": movie.rate,
        "size": movie.size,
        "people": people_in(whole, stated, config.area) if tracked else len(movie.styles),
    }


class _Movie:
    """`slower` gives, for the cameras that are slower than the rig, their share of its rate."""

    def __init__(
        self,
        recording: Recording,
        fps: float,
        slower: dict[str, float],
        width: int | None,
        speed: float,
    ) -> None:
        self._recording, self._fps, rig = recording, fps, recording.rig
        step = int(np.gcd.reduce(np.diff(recording.frames))) or 1  # as `detect --every` leaves it
        self.frames, self.rate = _timeline(recording.frames, step, fps, speed)
        boxes, self.styles = _people(recording, step)
        self._shares = [slower.get(name, 1.0) for name in rig.names]
        self._boxes = [boxes[boxes["camera"] == camera] for camera in range(len(rig))]
        placed = boxes[(boxes["person"] >= 0) & np.isfinite(boxes["ground"]).all(1)]
        first = np.unique(placed["frame"] * len(self.styles) + placed["person"], return_index=True)
        self._places = placed[first[1]]
        self._place_frames = self._places["frame"].copy()  # contiguous, for quick searches

        ground = ground_map(rig, self._places["ground"])
        self.size, cells = _layout(rig.size.numpy(), ground is not None, width)
        self._text = round(max(min(cells[0][1][1] / 22, self.size[0] / 90), 10))
        self._corners = [corner for corner, _ in cells]
        self._cameras = [CameraPanel(rig, c, cells[c][1], self._text) for c in range(len(rig))]
        self._map = ground and MapPanel(ground, rig.names, cells[-1][1], self._text)

    def pictures(self) -> Generator[Image.Image, None, None]:
        frames = self.frames.tolist()
        with ExitStack() as stack:
            progress = stack.enter_context(progress_bar("render", "frame", len(frames)))
            cameras = [
                stack.enter_context(closing(self._views(c))) for c in range(len(self._boxes))
            ]
            views = stack.enter_context(closing(ahead(zip(*cameras, strict=True))))
            for frame, panels in zip(frames, views, strict=True):
                yield self._compose(frame, list(panels))
                progress.update()

    def _views(self, camera: int) -> Generator[Image.Image, None, None]:
        """A slower camera keeps its picture and its boxes until it has new ones."""
        boxes, share = self._boxes[camera], self._shares[camera]
        footage = self._recording.footage.get(self._recording.rig.names[camera])
        own, wanted = map((footage or Footage({}, 0, share)).numbers, (boxes["frame"], self.frames))
        bounds = zip(own.searchsorted(wanted), own.searchsorted(wanted, "right"), strict=True)
        with closing(pictures_to_show(self._recording, camera, self.frames)) as pictures:
            for picture, (start, end) in zip(pictures, bounds, strict=True):
                yield self._cameras[camera].draw(picture, boxes[start:end], self.styles)

    def _compose(self, frame: int, panels: list[Image.Image]) -> Image.Image:
        if self._map:
            since = frame - math.ceil(_TRAIL_SECONDS * self._fps)
            start, end = self._place_frames.searchsorted([since, frame + 1])
            panels.append(self._map.draw(self._places[start:end], frame, self.styles))
        canvas = Image.new("RGB", self.size, BACKGROUND)
        for panel, corner in zip(panels, self._corners, strict=True):
            canvas.paste(panel, corner)
        clock = label(f"frame {frame}", "#d5dae3", BACKGROUND, self._text)
        canvas.paste(clock, (canvas.width - clock.width, canvas.height - clock.height - _GAP))
        return canvas


def _rate(recording: Recording) -> float:
    """Frames a second: the rig's, else from the boxes' times."""
    fields = recording.fields()
    if not recording.fps and (timed := np.isfinite(fields.get("time", []))).any():
        frames, seconds = (np.ptp(fields[name][timed]) for name in ("frame", "time"))
        if frames and seconds:
            return float(frames / seconds)
    if recording.fps:
        return recording.fps
    warn(f"the rig has no fps, so the video shows {_UNKNOWN_RATE:g} frames a second")
    return _UNKNOWN_RATE


def _timeline(seen: np.ndarray, step: int, fps: float, speed: float) -> tuple[np.ndarray, float]:
    """The frames to show, and how many of them a second. No screen shows more than 60."""
    stride = math.ceil(speed * fps / step / 60)
    lengths = np.minimum(np.diff(seen) // step, math.ceil(_LONGEST_PAUSE * fps / step))
    within = np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths)
    frames = np.append(seen[:-1].repeat(lengths) + step * within, seen[-1])
    return frames[::stride], speed * fps / step / stride


def _people(recording: Recording, step: int) -> tuple[np.ndarray, list[Style]]:
    """The `BOX` records in time order. A table without tracks is linked as it is on the page."""
    recording = recording.take(np.lexsort([recording.table[key] for key in ("group", "frame")]))
    table = recording.table
    person = table["group"].to_numpy() if "track" in table else link_groups(table, step)
    boxes, tracked = np.empty(len(table), BOX), person >= 0
    boxes["frame"], boxes["camera"], boxes["person"] = table["frame"], table["camera"], -1
    boxes["corners"], boxes["ground"] = recording.box.numpy(), table[GROUND_COLUMNS]
    boxes["person"][tracked] = np.unique(person[tracked], return_inverse=True)[1]
    people = table[tracked].groupby(person[tracked])
    first, last = people["frame"].min(), people["frame"].max()
    names = people["track"].first() if "track" in table else first.index
    colours = choose_colours(first.to_numpy(), last.to_numpy()) % len(PALETTE)
    return boxes, [(str(n), PALETTE[colour]) for n, colour in zip(names, colours, strict=True)]


def _layout(
    sizes: np.ndarray, has_map: bool, width: int | None
) -> tuple[Size, list[tuple[Size, Size]]]:
    """The canvas's size, and each panel's corner and size: a grid of cameras, and then the map."""
    columns = math.ceil(math.sqrt(len(sizes))) if len(sizes) > 2 or not has_map else 1
    rows, cell = math.ceil(len(sizes) / columns), np.median(sizes, axis=0)
    natural = columns * cell[0] + has_map * rows * cell[1]
    scale = (width or np.clip(natural, *_WIDTHS)) / natural
    width, height = (2 * round(side * scale / 2) for side in (natural, rows * cell[1]))  # for H.264
    cell, cells = cell * scale, []
    for index, size in enumerate(sizes):
        fitted = (size * ((cell - 2 * _GAP) / size).min()).round().clip(min=2)
        corner = cell * (index % columns, index // columns) + (cell - fitted) / 2
        cells.append((corner, fitted))
    if has_map:
        left = columns * cell[0]
        cells.append(((left + _GAP, _GAP), (width - left - 2 * _GAP, height - 2 * _GAP)))
    return (width, height), [((int(x), int(y)), (int(w), int(h))) for (x, y), (w, h) in cells]


def _write_mp4(file: BinaryIO, pictures: Iterator[Image.Image], rate: float) -> None:
    """H.264 in 8-bit 4:2:0, which is what browsers, phones and slides all play."""
    # Moving the index to the front, so that it streams, takes a file with a name.
    with tempfile.TemporaryDirectory() as folder:
        _encode(draft := Path(folder, "draft.mp4"), pictures, rate)
        with draft.open("rb") as finished:
            shutil.copyfileobj(finished, file)


def _encode(path: Path, pictures: Iterator[Image.Image], rate: float) -> None:
    with av.open(str(path), "w", options={"movflags": "faststart"}) as container:
        exact = Fraction(rate).limit_denominator(1001) or Fraction(1, 1001)
        stream = container.add_stream("libx264", exact, {"preset": "veryfast", "crf": "22"})
        assert isinstance(stream, av.VideoStream)
        stream.pix_fmt, stream.codec_context.colorspace = "yuv420p", _BT601
        for number, picture in enumerate(pictures):
            if number == 0:
                stream.width, stream.height = picture.size
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24")))
        container.mux(stream.encode())


def _write_gif(file: BinaryIO, pictures: Iterator[Image.Image], rate: float) -> None:
    """All frames share one palette, so that what stands still is stored once."""
    first = next(pictures)
    adaptive = first.quantize(256 - len(PALETTE)).getpalette() or []
    palette = Image.new("P", (1, 1))
    palette.putpalette([*adaptive, *bytes.fromhex("".join(PALETTE).replace("#", ""))])
    frames = (
        p.quantize(palette=palette, dither=Image.Dither.NONE) for p in chain([first], pictures)
    )
    duration = max(1000 / rate, 20)  # milliseconds; browsers slow shorter frames down
    next(frames).save(file, "GIF", save_all=True, append_images=frames, duration=duration, loop=0)
