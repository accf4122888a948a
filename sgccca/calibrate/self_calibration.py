"""From boxes to groups of cameras, each group in a ground frame and on a clock of its own."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np
from numpy.random import Generator
from tqdm import tqdm

from sgccca.calibrate.bundle_adjustment import adjust
from sgccca.calibrate.correspondences import PARTNERS, PairHypothesis, Patches, first_of_each
from sgccca.calibrate.matching import Confirmation
from sgccca.calibrate.observations import Observations, stated_ground
from sgccca.calibrate.pinholes import LENS, Pinholes, body_size, pose
from sgccca.calibrate.problems import ProblemKind, is_weak, unusable, why_alone
from sgccca.calibrate.registration import Group, Registration
from sgccca.check.views import views_of
from sgccca.core.recording import Recording
from sgccca.utils.arrays import rank_within

# Where a fit may start: the focal length in picture sides, and whether legs may be hidden. A
# short box is a legless one or a steep view, and a fit seldom changes its mind about which.
_STARTS = ((0.9, True), (1.5, False), (1.5, True))
_FEW_HIDDEN, _NEARLY_ALL_HIDDEN = 0.3, 0.9  # shares of a camera's feet
_PASSES = 2
_BOXES_TO_LEVEL = 400
_MIN_CAMERA_HEIGHT = 0.6  # metres


@dataclass(frozen=True, eq=False)
class Reconstruction:
    pinholes: Pinholes
    matches: dict[Group, np.ndarray]  # [M, 2] boxes, for each group of two cameras or more
    confirmations: dict[int, Confirmation]  # of each camera in a group, by the rest of it
    problems: dict[int, ProblemKind]  # of each other camera, and of the weakly confirmed ones
    time_bin: int = 1  # ticks in which a walker covers a few decimetres


def reconstruct(
    recording: Recording, max_offset: int, rng: Generator, progress: bool
) -> Reconstruction:
    """The first fit that has no problem, or else the one that confirms most boxes."""
    obs, views = Observations.sample(recording, max_offset, rng), views_of(recording)
    ruled_out = {c: found for c, view in enumerate(views) if (found := unusable(view, obs, c))}
    usable = [camera for camera in range(len(views)) if camera not in ruled_out]
    if len(usable) < 2:
        problems = dict.fromkeys(usable, ProblemKind.ALONE) | ruled_out
        return Reconstruction(Pinholes.guess(recording.rig, obs), {}, {}, problems)

    fits, bar = [], partial(tqdm, leave=False, disable=not progress)
    for focal, legless in _STARTS:
        pinholes = _level(Pinholes.guess(recording.rig, obs, focal), usable, legless, rng)
        fits.append(_register(recording, pinholes, usable, max_offset // obs.step, rng, bar))
        best = max(fits, key=lambda fit: sum(c.boxes for c in fit.confirmations.values()))
        whole, hidden = len(best.matches) == 1 and not best.problems, best.pinholes.hidden
        if whole and (len(fits) > 1 or hidden[usable].max() < _FEW_HIDDEN):
            break
    # Without feet, cameras can confirm each other well on a floor at the wrong height. That is no
    # reason to start again, since no other start would see more of them.
    footless = [camera for camera in best.confirmations if hidden[camera] >= _NEARLY_ALL_HIDDEN]
    problems = dict.fromkeys(footless, ProblemKind.HIDDEN_FEET) | ruled_out | best.problems
    return replace(best, problems=problems)


def _level(guess: Pinholes, cameras: list[int], legless: bool, rng: Generator) -> Pinholes:
    """Each camera's tilt, roll and height on its own, from how its boxes grow down the picture.

    People are taken to be upright and of one height (Lv et al. 2006). `legless` is whether to
    allow that many boxes end above the feet.
    """
    mean, std = guess.prior_mean.copy(), guess.prior_std.copy()
    mean[:, LENS] = guess.params[:, LENS]
    std[:, LENS] /= 50  # one view says little about a lens, and that little is biased
    pinholes = replace(guess, prior_mean=mean, prior_std=std)
    samples = [_spread_boxes(guess.obs, camera, rng) for camera in cameras]
    every = np.concatenate(samples)[:, None]
    if legless:  # the slimmest boxes go first, since the others would pass for short people
        slim = np.concatenate([_slimmest(guess.obs, boxes) for boxes in samples])[:, None]
        pinholes = adjust(adjust(pinholes, slim, 3), slim, 2)
        pinholes = replace(pinholes, hidden=pinholes.hidden.clip(0.5))
        for steps in (1, 1, 2):
            pinholes = adjust(pinholes, every, steps)
    else:
        none_hidden = np.full_like(guess.hidden, 1e-4)
        for steps in (4, 2):
            pinholes = adjust(replace(pinholes, hidden=none_hidden), every, steps)

    # A few people who sit or bend can suggest a camera at knee height. The guess is then better.
    sunken = pose(pinholes.params.T, pinholes.pivot.T)[1][2] < _MIN_CAMERA_HEIGHT
    params = np.where(sunken[:, None], guess.params, pinholes.params)
    return replace(pinholes, params=params, prior_mean=guess.prior_mean, prior_std=guess.prior_std)


def _register(
    recording: Recording,
    pinholes: Pinholes,
    usable: list[int],
    max_lag: int,
    rng: Generator,
    bar: Callable[..., Iterable],
) -> Reconstruction:
    patches = Patches(pinholes, usable, rng)
    rig = Registration(pinholes, patches.time_bin, max_lag, rng)
    many = len(usable) > PARTNERS + 1
    untried = patches.likeliest_pairs(max_lag) if many else list(combinations(usable, 2))
    for _ in range(_PASSES):  # each camera's likeliest partners, and then those in other groups
        if pairs := first_of_each(untried):
            hypotheses = bar(patches.by_occupancy(pairs, max_lag), "comparing cameras", len(pairs))
            rig.join(bar(_strongest_first(hypotheses), "joining cameras"))
        tried = set(pairs)
        untried = [pair for pair in untried if pair not in tried and not rig.joined(*pair)]
    if rig.groups != [tuple(usable)]:  # a stated calibration, however poor, may link the rest
        stated = stated_ground(recording, pinholes.obs.row)
        rig.join(_strongest_first(patches.by_calibration(stated)))
    for group in bar(rig.groups, "refining together"):
        rig.refine(group)

    joined, problems = [camera for group in rig.groups for camera in group], {}
    confirmations = {camera: rig.judge(camera) for camera in bar(joined, "judging cameras")}
    for camera in usable:
        if camera not in confirmations:
            problems[camera] = why_alone(pinholes.obs, camera, camera in rig.on_a_line)
        elif is_weak(confirmations[camera], rig.pinholes.noise[camera]):
            problems[camera] = ProblemKind.WEAK
    matches = {group: rig.held_out_matches(group) for group in rig.groups}
    return Reconstruction(rig.pinholes, matches, confirmations, problems, patches.time_bin)


def _strongest_first(hypotheses: Iterable[PairHypothesis | None]) -> list[PairHypothesis]:
    return sorted(filter(None, hypotheses), key=lambda hypothesis: -hypothesis.strength)


def _spread_boxes(obs: Observations, camera: int, rng: Generator) -> np.ndarray:
    """From all over the picture, however long someone stood in one place."""
    boxes = rng.permutation(obs.of(camera))[: 20 * _BOXES_TO_LEVEL]
    edges = obs.edges[:, boxes]
    spot = (4 * (edges[0] + 1j * edges[2]) / np.median(body_size(edges))).round()
    rank = rank_within(np.unique(spot, return_inverse=True)[1])
    return boxes[np.argsort(rank, kind="stable")[:_BOXES_TO_LEVEL]]


def _slimmest(obs: Observations, boxes: np.ndarray) -> np.ndarray:
    _, top, bottom, width = obs.edges[:, boxes]
    slimness = (bottom - top) / width / (1 + 2 * obs.cut[:, boxes].any(0))
    return boxes[np.argsort(-slimness)[: len(boxes) // 4]]
