"""The evidence on whether a group is exactly right: from its pairs, and from each of its boxes."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus

from sgccca.methods.raylink.pairs import RayGraph
from sgccca.methods.raylink.positions import mean_and_covariance
from sgccca.methods.raylink.rays import BOX_FEATURES, Body, Ray, in_ray_frame
from sgccca.methods.raylink.tensors import Values, formula, totals
from sgccca.utils.segments import gather, segment_mean, segment_sum

GROUP_FEATURES = 7
FIT_FEATURES = 7
DOUBT_FEATURES = 1 + GROUP_FEATURES + FIT_FEATURES + BOX_FEATURES
LOGIT_GAIN = 0.25  # on the group's first logit, as an input
MAX_LOGIT = -1e-6  # the log of the highest confidence


def pair_evidence(graph: RayGraph, logit: Tensor, cluster: Tensor) -> tuple[Tensor, Tensor]:
    """[N, GROUP_FEATURES] of each box's group, and [2, N] the cost of its own pairs in and out.

    A pair's cost is the cross-entropy of its logit, were the groups true.
    """
    batch, groups = graph.nodes, gather(cluster, graph.edges)
    inside = groups[0] == groups[1]
    cost = softplus(torch.where(inside, -logit, logit))
    terms = torch.stack([cost * inside, cost * ~inside, inside]).repeat(1, 2)
    own = totals(terms, graph.edges, len(batch))
    counted = torch.cat([own, own.new_ones(1, len(batch))])
    within, without, links, size = gather(totals(counted, cluster, len(batch)), cluster)
    per_box = ((within + without) / size).clamp(max=1)
    usual = segment_mean(per_box, batch.scene, batch.num_scenes)[batch.scene]
    return log_scale(torch.stack(group_features(within, without, links, size, usual), 1)), own[:2]


def box_evidence(graph: RayGraph, cluster: Tensor, costs: Tensor) -> Tensor:
    """[N, FIT_FEATURES + BOX_FEATURES] how each box fits its group, and what the encoder saw."""
    rays = graph.rays
    group = gather(totals(rays.information[:5], cluster, len(cluster)), cluster)
    fit = fit_features(Ray(*rays.line), Body(*rays.body), group, *costs)
    return torch.cat([torch.stack(fit), rays.features]).T


def all_right(logit: Tensor, cluster: Tensor) -> Tensor:
    """[N] log-odds that every box of the group is right, from [N] those of each."""
    return log_odds(segment_sum(logsigmoid(logit), cluster, len(cluster))[cluster])


@formula
def group_features(
    within: Tensor, without: Tensor, links: Tensor, size: Tensor, usual: Tensor
) -> tuple[Tensor, ...]:
    """From the cross-entropy of a group's inner and outer pairs, and its scene's mean per box."""
    unlisted = size * (size - 1) - links
    return within, without, (within + without) / size, usual, unlisted + 1, size, links + 1


@formula
def fit_features(
    ray: Ray, body: Body, group: Values, within: Tensor, without: Tensor
) -> tuple[Tensor, ...]:
    """The box at the place of its `group`, whose information is summed: is it a whole person's?"""
    xx, yy, xy, x, y = group
    east, north, _, _, _, _ = mean_and_covariance(xx, yy, xy, x, y)
    along, across = in_ray_frame(ray, east - ray.x, north - ray.y)
    reach = body.reach + along
    return (
        _bounded(2 * (body.camera_height + body.foot_slope * reach)),  # feet above the ground
        _bounded(2 * (body.camera_height + body.head_slope * reach - 1.7)),
        _bounded(5 * (body.width * reach - 0.55)),
        _bounded(8 * abs(across)),
        _bounded(along / ray.spread),
        log_scale(within),
        log_scale(without),
    )


@formula
def log_scale(feature: Tensor) -> Tensor:
    return torch.log(feature + 1e-3) / 2


@formula
def log_odds(log_probability: Tensor) -> Tensor:
    log_probability = torch.clamp_max(log_probability, MAX_LOGIT)
    return log_probability - torch.log(-torch.expm1(log_probability))


@formula
def _bounded(value: Tensor) -> Tensor:
    return 3 * torch.tanh(torch.nan_to_num(value) / 3)
