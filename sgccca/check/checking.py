"""The thorough check that `sgccca check` runs, and the quick one that `associate` runs."""

import numpy as np

from sgccca.check.agreement import Agreement
from sgccca.check.diagnosis import Diagnosis
from sgccca.check.findings import Findings, Problem, Standing
from sgccca.check.ground_frame import ROUGH
from sgccca.check.slips import corners
from sgccca.check.symptoms import own_symptom
from sgccca.check.views import View, views_of
from sgccca.core.recording import Recording
from sgccca.errors import warn

_QUICK_FRAMES = 400
_MOST_COMPARED = 20  # cameras, at about 0.1 s each; in a larger rig, each is judged by itself


def check(recording: Recording, *, timed: bool = False) -> Findings:
    """Name each faulty camera, with the likely cause and the fix.

    `timed` says that the frames were made from a column of times, which changes a fix.
    """
    views = views_of(recording)
    counts = np.bincount(recording.table["camera"].to_numpy(np.int64), minlength=len(views))
    judged = _judgeable(views)
    diagnosis = Diagnosis(judged, thorough=True, timed=timed) if judged else None
    cameras, problems = {}, []
    for view, boxes in zip(views, counts.tolist(), strict=True):
        cameras[view.name] = Standing(boxes)
        if not view.calibrated:
            fix = "give it a homography, or K, R and t, or run sgccca calibrate"
            problems.append(Problem(view.name, "uncalibrated", "it has no calibration", fix))
        elif diagnosis and len(view):
            problem = diagnosis.problems.get(view.name)
            cameras[view.name] = _standing(boxes, diagnosis.agreements[view.name], problem)
            if problem and problem.kind != ROUGH:
                problems.append(problem)
    return Findings(cameras, problems)


def warn_of_faults(recording: Recording) -> None:
    """The quick part of `check`, which searches for no lag and no ground frame, as warnings."""
    frames = recording.frames
    sample = recording.at_frames(frames[:: len(frames) // _QUICK_FRAMES + 1])
    for problem in _quick_problems(_judgeable(views_of(sample))):
        if problem.kind in ("no_agreement", "no_overlap"):
            doubt = "its people do not appear where the other cameras see people"
            warn(f'camera "{problem.camera}": {doubt}; sgccca check looks for the cause')
        else:
            warn(f"{problem}; sgccca check looks further")


def _judgeable(views: list[View]) -> list[View]:
    return [view for view in views if view.calibrated and len(view)]


def _standing(boxes: int, agreement: Agreement, problem: Problem | None) -> Standing:
    quality = round(float(np.clip(agreement.quality, 0, 1)), 3) if agreement.shared else None
    if problem and problem.kind == ROUGH:
        return Standing(boxes, quality, confirmed=True, advice=f"{problem.cause}; {problem.fix}")
    return Standing(boxes, quality, confirmed=agreement.significant and not problem)


def _quick_problems(views: list[View]) -> list[Problem]:
    if 0 < len(views) <= _MOST_COMPARED:
        return list(Diagnosis(views, thorough=False, timed=False).problems.values())
    alone = (mend.problem if (mend := corners(view)) else own_symptom(view) for view in views)
    return [problem for problem in alone if problem]
