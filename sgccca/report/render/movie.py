"""Lays the panels out, frame by frame."""

import math
from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from sgccca.core.recording import Footage, Recording
from sgccca.errors import InputError, require_between, warn
from sgccca.io.own_rig import read_rig_config
from sgccca.pipeline.replay import GROUND_COLUMNS, WHOLE, Stretch
from sgccca.pipeline.review import paths_of, read_with
from sgccca.pipeline.saved import SavedAnswers, saved_answers
from sgccca.report.colours import PALETTE, choose_colours
from sgccca.report.ground_map import ground_maps
from sgccca.report.render.between import BOX, Glide, usual_gap
from sgccca.report.render.captions import Captions
from sgccca.report.render.encoding import write_gif, write_mp4
from sgccca.report.render.faces import Faces, stands_upright
from sgccca.report.render.panels import BACKGROUND, TEXT, CameraPanel, MapPanel, Size, Style
from sgccca.report.render.text import label, legible
from sgccca.site import Site, counted_people
from sgccca.utils.files import atomic, protect_inputs
from sgccca.utils.progress import progress_bar
from sgccca.utils.workers import ahead
from sgccca.video.pictures import pictures_to_show

_WIDTHS = (960, 1920)  # pixels: the range of the default width
_GAP = 2  # pixels around each panel
_TRAIL_SECONDS = 4.0
_LONGEST_STEP = 2.0  # seconds between examined pictures, over which boxes still glide
_LONGEST_PAUSE = 10.0  # seconds; a longer stretch with no box is cut to this
_GIF_PIXELS = 500_000_000  # over all frames, which Pillow holds in memory


def write_movie(
    rig: Path,
    tracks: Path,
    output: Path,
    stretch: Stretch | None = None,
    width: int | None = None,
    speed: float = 1.0,
    blur: bool = False,
) -> dict[str, Any]:
    """Write an MP4 or a looping GIF, and return what `--json` prints.

    Args:
        rig: Its videos or images are shown, if it has any.
        tracks: What `track` or `associate` wrote.
        output: Its suffix chooses the format.
        stretch: The first frame, and the one after the last.
        width: In pixels; by default the pictures keep their size, within `_WIDTHS`.
        speed: 1 is real time.
        blur: Whether to hide the faces in all boxes of the rig and of the table.
    """
    encode = {".mp4": write_mp4, ".gif": write_gif}.get(output.suffix.lower())
    if encode is None:
        raise InputError("is not named as a video", "end the name with .mp4 or .gif", output)
    require_between("--speed", speed, 0.01, 1000)
    if width is not None:
        require_between("--width", width, 320, 7680)
    config = read_rig_config(rig)
    protect_inputs(output, [*config.inputs, *read_with(tracks)])
    with saved_answers(config, tracks) as answers:
        if not answers.timed:
            warn(f"the rig has no fps, so the video shows {answers.rate:.3g} frames a second")
        seen, site = answers.frames_in(stretch or WHOLE), Site.of(config, answers.rig)
        every_picture = answers.sample.footage and encode is write_mp4
        step = 1 if every_picture else int(np.gcd.reduce(np.diff(seen))) or 1
        frames, rate = _timeline(seen, step, answers.rate, speed)
        paths = paths_of(answers) if answers.tracked else None
        movie = _Movie(answers, site, Captions(answers, site, paths, frames), frames, width, blur)
    if encode is write_gif and len(frames) * math.prod(movie.size) > _GIF_PIXELS:
        cause = f"{len(frames):,} frames of this size are too many for a GIF"
        raise InputError(cause, "write an .mp4, or give --frames or a smaller --width", output)
    with atomic(output) as file, closing(movie.pictures()) as pictures:
        encode(file, pictures, rate)
    numbered = movie.styles.keys() - answers.letters
    people = len(numbered if paths is None else counted_people(paths, site))
    return {
        "output": str(output),
        "frames": len(frames),
        "fps": rate,
        "size": movie.size,
        "people": people,
    }


