"""What the viewer holds of a recording: every instant's boxes, and some instants' pictures."""

from collections.abc import Collection
from datetime import UTC
from typing import Any

import numpy as np
import pandas as pd

from sgccca.core.recording import BOX_COLUMNS, Recording
from sgccca.metrics.box_errors import KINDS, BoxErrors
from sgccca.pipeline.doubts import DOUBTFUL, Doubts
from sgccca.pipeline.replay import GROUND_COLUMNS, UNLABELLED, WHOLE, Replay, Stretch
from sgccca.report.colours import PALETTE, choose_colours
from sgccca.report.ground_map import ground_maps
from sgccca.report.page import data_url
from sgccca.report.viewer.packing import packed
from sgccca.site import Site
from sgccca.video.pictures import pictures_to_show

MOST_PICTURES = 800  # on one page
_IN_FULL = 6  # times as many, for a stretch that was asked for
_PICTURE_SIDE, _QUALITY = 480, 45  # pixels, and WebP's from 0 to 100
_GRID = 1000  # boxes are stored in so many parts of their picture's longer side
_FAR = 1e9  # the largest number that is stored of a box or a place
_MAP_SAMPLE = 50_000  # boxes
_LISTED, _MOMENTS = 10, 60  # frames to list, each from another of so many parts of the recording
_VISIT_GAP = 2.0  # seconds unseen, after which the timeline shows a person as away


