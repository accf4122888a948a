"""What limits a summary's figures, in the words of the site's owner."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from sgccca.errors import counted
from sgccca.metrics.tracking import LONGEST_ABSENCE
from sgccca.pipeline.overview import Overview
from sgccca.report.spans import spoken
from sgccca.site.answers import Answers
from sgccca.site.borders import MARGIN
from sgccca.site.coverage import seen_share
from sgccca.site.layout import mapped

_BRIEF = 10.0  # seconds in all, below which a person may be a scrap of someone else's track
_NOTABLE = 0.1  # a share


def limits_of(
    answers: Answers, overview: Overview, recorded: np.ndarray, check: Mapping[str, Any]
) -> list[str]:
    """Those that hold for this recording, the gravest first. `check` is the rig's, as JSON."""
    parts = (
        _of_cameras(overview, recorded, check),
        _of_coverage(answers, overview),
        _of_people(answers, overview, recorded),
        _of_measures(answers, overview),
    )
    return [sentence for part in parts for sentence in part]


def _of_cameras(
    overview: Overview, recorded: np.ndarray, check: Mapping[str, Any]
) -> Iterator[str]:
    if check["problems"]:
        yield (
            "The check of the cameras found a fault, and was overruled. One person may be counted "
            "as several, and every figure here may be wrong."
        )
    unsure = [name for name, own in check["cameras"].items() if not own["confirmed"]]
    if len(overview.config.cameras) == 1:
        yield "With one camera, people are missed while they are hidden behind others."
    elif unsure and not check["problems"]:
        yield (
            f"Too few people were seen together by {_listed('camera', unsure)} and another to "
            "confirm that they agree. Someone who passes between them may be counted twice."
        )
    total = np.diff(recorded).sum()
    if (missing := np.ptp(recorded) - total) > LONGEST_ABSENCE:
        yield f"Nothing was recorded for {spoken(missing)}, which the charts show hatched."
    for name, filmed in overview.filmed.items():
        shared = np.minimum(filmed[:, None, 1], recorded[:, 1])
        shared -= np.maximum(filmed[:, None, 0], recorded[:, 0])
        if (lacking := total - shared.clip(0).sum()) > max(0.02 * total, 2 * LONGEST_ABSENCE):
            yield (
                f"Camera “{name}” has no pictures for {spoken(lacking)}. Whoever only it could see "
                "in that time is missing."
            )
    if len(places := set(overview.sample.rig.places)) > 1:
        yield (
            f"The cameras watch {len(places)} separate places. Someone who goes from one to "
            "another may be counted in each."
        )


def _of_coverage(answers: Answers, overview: Overview) -> Iterator[str]:
    site, rig = answers.site, overview.sample.rig
    config = overview.config
    for name in (name for name, zone in site.zones.items() if site.outside(zone) > _NOTABLE):
        yield (
            f"{_share(site.outside(site.zones[name])).capitalize()} of “{name}” lies outside the "
            "area, where nobody is counted."
        )
    shapes = [("the area", config.area, site.area)]
    shapes += [(f"“{name}”", config.zones[name], zone) for name, zone in site.zones.items()]
    for name, drawn, shape in shapes:
        if (
            drawn
            and not drawn.camera
            and shape
            and (unseen := 1 - seen_share(shape, rig)) > _NOTABLE
        ):
            yield (
                f"In {_share(unseen)} of {name}, no camera sees the floor, so people there may be "
                "missed."
            )
    if site.plan and len(answers.cells) and len(set(rig.places)) == 1:
        share = mapped(site.plan.from_ground, answers.cells) / site.plan.size
        if (off := np.average((abs(share - 0.5) > 0.5).any(1), weights=answers.seconds)) > _NOTABLE:
            yield f"{off:.0%} of people's time lies off the floor plan, which may be misplaced."
    if site.area is None:
        yield "No area is drawn, so everyone whom a camera sees is counted, passers-by included."


def _of_people(answers: Answers, overview: Overview, recorded: np.ndarray) -> Iterator[str]:
    visits = answers.visits
    known = (
        "is recognised by how they look, above all by their clothes. That can fail, so they may "
        "be counted again, and two people who dress alike may be taken for one"
        if overview.config.embeddings
        else "is usually counted again, since people's looks were not compared"
    )
    yield f"Staff are counted like anyone else. Someone who leaves and comes back {known}."
    each = visits.groupby("track")["seconds"].sum()
    if (brief := int((each < _BRIEF).sum())) and np.ptp(recorded) > 4 * _BRIEF:
        yield (
            f"{counted(brief, 'person was', 'people were')} seen for under {_BRIEF:g} seconds. "
            "Such a glimpse can be a shadow, a reflection, or someone who was counted already."
        )
    cut = np.zeros(len(visits), bool)
    for start, end in recorded:
        for column, edge in (("start", start), ("end", end)):
            cut |= (abs(visits[column] - edge) <= LONGEST_ABSENCE).to_numpy()
    if people := visits["track"][cut].nunique():
        yield (
            f"{counted(people, 'person was', 'people were')} there as the recording began or "
            "ended, and so stayed longer than is shown."
        )
    yield (
        f"Time counts while someone is in sight. Being hidden from all cameras for more than "
        f"{LONGEST_ABSENCE:g} seconds ends a visit, and a line crossed meanwhile is missed."
    )


def _of_measures(answers: Answers, overview: Overview) -> Iterator[str]:
    if answers.site.lines or answers.site.zones:
        yield (
            f"Positions are estimates, so someone has to be {MARGIN * 100:g} cm past a line to "
            "have crossed it. Whoever stands at a zone's edge may be counted on either side."
        )
    if overview.wall is None:
        yield "The recording does not say when it was made, so times count from its start."


def _share(share: float) -> str:
    return "all" if share > 0.995 else f"{share:.0%}"


def _listed(noun: str, names: list[str]) -> str:
    *others, last = (f"“{name}”" for name in names)
    return f"{noun}s {', '.join(others)} or {last}" if others else f"{noun} {last}"