class _Movie:
    def __init__(
        self,
        answers: SavedAnswers,
        site: Site,
        captions: Captions,
        frames: np.ndarray,
        width: int | None,
        blur: bool,
    ) -> None:
        self._recording, self._captions, self._frames = answers.sample, captions, frames
        self._fps, self._config, rig = answers.rate, answers.source.detections.config, answers.rig
        # Boxes from just outside glide into the video, and their faces are hidden in it.
        margin = math.ceil(max(_LONGEST_STEP * self._fps, 2 * usual_gap(answers.frames)))
        around = frames[0] - margin, frames[-1] + margin + 1
        self._boxes = _records(answers.windows(around))
        self._detected = _records(answers.source.windows(*around)) if blur else None
        self.styles = _styles(self._boxes, list(answers.names))

        placed = self._boxes[
            (self._boxes["person"] >= 0) & np.isfinite(self._boxes["ground"]).all(1)
        ]
        places = placed[~pd.DataFrame(placed[["frame", "person"]]).duplicated()]
        table = pd.DataFrame(places["ground"], columns=GROUND_COLUMNS).assign(
            camera=places["camera"]
        )
        grounds = ground_maps(rig, site, table)
        self.size, cells = _layout(rig.size.numpy(), len(grounds), width)
        self._text = text = round(max(min(cells[0][1][1] / 22, self.size[0] / 90), 10))
        self._corners, sizes = zip(*cells, strict=True)
        names = [legible(name, f"camera {number}") for number, name in enumerate(rig.names, 1)]
        self._cameras = [CameraPanel(rig, c, names[c], sizes[c], text) for c in range(len(rig))]
        self._maps = []
        for ground, size in zip(grounds, sizes[len(rig) :], strict=True):
            panel = MapPanel(ground, site, names, size, text)
            own = places[np.isin(places["camera"], panel.cameras)]
            at = own["frame"].copy()  # contiguous, for quick searches
            self._maps.append((panel, own, at, _glide(own, at, self._fps)))

    def pictures(self) -> Generator[Image.Image, None, None]:
        with ExitStack() as stack:
            progress = stack.enter_context(progress_bar("render", "frame", len(self._frames)))
            cameras = [
                stack.enter_context(closing(self._views(c))) for c in range(len(self._cameras))
            ]
            views = stack.enter_context(closing(ahead(zip(*cameras, strict=True))))
            for index, panels in enumerate(views):
                yield self._compose(index, list(panels))
                progress.update()

    def _views(self, camera: int) -> Generator[Image.Image, None, None]:
        """Boxes go by the camera's own pictures, so a slower camera keeps both together."""
        footage = self._config.footage_of(self._config.cameras[camera])
        boxes, rate = self._boxes[self._boxes["camera"] == camera], self._fps * footage.rate
        glide = _glide(boxes, footage.numbers(boxes["frame"]), rate)
        faces = self._faces(camera, footage, boxes)
        with closing(pictures_to_show(self._recording, camera, self._frames)) as pictures:
            for picture, number in zip(
                pictures, footage.numbers(self._frames).tolist(), strict=True
            ):
                shown = faces.hidden(picture, number) if faces and picture else picture
                yield self._cameras[camera].draw(shown, glide.at(number), self.styles)

    def _faces(self, camera: int, footage: Footage, answered: np.ndarray) -> Faces | None:
        """The table may lack boxes that the rig has, and the other way round."""
        if self._detected is None:
            return None
        both = np.concatenate([answered, self._detected[self._detected["camera"] == camera]])
        both = both[both["frame"].argsort(kind="stable")]
        upright = stands_upright(self._recording.rig, camera)
        return Faces(both, footage.numbers(both["frame"]), self._fps * footage.rate, upright)

    def _compose(self, index: int, panels: list[Image.Image]) -> Image.Image:
        frame = int(self._frames[index])
        for panel, places, at, glide in self._maps:
            recent = places[slice(*at.searchsorted([frame - _TRAIL_SECONDS * self._fps, frame]))]
            panels.append(panel.draw(recent, glide.at(frame), self.styles, self._captions, index))
        canvas = Image.new("RGB", self.size, BACKGROUND)
        for picture, corner in zip(panels, self._corners, strict=True):
            canvas.paste(picture, corner)
        clock = label(self._captions.clock(index), TEXT, BACKGROUND, self._text)
        canvas.paste(clock, (canvas.width - clock.width, canvas.height - clock.height - _GAP))
        if words := self._captions.people(index):
            people = label(words, TEXT, BACKGROUND, self._text)
            canvas.paste(people, (canvas.width - people.width, _GAP))
        return canvas


