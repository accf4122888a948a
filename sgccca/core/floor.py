"""Where the floor is, for fully calibrated cameras whose plane z = 0 may be anywhere.

The rays through two simultaneous boxes meet if they show one person, wherever the floor is. The
middles of people lie near one plane, which RANSAC finds (Fischler and Bolles 1981), and their feet
then give the floor. Middles come first because they do not depend on which way up a camera is;
heads take their place where legs are hidden.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from sgccca.core.recording import Recording
from sgccca.geometry import projective
from sgccca.geometry.person import FOOT_RADIUS, FULL_ASPECT, PERSON_HEIGHT, undistorted_boxes
from sgccca.geometry.rig import Rig
from sgccca.utils.arrays import equal_pairs, mutual_best, thinned

_FRAMES, _BOX_PAIRS = 120, 3000  # at most, of one pair of cameras
_CAMERAS, _PARTNERS = 8, 3  # the pairs of cameras that are compared
_TRIALS, _VOTERS = 200, 600
_MIN_SINE = 0.1  # of the angle between two rays, to tell where they meet
_MIN_MATCHES, _MIN_SHARE = 4, 0.3  # on the plane: in all, and of the boxes of two cameras
_CONFIDENT_SHARE = 0.55  # of the boxes that could match, for a plane to need no second opinion
_BETTER = 1.25  # the factor by which more people must stand on another floor than on z = 0
_FULL_BODY_ASPECT = 2.4  # height over width, of someone whose legs are in the box
_LEVEL = 0.02  # weight of the prior that cameras are not rolled, which settles a line of people
_PARALLEL = np.cos(np.radians(20))
_UNROLLED = np.tan(np.radians(10))

# Shares of a person's height.
_RAY_DISTANCE = 0.08  # by which the rays to one person pass each other
_FOOT_ERROR = 0.05  # the error of a foot point, seen from above
_HIDDEN_LEGS_ERROR = (
    0.08  # by which two cameras differ on a person's lowest point, if legs are hidden
)
_ON_PLANE = 0.15  # within which people's middles lie
_NEAR_ENOUGH = 0.07  # of the floor to z = 0, for the calibration to stay as it is
_SNAP = 0.04  # of the floor to a plane of the axes, to be taken for it
_BODY_WIDTH = 0.35
_SIZE_STD = 0.25  # of the logarithm of a person's size, between two views


class Floor(NamedTuple):
    """A floor that is not the plane z = 0."""

    frame: np.ndarray  # [4, 4] from the calibration's world to one whose floor is z = 0
    facing: np.ndarray  # [C] the sign that gives each projection w > 0 in front of its camera

    def projections(self, projection: np.ndarray) -> np.ndarray:
        """[C, 3, 4] the same cameras in the new world."""
        return self.facing[:, None, None] * projection @ np.linalg.inv(self.frame)

    def __str__(self) -> str:
        normal, offset = self.frame[2, :3], self.frame[2, 3]
        axis = int(abs(normal).argmax())
        if abs(normal[axis]) == 1:
            level = f"{-offset * normal[axis] + 0.0:.4g}"
            east, north = (_axis_name(row) for row in self.frame[:2, :3])
            return f"the plane {'xyz'[axis]} = {level}; positions on it are ({east}, {north})"
        named = zip(normal.round(3), "xyz", strict=True)
        terms = " ".join(f"{value:+.3f} {name}" for value, name in named if value).lstrip("+")
        return (
            f"the plane {terms} = {-offset:.4g}; positions on it count from the point that is "
            "nearest to the calibration's origin"
        )


def floor_in_doubt(rig: Rig) -> bool:
    """Whether, with no box to go by, some camera does not stand upright above z = 0."""
    east, south = rig.homography[:, 2, :2].T
    height = projective.camera_centre(rig.projection)[:, 2].abs()
    level = south > east.abs()
    return bool(((rig.has_projection | rig.has_homography) & ~level | (height < 1)).any())


def on_its_floor(recording: Recording, units_per_metre: float | None) -> tuple[Rig, Floor | None]:
    """The rig, moved as one body if the boxes show that its floor is not z = 0; and that floor.

    A homography states the floor, so a rig that has one of its own stays as it is.
    """
    rig = recording.rig
    implied = projective.ground_homography(rig.projection).flatten(1)
    own = torch.cosine_similarity(implied, rig.homography.flatten(1), eps=0).abs() < 1 - 1e-9
    if (own | (rig.has_homography & ~rig.has_projection)).any() or rig.has_projection.sum() < 2:
        return rig, None
    users = rig.reframed(centre=-rig.origin[0], scale=1 / float(rig.units_per_metre[0]))
    sample = recording.at_frames(thinned(recording.frames, _FRAMES))
    box = undistorted_boxes(rig, sample.box, sample.camera).numpy()
    instant, projection = sample.table["frame"].to_numpy(np.int64), users.projection.numpy()
    floor = find_floor(projection, instant, sample.camera.numpy(), box, units_per_metre)
    if floor is None:
        return rig, None
    moved = torch.from_numpy(floor.projections(projection))
    frame = torch.from_numpy(floor.frame) @ rig.floor
    homography = projective.ground_homography(moved)
    return replace(users, projection=moved, homography=homography, floor=frame), floor


@np.errstate(all="ignore")
def find_floor(
    projection: np.ndarray,
    frame: np.ndarray,
    camera: np.ndarray,
    box: np.ndarray,
    units_per_metre: float | None = None,
) -> Floor | None:
    """None if the floor is z = 0, or if the cameras agree on none.

    Args:
        projection: [C, 3, 4] of either sign; NaN if unknown.
        frame: [N] each box's instant.
        camera: [N] indices.
        box: [N, 4] xyxy, undistorted.
        units_per_metre: If known, it tells people without legs from short ones.
    """
    rays, candidates = _cast_rays(projection, frame, camera, box)
    standing = rays.standing(candidates)
    if standing >= _CONFIDENT_SHARE * candidates.boxes.sum():
        return None
    up, people = _people(rays, candidates)
    if len(people.score) < _MIN_MATCHES:
        return None
    up, level, stature = _plane_of_feet(rays, people, up, units_per_metre)
    if not stature > 0:
        return None
    facing = np.sign(np.linalg.det(rays.projection[..., :3])) * people.facing
    floor = Floor(_frame(up, level, people.point, stature), facing)
    vertical = np.array([0, 0, np.sign(np.median(rays.centres[rays.camera, 2])) or 1])
    found = _Rays(floor.projections(rays.projection), rays.camera, rays.box).standing(candidates)
    if up @ vertical < _PARALLEL:
        # A few boxes can suggest any plane, but cameras are not all upright over z = 0 by luck.
        right, down = (_unit(rays.to_ray[np.unique(rays.camera), :, k]) @ vertical for k in (0, 1))
        if (abs(right) < _UNROLLED * -down).all():
            return floor if found >= _CONFIDENT_SHARE * candidates.boxes.sum() else None
        # Without feet, neither floor has anybody standing on it.
        return floor if max(found, _MIN_SHARE * len(people.score)) > _BETTER * standing else None

    # z = 0 is about level, and may be the floor after all, with the boxes at fault.
    feet, _, widths = rays.heights(people, vertical)
    tall = units_per_metre and abs(stature / units_per_metre - PERSON_HEIGHT) < 0.25
    legs_hidden = np.median(feet) > 0 and not (
        tall or stature > _FULL_BODY_ASPECT * np.median(widths)
    )
    if legs_hidden or np.quantile(abs(feet.mean(1)), 0.8) < _NEAR_ENOUGH * stature:
        return None
    # Centres that are read as corners sink people by half their height.
    centred = rays.box - np.tile(rays.box[:, 2:] - rays.box[:, :2], 2) / 2
    rival = _Rays(rays.projection, rays.camera, centred).standing(candidates)
    clearly = _BETTER * standing + 2 * np.sqrt(standing), _MIN_SHARE / 2 * len(people.score)
    return floor if found > max(rival, *clearly) else None


@np.errstate(all="ignore")
def share_that_meets(
    projection: np.ndarray, frame: np.ndarray, camera: np.ndarray, box: np.ndarray
) -> float:
    """Of boxes as in `find_floor`: those whose rays meet above one plane, with or without feet."""
    rays, candidates = _cast_rays(projection, frame, camera, box)
    return len(_people(rays, candidates)[1].score) / max(candidates.boxes.sum(), 1)


class _Candidates(NamedTuple):
    """K pairs of simultaneous boxes, of a few pairs of cameras."""

    rows: np.ndarray  # [K, 2]
    pair: np.ndarray  # [K] which pair of cameras
    boxes: np.ndarray  # [pairs of cameras] how many could match

    def best(self, score: np.ndarray) -> np.ndarray:
        """[K] whether the boxes are each other's best, and good enough."""
        first, second = (self.rows + self.pair[:, None] * (self.rows.max(initial=0) + 1)).T
        return mutual_best(first, second, score) & (score > 0.1)


