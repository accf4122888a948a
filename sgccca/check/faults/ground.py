"""A camera that is not where its calibration says: always, or from some frame on.

Points are complex numbers, and a motion (a, b, c) takes z to a z + b conj(z) + c.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from sgccca.calibrate.agreement import SPOT, match
from sgccca.calibrate.placement import ground_frame, users_frame
from sgccca.calibrate.views import People, View
from sgccca.check.evidence import Correction, Evidence
from sgccca.check.faults.registry import GROSS, fault
from sgccca.check.findings import ROUGH, Timing
from sgccca.geometry.person import PERSON_HEIGHT
from sgccca.geometry.projective import foot_points
from sgccca.utils.arrays import equal_pairs, thinned, to_xy

FAR_OFF = 1.25  # metres, from which a camera is at fault
_GROSS = 0.45  # as of a turn by 26°: no careless calibration turns or scales by as much
_CAREFUL = 0.5  # the quality that a mere shift must restore, for the rig not to be rough as well
_TURNS = np.exp(2j * np.pi * np.arange(36) / 36)
_PLANE = np.ix_([0, 1, 3], [0, 1, 3])


@fault(factor=1.6, relative=True)
def other_ground_frame(view: View, rig: Evidence) -> Iterator[Correction]:
    """Shifted, turned, mirrored or in another unit. If only slightly, it is merely rough."""
    own, partners = rig.people[view.name], rig.partners(view.name, 4)
    for frame in _registrations(view, partners, rig.instants):
        moved, matrix = _moved(view, frame), frame[_PLANE]
        moves = abs(moved.people(rig.instants).ground - own.ground)
        metres = float(np.median(moves)) / partners[0].unit
        trial = rig.trial([Correction(moved, ROUGH, "", "")])
        if not trial.ample:
            continue
        # A rough camera still agrees somewhat, and no shift makes it agree well.
        plain = trial.after.sum() > min(_CAREFUL * trial.room.sum(), GROSS * trial.before.sum())
        gross = np.linalg.norm(matrix[:2, :2] - np.eye(2), 2) > _GROSS
        if not (gross or metres > (FAR_OFF if plain else 2 * FAR_OFF)):
            yield rough(moved, metres)
            continue
        user, apart = users_frame(view.rig)[_PLANE], rig.agreement[view.name].shared.mean() < 0.02
        matrix = user @ matrix @ np.linalg.inv(user)
        yield Correction(
            moved,
            "ground_frame",
            f"its ground frame disagrees with the rest: it is {_difference(matrix, metres)}"
            + ", so that it overlaps no other camera" * bool(apart),
            "calibrate it with the same origin, axes and unit as the others, or multiply its "
            f"homography from the left by {_written(matrix)}; sgccca calibrate --refine does that",
            {"correction": matrix.tolist(), "overlaps": not apart},
            prior=0.8,
        )


def rough(view: View, metres: float) -> Correction:
    cause, fix = (
        f"its calibration is about {metres:.1f} m off",
        "sgccca calibrate --refine improves it",
    )
    return Correction(view, ROUGH, cause, fix, {"metres": round(metres, 2)}, prior=0.8)


@fault(factor=1.8, relative=True)
def camera_moved(view: View, rig: Evidence) -> Iterator[Correction]:
    """While it agrees worst, its picture was shifted, as by a knock, or else its ground."""
    if not (period := rig.worst_period(view.name)):
        return
    instants = rig.instants[(rig.instants >= period.first) & (rig.instants <= period.last)]
    own, partners = view.people(instants), rig.partners(view.name, 4)
    i, others, weight = _simultaneous(own, [partner.people(instants) for partner in partners])
    head = (own.box[i, 0] + own.box[i, 2]) / 2 + 1j * own.box[i, 1]
    gaps = _pixels(view, others, view.unit * PERSON_HEIGHT) - head
    steps = [
        _vote(gaps, weight, 0.3 * np.median(own.box[:, 3] - own.box[:, 1]))[1] + 0 * view.frame
    ]
    feet = view.rig.to_ground(
        foot_points(torch.tensor(view.box)), torch.zeros(len(view), dtype=torch.long)
    ).numpy() @ [1, 1j]
    for frame in _registrations(view, partners, instants):
        (x, y), (u, v) = frame[0, [0, 1]], frame[1, [0, 1]]
        there = complex(x, u) * feet.real + complex(y, v) * feet.imag + complex(*frame[:2, 3])
        steps.append(np.nan_to_num(_pixels(view, there, 0) - _pixels(view, feet, 0)))
    for step in steps:
        moved = replace(view, box=view.box + np.tile(to_xy(step), 2))
        first, last = _while_better(moved, rig)
        within = (view.frame >= first) & (view.frame <= last)
        metres = np.median(abs(moved.people(instants).ground - own.ground)) / view.unit
        if 0.1 < within.mean() < 0.9 and metres > 0.5:
            words, details = when(first, last, rig.timing)
            yield Correction(
                replace(view, box=np.where(within[:, None], moved.box, view.box)),
                "camera_moved",
                f"it was moved: {words}, its people are {metres:.1f} m off",
                "split the recording there, and run sgccca calibrate --refine on that part",
                details,
                prior=0.8,
                during=(first, last),
            )


def when(first: float, last: float, timing: Timing) -> tuple[str, dict[str, int]]:
    """Words and details for a run of frames, either of whose ends may be infinite."""
    ends = {k: round(end) for k, end in (("from", first), ("until", last)) if np.isfinite(end)}
    words = " ".join(f"{word} {timing.at(frame)}" for word, frame in ends.items())
    return words, {f"{word}_frame": frame for word, frame in ends.items()}


def _while_better(moved: View, rig: Evidence) -> tuple[float, float]:
    """The run of frames in which it gains most over the camera as given."""
    trial = rig.trial([Correction(moved, "", "", "")])
    lead = np.append(0, np.cumsum(trial.after - trial.before))
    stop = int((lead - np.minimum.accumulate(lead)).argmax())
    start = int(lead[: stop + 1].argmin())
    noise = 0.04 * (lead[stop] - lead[start])  # an end that gains less is the recording's own
    first = rig.instants[start - 1 : start + 1].mean() if -lead[start] > noise else -np.inf
    return np.ceil(first), rig.instants[stop - 1] if lead[stop] - lead[-1] > noise else np.inf


def _registrations(view: View, partners: list[View], instants: np.ndarray) -> Iterator[np.ndarray]:
    """Frames [4, 4] that lay its people on the partners': the nearest such, and the best of all.

    Simultaneous boxes vote for a shift under each turn (Ballard 1981), and iterative closest
    points polish the result (Besl and McKay 1992).
    """
    own, others = view.people(instants), [partner.people(instants) for partner in partners]
    i, target, weight = _simultaneous(own, others)
    if len(i) == 0 or not np.isfinite(view.height):
        return
    unit = float(np.median([partner.unit for partner in partners]))
    scale = unit / view.unit if abs(np.log(unit / view.unit)) > 0.25 else 1.0
    centred, votes = own.ground[i] - own.centre, []
    for a, b in [
        *((scale * turn, 0j) for turn in _TURNS),
        *((0j, scale * turn) for turn in _TURNS),
    ]:
        count, step = _vote(target - a * centred - b * centred.conj(), weight, SPOT * unit)
        votes.append((count, (a, b, step - a * own.centre - b * np.conj(own.centre))))
    for a, b, c in {votes[0][1], max(votes, key=lambda vote: vote[0])[1]}:
        source = own.ground.conj() if b else own.ground
        for sway in (0.5, 0.35, 0.2, 0.1):
            matrix = ground_frame(a, b, c)[:3]
            matrix[2, 2] = 1
            mean = own.mean @ matrix[:, :3].T + matrix[:, 3]
            covariance = matrix[:, :3] @ own.covariance @ matrix[:, :3].T
            moved = own._replace(mean=mean, covariance=covariance, unit=unit)
            pairs = [(match(moved, other, sway=sway)[0][0], other) for other in others]
            x = np.concatenate([source[j >= 0] for j, _ in pairs])
            y = np.concatenate([other.ground[j[j >= 0]] for j, other in pairs])
            if len(x) < 10 or not x.std():
                break
            turn = y.std() / x.std() * np.exp(1j * np.angle(np.vdot(x - x.mean(), y - y.mean())))
            a, b, c = 0j if b else turn, turn if b else 0j, y.mean() - turn * x.mean()
        else:
            yield ground_frame(a, b, c)


def _simultaneous(own: People, others: list[People]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Own rows, others' places, and weights: 1 at the same instant, and -1 at a far one."""
    count, parts = len(own.first) - 1, [np.empty((3, 0))]
    for other in others:
        for weight, shift in ((1, 0), (-1, count // 2)):
            i, j = equal_pairs((own.instant + shift) % max(count, 1), other.instant)
            parts.append(np.array([i, other.ground[j], np.full(len(i), weight)]))
    rows, places, weights = thinned(np.hstack(parts).T, 12_000).T
    return rows.real.astype(int), places, weights.real


def _vote(steps: np.ndarray, weight: np.ndarray, cell: float) -> tuple[float, complex]:
    """The most votes beyond chance in two by two cells, and the mean step there."""
    cells = np.where(abs(steps) < 1e9 * cell, steps / cell, 0)
    x, y = np.floor(cells.real).astype(int) % 64, np.floor(cells.imag).astype(int) % 64
    votes = np.bincount(64 * x + y, weight, 64 * 64).reshape(64, 64)
    for axis in (0, 1):
        votes = votes + np.roll(votes, -1, axis)
    best_x, best_y = divmod(votes.argmax(), 64)
    chosen = np.nan_to_num(steps[((x - best_x) % 64 < 2) & ((y - best_y) % 64 < 2) & (weight > 0)])
    return votes.max(), complex(*np.median(to_xy(chosen), 0)) if len(chosen) else 0j


def _pixels(view: View, ground: np.ndarray, height: float) -> np.ndarray:
    """Where it shows points at this height above the ground."""
    points = np.column_stack([to_xy(ground), np.full(len(ground), height)]) / view.unit
    seen = np.pad(points, ((0, 0), (0, 1)), constant_values=1) @ view.model["projection"][0].T
    pixels = torch.from_numpy(seen[:, :2] / np.where(seen[:, 2:] > 0, seen[:, 2:], np.nan))
    return view.rig.distort(pixels, torch.zeros(len(pixels), dtype=torch.long)).numpy() @ [1, 1j]


def _moved(view: View, frame: np.ndarray) -> View:
    homography = torch.from_numpy(frame[_PLANE]) @ view.rig.homography
    projection = view.rig.projection @ torch.from_numpy(np.linalg.inv(frame))
    return replace(view, rig=replace(view.rig, homography=homography, projection=projection))


def _difference(matrix: np.ndarray, metres: float) -> str:
    determinant = np.linalg.det(matrix)
    scale = abs(determinant) ** -0.5
    angle = abs(np.degrees(np.arctan2(matrix[1, 0], matrix[0, 0])))
    ways = []
    if determinant < 0:
        ways.append("mirrored (one axis has the other sign, or x and y are exchanged)")
    elif angle > 7:
        ways.append(f"turned by {angle:.0f}°")
    if abs(np.log(scale)) > 0.2:
        ways.append(f"in another unit (its lengths are {scale:.3g} times theirs)")
    return " and ".join(ways) or f"shifted by about {metres:,.1f} m"


def _written(matrix: np.ndarray) -> str:
    """With digits enough for map coordinates."""
    digits = 4 if abs(matrix).max() < 1e4 else 11
    rows = (", ".join(f"{value:.{digits}g}" for value in row) for row in matrix.round(12) + 0.0)
    return f"[[{'], ['.join(rows)}]]"