def _glide(boxes: np.ndarray, numbers: np.ndarray, rate: float) -> Glide:
    gap = usual_gap(numbers)
    gap = gap if gap <= _LONGEST_STEP * rate else 1
    return Glide(boxes, numbers, gap, 1.5 * gap)


def _timeline(seen: np.ndarray, step: int, fps: float, speed: float) -> tuple[np.ndarray, float]:
    """The frames to show, and how many of them a second. No screen shows more than 60."""
    stride = math.ceil(speed * fps / step / 60)
    lengths = np.minimum(np.diff(seen) // step, math.ceil(_LONGEST_PAUSE * fps / step))
    within = np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths)
    frames = np.append(seen[:-1].repeat(lengths) + step * within, seen[-1])
    return frames[::stride], speed * fps / step / stride


def _records(windows: Iterable[Recording]) -> np.ndarray:
    """`BOX` records in time order. A rig's own boxes have no person and no place."""
    parts = [np.empty(0, BOX)]
    for window in windows:
        table, boxes = window.table, np.empty(len(window), BOX)
        boxes["frame"], boxes["camera"] = table["frame"], table["camera"]
        boxes["corners"] = window.box.numpy().clip(-1e9, 1e9)
        boxes["person"], boxes["ground"] = (
            table.get("person", -1),
            table.reindex(columns=GROUND_COLUMNS),
        )
        parts.append(boxes[boxes["frame"].argsort(kind="stable")])
    return np.concatenate(parts)


def _styles(boxes: np.ndarray, names: list[str]) -> dict[int, Style]:
    seen = pd.DataFrame(boxes[["person", "frame"]]).query("person >= 0").groupby("person")["frame"]
    first, last = seen.min(), seen.max()
    colours = choose_colours(first.to_numpy(), last.to_numpy()) % len(PALETTE)
    return {
        person: (legible(names[person], f"#{number}"), PALETTE[colours[number - 1]])
        for number, person in enumerate(first.index, 1)
    }


def _layout(
    sizes: np.ndarray, maps: int, width: int | None
) -> tuple[Size, list[tuple[Size, Size]]]:
    """The canvas's size, and each panel's corner and size: a grid of cameras, and then the maps."""
    columns = math.ceil(math.sqrt(len(sizes))) if len(sizes) > 2 or not maps else 1
    rows, cell = math.ceil(len(sizes) / columns), np.median(sizes, axis=0)
    natural = columns * cell[0] + bool(maps) * rows * cell[1]
    scale = (width or np.clip(natural, *_WIDTHS)) / natural
    width, height = (2 * round(side * scale / 2) for side in (natural, rows * cell[1]))  # for H.264
    cell, cells = cell * scale, []
    for index, size in enumerate(sizes):
        fitted = (size * ((cell - 2 * _GAP) / size).min()).round().clip(min=2)
        corner = cell * (index % columns, index // columns) + (cell - fitted) / 2
        cells.append((corner, fitted))
    for index in range(maps):
        left, tall = columns * cell[0], height / maps
        corner = np.array([left + _GAP, index * tall + _GAP])
        cells.append((corner, (np.array([width - left, tall]) - 2 * _GAP).clip(min=2)))
    return (width, height), [((int(x), int(y)), (int(w), int(h))) for (x, y), (w, h) in cells]
