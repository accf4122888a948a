"""What the viewer shows of a recording: which frames, and their people, boxes and pictures."""

import base64
import io
import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from sgccca.core.recording import BOX_COLUMNS, Recording
from sgccca.errors import InputError
from sgccca.geometry.outline import Outline
from sgccca.report.viewer.answers import GROUND_COLUMNS, with_rivals
from sgccca.report.viewer.errors import KINDS, find_errors
from sgccca.report.viewer.ground_map import ground_map
from sgccca.report.viewer.people import choose_colours, link_groups
from sgccca.video.pictures import pictures_to_show

Stretch = tuple[float, float]  # the first frame, and the one after the last

_MOST_FRAMES, _MOST_BOXES, _MOST_PICTURES = 1000, 60_000, 480
_IN_FULL = 10  # times as much, for a stretch that was asked for
_MOST_LINKED = 20_000  # frames
_MOST_TRAIL_POINTS = 40_000
_PICTURE_SIDE = 480  # pixels
_LISTED, _MOMENTS = 12, 60  # frames to list, each from another of so many parts of the recording
_DOUBTFUL = 0.5  # a group of less confidence is more likely wrong than right, and is marked


def cut(recording: Recording, stretch: Stretch | None) -> Recording:
    if stretch is None:
        return recording
    return recording.take(recording.table["frame"].between(*stretch, inclusive="left"))


def require_room(recordings: list[Recording], stretch: Stretch) -> None:
    """Refuse a stretch that is empty, or that no browser would open in full."""
    parts = [part for recording in recordings if len(part := cut(recording, stretch))]
    if not parts:
        frames = np.concatenate([recording.frames for recording in recordings])
        fix = f"the boxes lie in frames {frames.min()}:{frames.max() + 1}"
        raise InputError("there are no boxes in the frames asked for", fix)
    if (load := sum(map(page_load, parts)) / _IN_FULL) > 1:
        frames = max((part.frames for part in parts), key=len)
        fix = f"ask for fewer, such as --frames={frames[0]}:{frames[int(len(frames) / load)]}"
        raise InputError(f"{len(frames):,} frames are too many for one page", fix)


def page_load(recording: Recording) -> float:
    """How many pages of the usual size the whole recording would fill."""
    frames = len(recording.frames)
    pictures = frames * len(recording.footage)
    return max(frames / _MOST_FRAMES, len(recording) / _MOST_BOXES, pictures / _MOST_PICTURES)


def view(
    recording: Recording, share: float, all_frames: np.ndarray, area: Outline | None = None
) -> dict[str, Any]:
    """The data for `viewer.js`, with the `summary` that the command reports.

    Args:
        recording: With the viewer's columns.
        share: The part of its frames to show; all from 1 on.
        all_frames: The frames that it was taken from, of which a method may have seen a sample.
        area: The rig's, which the map shows.
    """
    order = np.lexsort([recording.table[key] for key in ("camera", "group", "frame")])
    recording = recording.take(order)
    table = recording.table
    table = table.assign(error=find_errors(table) if "label" in table else 0)
    errors = (table["error"] > 0).groupby(table["frame"]).sum()
    worst = -_lowest(-errors.where(errors > 0))
    least = _lowest(table.groupby("frame")["confidence"].mean())
    frames = _frames_to_show(recording.frames, share, [*worst.index, *least.index])

    step = float(np.median(np.diff(all_frames))) if len(all_frames) > 1 else 1.0
    if "track" not in table and len(errors) > _MOST_LINKED:
        table = table[table["frame"].isin(frames)]
    table = table.assign(person=table["group"] if "track" in table else link_groups(table, step))
    shown = replace(recording, table=table, identity=None).at_frames(frames)
    if second_opinion := "rival" not in table:
        doubted = shown.table.loc[shown.table["confidence"] < _DOUBTFUL, "frame"]
        shown = with_rivals(shown, doubted.unique())

    summary: dict[str, Any] = {
        "frames": len(all_frames),
        "frames_matched": len(errors),
        "frames_shown": len(frames),
        "least_confident": _listing(least.round(4), frames, "confidence"),
    }
    if "label" in table:
        summary["frames_labelled"] = table.loc[table["label"].notna(), "frame"].nunique()
        summary["frames_with_errors"] = int((errors > 0).sum())
        summary["worst_frames"] = _listing(worst.astype(int), frames, "wrong_boxes")
    rig, present = recording.rig, shown.table[shown.table["group"] >= 0]
    return {
        "name": recording.name,
        "summary": summary,
        "tracked": "track" in table,
        "second_opinion": second_opinion,
        "doubtful": _DOUBTFUL,
        "errors": KINDS,
        "fps": recording.fps,
        "step": step,
        "cameras": [
            {"name": name, "size": size, "pictures": _pictures(recording, name, frames)}
            for name, size in zip(rig.names, rig.size.tolist(), strict=True)
        ],
        "map": ground_map(rig, present[GROUND_COLUMNS].to_numpy(), area),
        "frames": _frames(shown.table),
        **_people(table[table["person"].isin(present["person"])], step),
    }