@dataclass(frozen=True, eq=False)
class _Matches:
    """M pairs of boxes whose rays meet."""

    rows: np.ndarray  # [M, 2]
    pair: np.ndarray  # [M] which pair of cameras
    point: np.ndarray  # [M, 3] the person's middle, or their head
    size: np.ndarray  # [M] the longer side of their boxes, there
    score: np.ndarray  # [M] from 0 to 1
    boxes: np.ndarray  # [pairs of cameras] how many could have matched
    facing: float  # -1 in a left-handed world, where people seem to be behind the cameras

    def take(self, kept: np.ndarray) -> "_Matches":
        fields = ("rows", "pair", "point", "size", "score")
        return replace(self, **{name: getattr(self, name)[kept] for name in fields})


class _Rays:
    """Unit directions to each of N boxes: to its middle [N, 3], and to its edges' [N, 4, 3]."""

    def __init__(self, projection: np.ndarray, camera: np.ndarray, box: np.ndarray) -> None:
        self.projection, self.camera, self.box = projection, camera, box
        inverse = np.linalg.inv(projection[..., :3])
        self.centres = -(inverse @ projection[..., 3:])[..., 0]
        self.to_ray = inverse * np.sign(np.linalg.det(inverse))[:, None, None]
        left, top, right, bottom = box.T
        x, y = (left + right) / 2, (top + bottom) / 2
        pixels = np.array([[x, left, x, right, x], [y, y, top, y, bottom], np.ones((5, len(x)))])
        rays = _unit(pixels.T @ self.to_ray[camera].transpose(0, 2, 1))
        self.middle, self.edges = rays[:, 0], rays[:, 1:]
        self.angles = np.linalg.norm(self.edges[:, :2] - self.edges[:, 2:], axis=2)  # [N, 2]

    def candidates(self, instant: np.ndarray) -> _Candidates:
        rows, boxes = [np.empty((0, 2), int)], []
        for cameras in self._camera_pairs():
            first, second = (np.flatnonzero(self.camera == index) for index in cameras)
            i, j = equal_pairs(instant[first], instant[second])
            rank = np.unique(instant[first], return_inverse=True)[1]
            sampled = rank[i] % (len(i) // _BOX_PAIRS + 1) == 0
            rows.append(np.column_stack([first[i[sampled]], second[j[sampled]]]))
            boxes.append(max(min(len(np.unique(side)) for side in rows[-1].T), 1))
        pair = np.repeat(np.arange(len(boxes)), list(map(len, rows[1:])))
        return _Candidates(np.concatenate(rows), pair, np.array(boxes, int))

    def standing(self, candidates: _Candidates) -> float:
        """The summed scores of the pairs that have one place and one size on z = 0."""
        start, foot = self.centres[self.camera], self.edges[:, 3]
        reach = -start[:, 2] / foot[:, 2]
        size, (i, j) = reach * self.angles.max(1), candidates.rows.T
        bearing = foot @ [1, 1j, 0]
        toes = FOOT_RADIUS / PERSON_HEIGHT * size / abs(bearing)
        place = start @ [1, 1j, 0] + (reach + toes) * bearing
        # At a grazing angle, a pixel is a long way over the ground.
        error = _FOOT_ERROR * abs(size) * np.hypot(1, 0.2 / foot[:, 2]).clip(max=2)
        square = abs(place[i] - place[j]) ** 2 / (error[i] ** 2 + error[j] ** 2)
        square += (np.log(size[i] / size[j]) / _SIZE_STD) ** 2
        score = np.nan_to_num(np.exp(-square / 2))
        return float(score[candidates.best(score)].sum())

    def matches(self, candidates: _Candidates, heads: bool = False) -> _Matches:
        """By how near their rays pass and by their sizes. `heads` is for people without legs."""
        point, size, score, facing = self._meet(candidates.rows, heads)
        kept = candidates.best(score)
        usual = 1.0 if score[kept] @ facing[kept] >= 0 else -1.0
        every = _Matches(*candidates[:2], point, size, score, candidates.boxes, usual)
        return every.take(kept & (facing == usual))

    def _meet(self, rows: np.ndarray, heads: bool) -> tuple[np.ndarray, ...]:
        """For pairs of boxes [K, 2]: the point, the size, the score, and the sign of the depth."""
        starts, rays = self.centres[self.camera], self.edges[:, 1] if heads else self.middle
        (i, j), angles = rows.T, (self.angles * [FULL_ASPECT if heads else 1, 1]).max(1)
        point, ranges, gap, sine = _closest(starts[i], rays[i], starts[j], rays[j])
        sizes = ranges * angles[rows.T]
        size = abs(sizes).mean(0)
        square = (gap / size / _RAY_DISTANCE) ** 2 + (np.log(sizes[0] / sizes[1]) / _SIZE_STD) ** 2
        score = np.nan_to_num(np.exp(-square / 2)) * (sine > _MIN_SINE)
        return point, size, score, np.where(ranges[0] < 0, -1.0, 1.0)

    def heights(self, people: _Matches, up: np.ndarray) -> tuple[np.ndarray, ...]:
        """[M, 2] along `up`, of the feet and the head in each box; and the box's width there."""
        starts = self.centres[self.camera[people.rows]]
        edges, away = people.facing * self.edges[people.rows], people.point[:, None] - starts
        distance = np.linalg.norm(np.cross(away, up), axis=2)
        slopes = edges @ up / np.linalg.norm(np.cross(edges, up), axis=3)  # [M, 2, 4]
        near = distance - FOOT_RADIUS / PERSON_HEIGHT * people.size[:, None]
        feet, heads = starts @ up + near * slopes.min(2), starts @ up + distance * slopes.max(2)
        across = 1 - slopes.argmin(2)[..., None] % 2
        angle = np.take_along_axis(self.angles[people.rows], across, 2)[..., 0]
        return feet, heads, angle * np.linalg.norm(away, axis=2)

    def _camera_pairs(self) -> list[tuple[int, int]]:
        """Those whose average rays pass near each other, at a wide angle."""
        seen = np.unique(self.camera)
        aims = np.zeros_like(self.centres)
        np.add.at(aims, self.camera, self.middle)
        aims, centres, pairs = _unit(aims[seen]), self.centres[seen], set()
        for own in thinned(np.arange(len(seen)), _CAMERAS):
            _, ranges, gap, sine = _closest(centres[own], aims[own], centres, aims)
            apart = np.linalg.norm(centres - centres[own], axis=1)
            cost = np.where(ranges.prod(0) > 0, (gap + 0.1 * apart) / sine**2, 1e3 * apart)
            partners = [other for other in np.argsort(cost) if apart[other] > 0][:_PARTNERS]
            pairs |= {(seen[min(own, other)], seen[max(own, other)]) for other in partners}
        return sorted(pairs)


def _cast_rays(
    projection: np.ndarray, frame: np.ndarray, camera: np.ndarray, box: np.ndarray
) -> tuple[_Rays, _Candidates]:
    known = np.isfinite(projection).all((1, 2))
    kept = np.flatnonzero(known[camera] & (box[:, 2:] > box[:, :2]).all(1))
    kept = kept[np.lexsort([*box[kept].T, frame[kept]])]  # so that row order changes nothing
    rays = _Rays(np.where(known[:, None, None], projection, np.eye(3, 4)), camera[kept], box[kept])
    return rays, rays.candidates(np.unique(frame[kept], return_inverse=True)[1])


def _people(rays: _Rays, candidates: _Candidates) -> tuple[np.ndarray, _Matches]:
    """By their middles, or by their heads if that is clearly better."""
    up, people = _plane_of_people(rays, rays.matches(candidates))
    if len(people.score) < _CONFIDENT_SHARE * candidates.boxes.sum():
        by_heads = _plane_of_people(rays, rays.matches(candidates, heads=True))
        if by_heads[1].score.sum() > 1.3 * people.score.sum():
            return by_heads
    return up, people


def _plane_of_people(rays: _Rays, matches: _Matches) -> tuple[np.ndarray, _Matches]:
    """The upward normal [3] of the plane that most matches lie on, and those that do."""
    if len(matches.score) < _MIN_MATCHES:
        return np.zeros(3), matches
    voters = matches.take(thinned(np.arange(len(matches.score)), _VOTERS))
    rng, size = np.random.default_rng(0), np.median(voters.size)
    drawn = rng.choice(len(voters.score), (3, _TRIALS), p=voters.score / voters.score.sum())
    first, second, third = voters.point[drawn]
    normals = _unit(np.cross(second - first, third - first))
    misses = normals @ voters.point.T - (normals * first).sum(1, keepdims=True)
    best = ((abs(misses) < _ON_PLANE * voters.size) @ voters.score).argmax()
    normal, middle = normals[best], first[best]
    for _ in range(4):
        on_plane = abs((matches.point - middle) @ normal) < _ON_PLANE * matches.size
        if on_plane.sum() < _MIN_MATCHES:
            return normal, matches.take(on_plane)
        normal, middle = _fit_plane(rays, matches.point, on_plane * matches.score, size)

    # Cameras are above people's middles. If they are about level with them, most are upright.
    cameras = np.unique(rays.camera[matches.rows[on_plane]])
    above = np.median((rays.centres[cameras] - middle) @ normal) / size
    upright = -matches.facing * np.median(_unit(rays.to_ray[cameras, :, 1]) @ normal)
    share = np.bincount(matches.pair[on_plane], minlength=len(matches.boxes)) / matches.boxes
    on_plane &= share[matches.pair] >= _MIN_SHARE
    return normal * (1 if above + 0.5 * upright > 0 else -1), matches.take(on_plane)


def _plane_of_feet(
    rays: _Rays, people: _Matches, up: np.ndarray, units_per_metre: float | None
) -> tuple[np.ndarray, float, float]:
    """The floor as up · x = level, and a person's height."""
    size = np.median(people.size)
    for width in size * np.array([0.2, 0.15, 0.1, 0.08, 0.06, 0.06]):
        feet, heads, widths = rays.heights(people, up)
        # Hidden legs only ever raise a box's lower edge, so the floor is among the lowest.
        level = np.quantile(feet, 0.25)
        for _ in range(3):
            weight = np.exp(-(((feet - level) / width) ** 2) / 2) + 1e-12
            level = np.average(feet, weights=weight)
        top, expected = np.median(heads), _expected_stature(widths, units_per_metre)
        scattered = np.median(abs(feet[:, 0] - feet[:, 1])) > _HIDDEN_LEGS_ERROR * size
        if scattered and np.median(heads - feet) < 0.8 * expected:
            level = min(np.quantile(feet, 0.15), top - 0.9 * expected)
            return up, float(level), float(top - level)
        below = people.point[:, None] + (feet - (people.point @ up)[:, None])[..., None] * up
        normal, middle = _fit_plane(rays, below.reshape(-1, 3), weight.ravel(), size)
        up = normal * np.sign(normal @ up)
    return up, float(middle @ up), float(np.median(heads) - level)


def _frame(up: np.ndarray, level: float, points: np.ndarray, stature: float) -> np.ndarray:
    """[4, 4] with z = up · x - level, and x as near to the old x as it can be."""
    axis = np.eye(3)[abs(up).argmax()] * np.sign(up[abs(up).argmax()])
    levels = (points - np.outer(points @ up - level, up)) @ axis
    if up @ axis > _PARALLEL and levels.std() < _SNAP * stature / 2:
        up, level = axis, levels.mean() * (abs(levels.mean()) > _SNAP * stature)
    east = np.eye(3)[int(abs(up[0]) > 0.9)]
    east = _unit(east - (east @ up) * up)
    north = np.eye(3)[1] if up[2] == -1 else np.cross(up, east)
    return np.array([[*east, 0], [*north, 0], [*up, -level], [0, 0, 0, 1]])


def _fit_plane(
    rays: _Rays, points: np.ndarray, weight: np.ndarray, size: float
) -> tuple[np.ndarray, np.ndarray]:
    """The normal and a point, by weighted total least squares."""
    middle = np.average(points, 0, weight)
    spread = (points - middle) / size
    right = _unit(rays.to_ray[np.unique(rays.camera), :, 0])
    scatter = (spread.T * weight) @ spread / weight.sum() + _LEVEL * right.T @ right / len(right)
    return np.linalg.eigh(scatter)[1][:, 0], middle


def _expected_stature(widths: np.ndarray, units_per_metre: float | None) -> float:
    if units_per_metre:
        return PERSON_HEIGHT * units_per_metre
    return float(np.median(widths)) / _BODY_WIDTH


def _closest(
    start: np.ndarray, ray: np.ndarray, other_start: np.ndarray, other_ray: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Where two lines pass nearest: the point, [2] how far along each, their gap, their sine."""
    baseline, cosine = other_start - start, (ray * other_ray).sum(-1)
    along, other_along = (baseline * ray).sum(-1), (baseline * other_ray).sum(-1)
    ranges = np.array([along - cosine * other_along, cosine * along - other_along])
    ranges /= 1 - cosine**2
    ends = start + ranges[0, :, None] * ray, other_start + ranges[1, :, None] * other_ray
    gap = np.linalg.norm(ends[0] - ends[1], axis=-1)
    return (ends[0] + ends[1]) / 2, ranges, gap, np.sqrt(1 - cosine**2)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _axis_name(direction: np.ndarray) -> str:
    axis = int(abs(direction).argmax())
    return "-" * int(direction[axis] < 0) + "xyz"[axis]
