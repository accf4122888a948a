import numpy as np
import pandas as pd
import pytest
import torch

from sgccca.core.recording import Recording
from sgccca.core.scenes import to_batch
from sgccca.geometry.rig import Camera, Rig
from sgccca.ops.graphs import cross_camera_pairs
from sgccca.ops.linkage import agglomerate, one_to_one_logits
from sgccca.simulate import simulate


def one_merge_at_a_time(gain, camera):
    clusters = [[box] for box in range(len(camera))]
    while True:
        value, first, second = max(
            (gain[np.ix_(a, b)].mean() if set(camera[a]).isdisjoint(camera[b]) else -1, i, j)
            for i, a in enumerate(clusters)
            for j, b in enumerate(clusters)
        )
        if value <= 0:
            return sorted(map(sorted, clusters))
        clusters[first] += clusters[second]
        del clusters[second]


@pytest.mark.parametrize("seed", range(0, 30, 2))
def test_average_linkage_is_exact_whether_or_not_groups_are_disputed(seed):
    rng = np.random.default_rng(seed)
    camera = np.repeat(np.arange(4), 4)
    table = pd.DataFrame({"frame": 0, "camera": camera, "x": np.arange(16), "y": 0, "w": 1, "h": 1})
    batch = to_batch(Recording(Rig.from_cameras([Camera(n, (9, 9)) for n in "abcd"]), table))
    person = np.concatenate([rng.permutation(5)[:4] for _ in range(4)])
    gain = np.where(person[:, None] == person, 1, -1) + rng.normal(0, seed / 25, (16, 16))
    gain = np.where(rng.random((16, 16)) < seed / 200, -0.5, gain)
    gain = np.triu(gain) + np.triu(gain, 1).T

    pairs = cross_camera_pairs(batch)
    values = torch.from_numpy(gain)[pairs[0], pairs[1]]
    listed = values != -0.5
    cluster = agglomerate(batch, pairs[:, listed], values[listed], average=True, unlisted=-0.5)
    found = sorted((cluster == name).nonzero().flatten().tolist() for name in cluster.unique())
    assert found == one_merge_at_a_time(gain, camera)


def test_one_to_one_logits_are_the_marginals_over_all_matchings_of_a_tree():
    batch = to_batch(simulate(0, 1, cameras=2, people=8))
    a, b = ((batch.camera == camera).nonzero()[:3, 0].tolist() for camera in (0, 1))
    pairs = [(a[0], b[0]), (a[0], b[1]), (a[1], b[1]), (a[2], b[1]), (a[2], b[2])]
    logit = torch.tensor([1.0, 2.5, -0.5, 3.0, 0.2])
    choices = torch.cartesian_prod(*[torch.tensor([0.0, 1.0])] * len(pairs))
    ends = [[box for pair, on in zip(pairs, c, strict=True) if on for box in pair] for c in choices]
    matchings = choices[[len(set(boxes)) == len(boxes) for boxes in ends]]
    expected = (matchings @ logit).softmax(0) @ matchings
    found = one_to_one_logits(batch, torch.tensor(pairs).T, logit)
    torch.testing.assert_close(found.sigmoid(), expected)
