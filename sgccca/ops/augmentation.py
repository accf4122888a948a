"""Random changes to training scenes that leave who is who as it was. Any method can use them.

All draws come from torch's global generator, which a run seeds.
"""

from dataclasses import replace

import torch
from torch import Tensor

from sgccca.core.batch import Batch
from sgccca.geometry.projective import foot_points


def jitter_boxes(batch: Batch, jitter: float = 0.03) -> Batch:
    """Move each edge of each box by Gaussian noise, and its ground position with it.

    `jitter` is the largest standard deviation, as a share of the box's height. Each scene draws
    its own from 0 up to that, so that clean scenes remain. The boxes keep their order.

    >>> from sgccca import simulate, to_batch
    >>> batch = to_batch(simulate.simulate(seed=0, frames=2))
    >>> torch.equal(jitter_boxes(batch).box, batch.box)
    False
    """
    box = batch.box
    deviation = jitter * torch.rand(batch.num_scenes, 1).to(box)[batch.scene]
    box = box + deviation * (box[:, 3:] - box[:, 1:2]) * torch.randn_like(box)
    box = torch.cat([box[:, :2], torch.maximum(box[:, 2:], box[:, :2] + 1)], 1)
    return _located(replace(batch, box=box))


def drop_boxes(batch: Batch, identity: Tensor, share: float = 0.1) -> tuple[Batch, Tensor]:
    """Miss boxes, as a detector does. Each scene draws its chance from 0 up to `share`."""
    chance = share * torch.rand(batch.num_scenes, device=identity.device)
    kept = torch.rand(len(batch), device=identity.device) >= chance[batch.scene]
    return batch.take_boxes(kept), identity[kept]


def move_ground(batch: Batch, shift: float = 5.0, error: float = 0.0) -> Batch:
    """Give each scene another ground frame: turned, mirrored half of the time, and shifted.

    The calibration moves with it, so the batch's rig then has a camera for each picture.

    Args:
        batch: Scenes with homographies.
        shift: The standard deviation of the new origin, in metres.
        error: That of a further shift of each camera alone, as from a rough calibration.
    """
    rig, scenes = batch.rig, batch.num_scenes
    first_box = torch.searchsorted(batch.view, torch.arange(batch.num_views).to(batch.view))
    camera, scene = batch.camera[first_box], batch.scene[first_box]  # [pictures]

    angle, side = torch.rand(2, scenes).to(rig.homography)
    cos, sin = torch.cos(2 * torch.pi * angle), torch.sin(2 * torch.pi * angle)
    mirror = torch.where(side < 0.5, -1, 1)
    turn = torch.stack([cos, -sin * mirror, sin, cos * mirror], 1).view(scenes, 2, 2)
    offset = shift * torch.randn(scenes, 2)[scene.cpu()] + error * torch.randn(len(scene), 2)
    motion = torch.eye(4).to(turn).repeat(len(scene), 1, 1)  # from the old world to the new
    motion[:, :2, :2], motion[:, :2, 3] = turn[scene], offset.to(turn)

    rig = rig.take(camera.tolist())
    homography = motion[:, [0, 1, 3]][..., [0, 1, 3]] @ rig.homography
    moved = replace(rig, homography=homography, projection=rig.projection @ motion.inverse())
    return _located(replace(batch, rig=moved, camera=batch.view))


def _located(batch: Batch) -> Batch:
    if batch.ground is None:
        return batch
    ground = batch.rig.to_ground(foot_points(batch.box), batch.camera)
    return replace(batch, ground=ground.to(batch.ground.dtype))
