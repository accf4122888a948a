"""`report.html`: the answers for a site, for someone who has never heard of a tracker.

It holds no camera's picture, and its size follows the number of stays, not of frames.
"""

import os
import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from sgccca.errors import Remarks, counted
from sgccca.pipeline.overview import Overview
from sgccca.report import spans
from sgccca.report.heatmap import RAMP, HeatMap, zone_colours
from sgccca.report.page import data_url, write_page
from sgccca.site import Site, tables
from sgccca.site.answers import Answers

_COLUMNS = 240  # of the chart of people over time, at most
_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400]  # seconds
_BESIDE = 0.3  # metres from a line, at which its two sides are looked up
_WAYS = ["to the right", "down", "to the left", "up"]


def write_summary(
    page: Path,
    answers: Answers,
    overview: Overview,
    recorded: np.ndarray,
    maps: Sequence[HeatMap],
    limits: Sequence[str],
    remarks: Remarks,
) -> None:
    """`recorded` [K, 2] are the stretches that were examined, and `limits` whole sentences."""
    wall, site, times = overview.wall, answers.site, tables.whole_seconds(recorded)
    first, last = float(recorded[0, 0]), float(recorded[-1, 1])
    days = bool(wall) and last - first > 86400

    def figures(name: str) -> dict[str, Any]:
        own = answers.stays[answers.stays["zone"] == name]
        each, people = own.groupby("track")["seconds"].sum(), tables.people_at(own, name, times)
        return {
            "name": name,
            "people": len(each),
            "seconds": each.sum(),
            "typical": each.median() if len(each) else 0,
            "peak": int(people.max()),
            "peak_time": float(times[people.argmax()]),
            "mean": float(people.mean()),
        }

    write_page(
        page,
        "site/summary.html",
        overview.config.inputs,
        period=spans.period(first, last, wall),
        cameras=counted(len(overview.config.cameras), "camera"),
        has_area=site.area is not None,
        has_clock=wall is not None,
        whole=figures(tables.WHOLE_AREA),
        zones=[figures(name) | {"colour": own} for name, own in zone_colours(site).items()],
        lines=[_line(name, answers) for name in site.lines],
        maps=list(map(_map, maps)),
        ramp=[f"rgb({r} {g} {b} / {a / 255:.2f})" for r, g, b, a in RAMP],
        limits=limits,
        remarks=Remarks(
            [*map(without_folders, remarks.warnings)], [*map(without_folders, remarks.notes)]
        ),
        spoken=spans.spoken,
        counted=counted,
        moment=lambda seconds: spans.moment(seconds, wall, days),
        data={
            "origin": wall and (spans.local(0, wall) - datetime(1970, 1, 1)).total_seconds(),
            "recorded": recorded.round(1).tolist(),
            "zones": [*zone_colours(site).items()],
            "occupancy": _occupancy(answers, times),
            "people": _people(answers, first),
            "crossings": _crossings(answers, first),
        },
    )


def without_folders(said: str) -> str:
    """Folders may have any letters, and spaces, so the file system says where one ends."""
    ends = [slash.end() for slash in re.finditer(r"[/\\]", said)]
    for word in re.finditer(r"[^\s\"'(]+", said):
        start = word.start()
        # Unlike Path's, this test does not raise for a name that is too long.
        if folders := [end for end in ends if os.path.isdir(said[start:end])]:  # noqa: PTH112
            return said[:start] + without_folders(said[folders[-1] :])
    return said


def _occupancy(answers: Answers, times: np.ndarray) -> dict[str, Any]:
    """For the area and then each zone, the mean and the peak of each column that was recorded."""
    step = next((s for s in _STEPS if np.ptp(times) <= s * _COLUMNS), _STEPS[-1])
    column, series = (times - times[0]) // step, []
    for name in (tables.WHOLE_AREA, *answers.site.zones):
        people = pd.Series(tables.people_at(answers.stays, name, times)).groupby(column)
        series.append({"mean": people.mean().round(2).tolist(), "peak": people.max().tolist()})
    return {"step": step, "times": (times[0] + np.unique(column) * step).tolist(), "series": series}


def _people(answers: Answers, first: float) -> list[list[int]]:
    """Each one's track; then for each stay its zone (0 is the area), start and length in tenths."""
    stays, names = answers.stays, [tables.WHOLE_AREA, *answers.site.zones]
    tenths = np.column_stack([stays["start"] - first, stays["seconds"]]) * 10
    rows = np.column_stack([stays["zone"].map(names.index), tenths.round()]).astype(int)
    groups = stays.groupby("track").indices.items()
    return [[int(str(track)), *rows[own].ravel().tolist()] for track, own in groups]


def _crossings(answers: Answers, first: float) -> list[list[list[int]]]:
    """For each line and direction, the times in tenths of a second."""
    table = answers.crossings
    tenths = ((table["time"] - first) * 10).round().astype(int)
    return [
        [tenths[(table["line"] == name) & (table["direction"] == way)].tolist() for way in (1, -1)]
        for name in answers.site.lines
    ]


def _line(name: str, answers: Answers) -> dict[str, Any]:
    site, own = answers.site, answers.crossings[answers.crossings["line"] == name]
    ways = []
    for direction in (1, -1):
        forward = direction * site.forward(name)
        x, y = site.to_map[:2, :2] @ forward
        angle, rows = np.degrees(np.arctan2(y, x)), own[own["direction"] == direction]
        words = _leading(site, site.lines[name], forward)
        words = words or f"{_WAYS[round(angle / 90) % 4].capitalize()} on the map"
        ways.append({"words": words, "angle": round(angle), "count": len(rows)})
    return {"name": name, "ways": ways, "people": own["track"].nunique()}


def _leading(site: Site, ends: np.ndarray, forward: np.ndarray) -> str:
    """What a crossing enters, or else leaves, if that is the same all along the line."""
    along = ends[0] + np.outer([0.2, 0.5, 0.8], ends[1] - ends[0])
    behind, ahead = (shapely.points(along + side * _BESIDE * forward) for side in (-1, 1))
    named = [(site.area, "In", "Out")] if site.area else []
    named += [(zone, f"Into {name}", f"Out of {name}") for name, zone in site.zones.items()]
    for shape, entering, leaving in named:
        before, after = shape.intersects(behind), shape.intersects(ahead)
        if (before != after).all() and len(set(after)) == 1:
            return entering if after[0] else leaving
    return ""


def _map(heat: HeatMap) -> dict[str, Any]:
    plan, frame = heat.frame.picture(), heat.frame
    return heat.shapes | {
        "place": frame.place,
        "size": np.round(frame.size, 1).tolist(),
        "plan": plan and data_url(plan),
        "heat": data_url(heat.layer),
        "cameras": {name: place.round(1).tolist() for name, place in frame.cameras.items()},
        "scale": frame.scale_bar(),
    }
