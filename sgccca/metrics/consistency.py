"""The global family: whether matches and groups hold together across all cameras of a scene.

    cycle consistency = closed / all paths of matches a–b–c through three cameras
    conflict rate = components with two boxes of one camera / all with several boxes
    group F1 = 2 · exact groups / (groups + people)
    scene accuracy = scenes whose groups are all exact / scenes with a box

Counts are summed over scenes, and 0 / 0 is NaN. See "Ranking vs. Assignment", section 7.
"""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from sgccca.metrics.assignment import MatchMetric
from sgccca.metrics.scores import PairScores
from sgccca.metrics.truth import Ratios, Truth, pooled
from sgccca.ops.graphs import connected_components


class GlobalMetrics(MatchMetric):
    """The global family, for the Hungarian matches that reach `threshold` and the clusters.

    A group is exact if it holds all of one person's boxes and no other; a single box is a group.
    Where there are only pair scores, the groups are the connected components of the matches.
    `cluster_conflict_rate` is the conflict rate of the method's own clusters.

    For example, cameras A, B and C each see people 1, 2 and 3, and the matches are the triangle
    A1–B1–C1 and the chain A2–B2–C2–A3. The triangle's three paths are closed and the chain's two
    are open, so the cycle consistency is 3/5. The chain holds A2 and A3, so the conflict rate is
    1/2. Of four groups only the triangle is exact, so group F1 is 2/7.
    """

    def compute(self) -> dict[str, Tensor]:
        return pooled(global_ratios(*self.scores_and_threshold())[0])


def global_ratios(scores: PairScores, threshold: float) -> tuple[Ratios, Tensor]:
    """The family, and the groups [N] judged: the method's own, else the matches' components."""
    truth, matches = scores.truth, scores.pairs[:, scores.matched(threshold)]
    components = connected_components(matches, len(truth))
    groups = components if scores.cluster is None else scores.cluster
    ratios = {
        "cycle_consistency": _closed_paths(truth, matches),
        "conflict_rate": conflicts(truth, components),
        **group_ratios(truth, groups),
    }
    if scores.cluster is not None:
        ratios["cluster_conflict_rate"] = conflicts(truth, groups)
    return ratios, groups


def _closed_paths(truth: Truth, matches: Tensor) -> Tensor:
    """Of the paths a–b–c through three cameras, those whose ends are matched too."""
    boxes = len(truth)
    forward = csr_array((np.ones(matches.shape[1]), tuple(matches.numpy())), shape=(boxes, boxes))
    triangles = torch.from_numpy((forward @ forward).multiply(forward).sum(1)).view(boxes)
    return truth.ratio(truth.scene, 3 * triangles, paths_through(truth, matches))


def paths_through(truth: Truth, matches: Tensor) -> Tensor:
    """[N] any two of a box's matches make a path through it, unless they lie in one camera."""
    ends, rows = matches.flatten(), truth.rows_and_columns(matches).flatten()
    onward = torch.bincount(ends)[ends] - torch.bincount(rows)[rows]
    return torch.bincount(ends, onward.double(), len(truth)) / 2


def conflicts(truth: Truth, group: Tensor) -> Tensor:
    """Of the groups of several boxes, those that hold two boxes of one camera."""
    size = torch.bincount(group, minlength=len(truth))
    repeats = torch.bincount(group[truth.repeats_a_view(group)], minlength=len(truth))
    return truth.ratio(truth.scene, repeats > 0, size > 1)


def group_ratios(truth: Truth, group: Tensor) -> Ratios:
    """`group` [N] names each group by its first box, so an exact one bears its person's name."""
    boxes, person = len(truth), truth.person
    size, true_size = (torch.bincount(label, minlength=boxes) for label in (group, person))
    common = torch.bincount(group[group == person], minlength=boxes)
    exact = (size > 0) & (common == size) & (common == true_size)
    perfect = torch.bincount(truth.scene[group != person], minlength=truth.num_scenes) == 0
    return {
        "group_f1": truth.ratio(truth.scene, 2 * exact, (size > 0).long() + (true_size > 0)),
        "scene_accuracy": truth.scene_mean(perfect),
    }