def view(
    replay: Replay,
    site: Site,
    stretch: Stretch = WHOLE,
    share: float = 1.0,
    counted: Collection[int] | None = None,
) -> dict[str, Any]:
    """The data for `recording.js`, with the `summary` that the command reports.

    Args:
        replay: It is read once, a window at a time.
        site: What the map shows.
        stretch: The frames to show.
        share: Its part of the page's pictures.
        counted: The people who count, if they have been counted.
    """
    frames = replay.frames_in(stretch)
    seconds, judge, doubts = replay.seconds(frames), BoxErrors(replay.tracked), Doubts()
    step = float(np.median(np.diff(seconds))) if len(frames) > 1 else 1 / replay.rate
    chunks, by_instant, by_visit, sample = [], [], [], []
    for window in replay.windows(stretch):
        error, owner = judge.of(window.table)
        instant = frames.searchsorted(window.table["frame"])
        boxes = window.table.assign(instant=instant, error=error, owner=owner)
        people = _people(boxes, doubts.of(window))
        chunks.append({"first": int(instant.min()), **_packed(replay, boxes, people)})
        by_instant.append(_instants(boxes, people))
        by_visit.append(_visits(people.assign(last=people["instant"]), seconds, step))
        lasting = ~boxes["person"].isin([-1, *replay.letters])  # false boxes stand anywhere
        placed = boxes[lasting if lasting.any() else boxes["person"] >= 0]
        sample.append(placed[:: replay.boxes // _MAP_SAMPLE + 1].copy())
    instants = pd.concat(by_instant).assign(frame=frames, milliseconds=1000 * seconds)
    summary = _summary(instants, replay.labelled)
    listed = [one["frame"] for one in summary.get("worst_frames", []) + summary["least_confident"]]
    room = share * MOST_PICTURES * (1 if stretch == WHOLE else _IN_FULL)
    pictured = _spread(frames, int(room / max(len(replay.sample.footage), 1)), listed)
    rig, wall = replay.rig, replay.wall
    pictures = [_pictures(replay.sample, camera, pictured) for camera in range(len(rig))]
    summary["frames_with_pictures"] = len(pictured) if any(pictures) else 0
    return {
        "name": replay.sample.name,
        "summary": summary,
        "tracked": replay.tracked,
        "timed": replay.timed,
        "step": step,
        # As if it were UTC, so that every browser shows the site's own time.
        "wall": wall and 1000 * wall.origin.replace(tzinfo=UTC).timestamp(),
        "names": list(replay.names),
        "people": _roster(replay, _visits(pd.concat(by_visit), seconds, step), counted),
        "instants": packed(instants[["frame", "milliseconds", "people", "errors", "doubts"]]),
        "chunks": chunks,
        "cameras": [
            {"name": name, "size": size, "pictures": own}
            for name, size, own in zip(rig.names, rig.size.tolist(), pictures, strict=True)
        ],
        "pictured": frames.searchsorted(pictured).tolist() if any(pictures) else [],
        "origin": rig.origin[0].tolist(),
        "maps": ground_maps(rig, site, pd.concat(sample)),
        "plan": data_url(site.plan.picture()) if site.plan else None,
        "palette": PALETTE,
        "errors": KINDS,
        "doubtful": 100 * DOUBTFUL,
        "grid": _GRID,
    }


def _people(boxes: pd.DataFrame, doubts: pd.DataFrame) -> pd.DataFrame:
    """One row for each person and instant, with the box in question if they are doubtful."""
    keys = ["frame", "group"]
    groups = boxes[boxes["person"] >= 0].groupby(keys)
    people = groups[[*GROUND_COLUMNS, "confidence"]].mean()
    people = people.join(groups[["instant", "person", "cluster"]].first())
    doubts = doubts.set_index(keys)[["camera", "support", "rival", "rival_camera", "rival_score"]]
    people = people.join(doubts.astype(float))
    return people.assign(rival=_person_of(people.reset_index(), "rival", boxes))


def _person_of(rows: pd.DataFrame, column: str, boxes: pd.DataFrame) -> np.ndarray:
    """[rows] who the group in this column is in the row's frame, or NaN."""
    known = boxes.loc[boxes["person"] >= 0, ["frame", "group", "person"]].drop_duplicates()
    wanted = rows[["frame"]].assign(group=rows[column].fillna(-1).astype(np.int64))
    return wanted.merge(known, "left")["person"].to_numpy(float)


def _packed(replay: Replay, boxes: pd.DataFrame, people: pd.DataFrame) -> dict[str, Any]:
    """In the order of people and time, in which one row is much like the one before."""
    side = replay.rig.size.numpy().max(1)[boxes["camera"], None]
    owner = np.where(boxes["error"] > 0, boxes["owner"], -1)
    owner = owner if replay.tracked else _person_of(boxes.assign(owner=owner), "owner", boxes)
    boxes = boxes[["instant", "person", "camera", "label", "error"]].assign(
        owner=owner, **(boxes[BOX_COLUMNS] * _GRID / side).clip(-_FAR, _FAR)
    )
    centimetres = 100 * (people[GROUND_COLUMNS] - replay.rig.origin[0].numpy())
    percent = (100 * people[["confidence", "support", "rival_score"]] + 1e-4) // 1
    people = people.assign(**centimetres.clip(-_FAR, _FAR), **percent)
    return {
        "boxes": packed(boxes.sort_values(["person", "camera", "instant"])),
        "people": packed(people.sort_values(["person", "instant"])),
    }


def _instants(boxes: pd.DataFrame, people: pd.DataFrame) -> pd.DataFrame:
    of_boxes = {"errors": boxes["error"] > 0, "labelled": boxes["label"] != UNLABELLED}
    of_people = {"people": 1, "doubts": people["confidence"] < DOUBTFUL}
    instants = pd.DataFrame(of_boxes).groupby(boxes["instant"]).sum()
    instants = instants.join(pd.DataFrame(of_people).groupby(people["instant"]).sum()).fillna(0)
    kept = boxes[boxes["person"] >= 0]
    return instants.assign(confidence=kept.groupby("instant")["confidence"].mean())


def _visits(spans: pd.DataFrame, seconds: np.ndarray, step: float) -> pd.DataFrame:
    """Each `person`'s spans from `instant` to `last`, joined where little lies between them."""
    spans = spans[["person", "instant", "last"]].sort_values(["person", "instant"])
    person, first, last = spans.to_numpy(np.int64).T
    away = seconds[first] - seconds[np.roll(last, 1)] > max(_VISIT_GAP, 2 * step)
    visits = spans.groupby((away | (np.diff(person, prepend=-1) != 0)).cumsum())
    return visits.agg({"person": "first", "instant": "first", "last": "last"})


def _roster(
    replay: Replay, visits: pd.DataFrame, counted: Collection[int] | None
) -> dict[int, dict[str, Any]]:
    """By each person's index into the names."""
    spans = visits.groupby("person")[["instant", "last"]]
    colours = choose_colours(spans.min()["instant"].to_numpy(), spans.max()["last"].to_numpy())
    return {
        int(str(person)): {
            "colour": colour,
            "visits": own.to_numpy().tolist(),
            "fleeting": person in replay.letters,
            "uncounted": counted is not None and person not in counted,
        }
        for (person, own), colour in zip(spans, colours.tolist(), strict=True)
    }


def _summary(instants: pd.DataFrame, labelled: bool) -> dict[str, Any]:
    by_frame = instants.set_index("frame")
    summary: dict[str, Any] = dict.fromkeys(
        ["frames", "frames_matched", "frames_shown"], len(instants)
    )
    summary["least_confident"] = _listing(_lowest(by_frame["confidence"]).round(4), "confidence")
    if labelled:
        errors = by_frame["errors"]
        summary["frames_labelled"] = int((by_frame["labelled"] > 0).sum())
        summary["frames_with_errors"] = int((errors > 0).sum())
        worst = -_lowest(-errors.where(errors > 0)).astype(int)
        summary["worst_frames"] = _listing(worst, "wrong_boxes")
    return summary


def _lowest(by_frame: pd.Series) -> pd.Series:
    """The lowest values, from frames that are far enough apart to be different moments."""
    moment = np.arange(len(by_frame)) * _MOMENTS // len(by_frame)
    ranked = by_frame.to_frame("value").assign(moment=moment).dropna()
    return ranked.sort_values("value", kind="stable").drop_duplicates("moment")["value"][:_LISTED]


def _listing(by_frame: pd.Series, name: str) -> list[dict[str, Any]]:
    return by_frame.rename(name).reset_index().to_dict("records")  # type: ignore[return-value]


def _spread(frames: np.ndarray, room: int, listed: list[int]) -> np.ndarray:
    """All of them; or the listed ones and an even spread of the rest."""
    if room >= len(frames):
        return frames
    chosen = np.array(listed[: max(room, 1)], np.int64)
    spread = np.linspace(0, len(frames) - 1, max(room, 1) - len(chosen)).round().astype(int)
    return np.union1d(frames[spread], chosen)


def _pictures(recording: Recording, camera: int, frames: np.ndarray) -> list[str | None] | None:
    """Data addresses; None for what the footage lacks, where the page draws an outline."""
    found = []
    for picture in pictures_to_show(recording, camera, frames):
        if picture:
            picture.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
        found.append(data_url(picture, _QUALITY) if picture else None)
    return found if any(found) else None