def _lowest(by_frame: pd.Series) -> pd.Series:
    """The lowest values, from frames that are far enough apart to be different moments."""
    moment = np.arange(len(by_frame)) * _MOMENTS // len(by_frame)
    ranked = by_frame.to_frame("value").assign(moment=moment).dropna()
    return ranked.sort_values("value", kind="stable").drop_duplicates("moment")["value"][:_LISTED]


def _listing(by_frame: pd.Series, shown: np.ndarray, name: str) -> list[dict[str, Any]]:
    listed = by_frame[by_frame.index.isin(shown)]
    return listed.rename(name).reset_index().to_dict("records")  # type: ignore[return-value]


def _frames_to_show(frames: np.ndarray, share: float, listed: list[int]) -> np.ndarray:
    """All of them; or the listed ones and an even spread of the rest."""
    room = max(math.floor(share * len(frames) + 1e-6), 1)
    if room >= len(frames):
        return frames
    chosen = np.array(listed[: (room + 1) // 2], np.int64)
    spread = np.linspace(0, len(frames) - 1, room - len(chosen)).round().astype(int)
    return np.union1d(frames[spread], chosen)


def _frames(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Each frame's people and boxes, as rows whose columns `viewer.js` names."""
    keys, kept = ["frame", "group"], table[table["group"] >= 0]
    people = kept.groupby(keys)[[*GROUND_COLUMNS, "confidence"]].mean().round(3)
    strongest = kept.sort_values("rival_score", kind="stable").groupby(keys).last()
    rival = pd.MultiIndex.from_arrays([people.index.get_level_values("frame"), strongest["rival"]])
    people = people.assign(
        person=strongest["person"],
        cluster=strongest["cluster"].astype(str),
        rival=strongest["person"].astype("Int64").reindex(rival).array,
        score=strongest["rival_score"].astype(float).round(2),
    )
    boxes = table[["person", "camera", "error"]].join(table[BOX_COLUMNS].astype(float).round(1))
    boxes = boxes.assign(label=table.get("label"))
    frames = np.unique(table["frame"])
    people_rows = _split(people, people.index.get_level_values("frame"), frames)
    return [
        {"frame": frame, "people": own_people, "boxes": own_boxes}
        for frame, own_people, own_boxes in zip(
            frames.tolist(), people_rows, _split(boxes, table["frame"], frames), strict=True
        )
    ]


def _people(table: pd.DataFrame, step: float) -> dict[str, Any]:
    """Each person's name, colour, span and trail, which also covers the frames not shown."""
    by_person = table.groupby("person")
    first, last = by_person["frame"].min(), by_person["frame"].max()
    names = by_person["track"].first() if "track" in table else first.index.astype(str)
    places = table.groupby(["person", "frame"])[GROUND_COLUMNS].mean().dropna().round(2)
    every = len(places) // _MOST_TRAIL_POINTS + 1
    points = places[::every].reset_index("frame")
    people = pd.DataFrame({"name": np.asarray(names), "first": first, "last": last}).assign(
        colour=choose_colours(first.to_numpy(), last.to_numpy()),
        trail=pd.Series(_split(points, points.index, first.index), first.index, object),
    )
    return {"people": people.to_dict("index"), "trail_step": step * every}


def _split(table: pd.DataFrame, key: Any, keys: Any) -> list[list[list[Any]]]:
    """The rows of each of `keys`, as JSON holds them. `key` [rows] is sorted."""
    rows = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    starts, ends = (np.searchsorted(key, keys, side) for side in ("left", "right"))
    return [rows[start:end] for start, end in zip(starts, ends, strict=True)]


def _pictures(recording: Recording, camera: str, frames: np.ndarray) -> list[str | None] | None:
    """Data addresses; None for what the footage lacks, where the page draws an outline."""
    if camera not in recording.footage:
        return None
    shown = pictures_to_show(recording, recording.rig.names.index(camera), frames)
    found = [None if picture is None else _address(picture) for picture in shown]
    return found if any(found) else None


def _address(picture: Image.Image) -> str:
    picture.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
    picture.save(encoded := io.BytesIO(), "JPEG", quality=65)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
