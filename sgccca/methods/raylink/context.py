"""What else is known of a box: its detector's score, and the boxes that overlap it."""

from typing import NamedTuple

import torch
from torch import Tensor

from sgccca.core.batch import Batch
from sgccca.methods.raylink.tensors import Values, formula
from sgccca.utils.segments import gather, ranges, segment_max, segment_mean, segment_sum

CONTEXT_FEATURES = 8
_DOUBLE_IOU = 0.4  # above which a false box doubles a true one
_DEFICIT_SCALE = 0.003  # of the best score: what a deficit must exceed to count for much

# `overlaps` compares by ramps and not by steps, so that rounding cannot flip a feature.
_DEPTH_GAIN = 40  # on the difference of foot slopes
_HEAD_GAIN = 8  # on the difference of top edges, over the box's height
_AREA_GAIN = 100  # on the difference of areas, over their sum
_SCORE_GAIN = 1e4  # on the difference of deficits; so steep that areas only break ties


class Outline(NamedTuple):
    """What `overlaps` compares of two boxes."""

    left: Tensor  # pixels
    top: Tensor
    right: Tensor
    bottom: Tensor
    foot_slope: Tensor  # the lower, the nearer
    deficit: Tensor  # its `score_deficit`


class Overlaps(NamedTuple):
    """Each is from 0 to 1, and is the most that any other box of the picture gives."""

    covered: Tensor  # the share of the box that lies within a nearer one
    left: Tensor  # that share, if the nearer box is to its left
    right: Tensor
    same_head: Tensor  # that share, if the two begin at one height
    suppressed: Tensor  # the IoU with a box of higher score, or else of larger area
    suppresses: Tensor  # the IoU with a box that it outranks in that way


def detector_scores(batch: Batch) -> Tensor:
    """[N] the scores; NaN where one is unknown or infinite, and all equal if there are none."""
    if batch.score is None:
        return batch.box.new_ones(len(batch))
    return batch.score.float().nan_to_num(torch.nan, torch.nan, torch.nan)


def box_context(batch: Batch, foot_slope: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
    """[N] the side from which each box is covered, and its `CONTEXT_FEATURES`."""
    deficit = _deficits(batch)
    outlines = torch.cat([batch.box.T, foot_slope[None], deficit[None]])
    pairs = _side_by_side(batch)
    both = gather(outlines, pairs)
    tie = both.new_tensor([[-1.0], [1.0]])
    found = torch.stack(overlaps(Outline(*both), Outline(*both.flip(1)), tie)).flatten(1)
    most = found.new_zeros(len(found), len(batch))
    most.scatter_reduce_(1, pairs.flatten().expand_as(found), found, "amax")
    scene_mean = segment_mean(log_deficit(deficit), batch.scene, batch.num_scenes)[batch.scene]
    count = segment_sum(1 - deficit, batch.view, batch.num_views)[batch.view]
    return context_features(most.unbind(), deficit, scene_mean, count)


def doubled(batch: Batch, false: Tensor) -> Tensor:
    """[N] the `false` boxes that lie on a true one. Only the loss may know."""
    pairs = _side_by_side(batch)
    both = gather(torch.cat([batch.box.T, batch.box.new_zeros(2, len(batch))]), pairs)
    found = overlaps(Outline(*both), Outline(*both.flip(1)), both[-1])
    iou = (
        found.suppressed + found.suppresses
    )  # whichever wins, so depths, scores and ties may all be 0
    on_true = (iou > _DOUBLE_IOU) & ~false[pairs.flip(0)]
    return false & (torch.bincount(pairs[on_true], minlength=len(batch)) > 0)


@formula
def score_deficit(score: Tensor, highest: Tensor, lowest: Tensor) -> Tensor:
    """From 0 to 1: how far a score is below its scene's highest. For a NaN it is 0.

    The unit is the span from the highest down to 0, or to the lowest if that is negative. So a
    constant score is no evidence, and percentages are as good as probabilities.
    """
    span = torch.clamp_min(highest - torch.clamp_max(lowest, 0.0), 1e-30)
    return torch.nan_to_num((highest - score) / span)


@formula
def log_deficit(deficit: Tensor) -> Tensor:
    return torch.log(deficit / _DEFICIT_SCALE + 1) / 3


@formula
def overlaps(own: Outline, other: Outline, tie: Tensor) -> Overlaps:
    """What one other box means for this one. Of equal boxes, that with a negative `tie` wins."""
    wide = torch.minimum(own.right, other.right) - torch.maximum(own.left, other.left)
    tall = torch.minimum(own.bottom, other.bottom) - torch.maximum(own.top, other.top)
    common = torch.clamp_min(wide, 0.0) * torch.clamp_min(tall, 0.0)
    width = torch.clamp_min(own.right - own.left, 1e-6)
    height = torch.clamp_min(own.bottom - own.top, 1e-6)
    area, other_area = width * height, (other.right - other.left) * (other.bottom - other.top)
    nearer = torch.clamp(0.5 + _DEPTH_GAIN * (own.foot_slope - other.foot_slope), 0.0, 1.0)
    covered = nearer * common / area
    aside = torch.clamp(2 * (other.left + other.right - own.left - own.right) / width, -1.0, 1.0)
    level = torch.clamp_min(1 - _HEAD_GAIN * abs(own.top - other.top) / height, 0.0)
    iou = common / torch.maximum(area + other_area - common, area)
    smaller = torch.clamp(_AREA_GAIN * (other_area - area) / (other_area + area) + tie, -1.0, 1.0)
    worse = torch.clamp(0.5 + 0.5 * smaller + _SCORE_GAIN * (own.deficit - other.deficit), 0.0, 1.0)
    suppressed = worse * iou
    return Overlaps(
        covered, -aside * covered, aside * covered, level * covered, suppressed, iou - suppressed
    )


@formula
def context_features(most: Values, deficit: Tensor, scene_mean: Tensor, count: Tensor) -> tuple:
    """What `box_context` returns, from the box's `Overlaps` and `score_deficit`.

    `scene_mean` is that of `log_deficit`. `count` is of the picture's boxes, each as 1 − deficit.
    """
    covered, left, right, same_head, suppressed, suppresses = most
    scores = 3 * deficit, log_deficit(deficit), scene_mean
    sparse = 4 / torch.sqrt(count + 1) - 1.5
    return left - right, (
        2 * covered,
        2 * same_head,
        2 * suppressed,
        2 * suppresses,
        *scores,
        sparse,
    )


def _deficits(batch: Batch) -> Tensor:
    score = detector_scores(batch)
    highest, lowest = (
        sign * segment_max((sign * score).nan_to_num(-torch.inf), batch.scene, batch.num_scenes)
        for sign in (1, -1)
    )
    return score_deficit(score, highest[batch.scene], lowest[batch.scene])


def _side_by_side(batch: Batch) -> Tensor:
    """[2, K] the pairs of one picture that share a column of pixels; the one to the left first."""
    # The arctangent keeps the edges' order within a span below 4, so one sort serves all pictures.
    edges = batch.box[:, ::2].double().div(batch.rig.size[batch.camera, :1]).atan()
    left, right = (edges + 4 * batch.view[:, None]).T.contiguous()
    left, order = left.sort(stable=True)
    following = torch.arange(1, len(batch) + 1, device=left.device)
    counts = (torch.searchsorted(left, right[order]) - following).clamp_(min=0)
    return order[torch.stack(ranges(following, counts))]
