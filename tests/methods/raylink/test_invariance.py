"""How a rig happens to be written down must not change the answer."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from sgccca.core.batch import Batch
from sgccca.core.scenes import to_batch
from sgccca.geometry.rig import Camera, Rig
from sgccca.methods.raylink import RayLink, messages, pairs
from sgccca.simulate import simulate

MODEL = RayLink.pretrained()


@pytest.fixture(params=[*range(4), "crowd", "odd"], scope="module")
def recording(request):
    seed = request.param
    if seed == "crowd":
        crowd = simulate(0, 1, cameras=7, people=100)
        assert len(crowd) > pairs.CROWD
        return crowd
    if seed == "odd":
        return simulate(0, 6, "detector", fps=0.1, rolled=0.5, roll=70, overhead=0.25)
    return simulate(seed, 6, "broad", fps=0.1, cameras=3 + seed, people=8, projection=seed % 2 == 1)


@torch.inference_mode()
def answer(recording):
    """By table row: who is grouped with whom, the affinities, confidences and positions."""
    batch = to_batch(recording)
    found, place = MODEL(MODEL.connect(batch)), batch.row.argsort()
    affinity = torch.zeros(len(batch), len(batch))
    affinity[tuple(batch.row[found.pairs])] = found.affinity
    cluster = found.cluster[place]
    together = cluster[:, None] == cluster
    return together, affinity + affinity.T, found.confidence[place], found.position[place]


def assert_same(first, second):
    assert torch.equal(first[0], second[0])
    assert first[0].sum() > len(first[0])
    torch.testing.assert_close(first[1:3], second[1:3], rtol=0, atol=0.01)


def rewritten(recording, ground=None, pixels=1.0, factor=1.0):
    """With the world mapped by `ground` [4, 4], pictures resized and matrices multiplied."""
    rig, ground = recording.rig, np.eye(4) if ground is None else ground
    resize, flat = np.diag([pixels, pixels, 1]), ground[np.ix_([0, 1, 3], [0, 1, 3])]
    cameras = []
    for index, name in enumerate(rig.names):
        size, scale = tuple(rig.size[index].numpy() * pixels), factor ** (index % 3)
        if rig.has_projection[index]:
            matrix = resize @ rig.projection[index].numpy() @ np.linalg.inv(ground)
            cameras.append(Camera(name, size, projection=scale * matrix))
        else:
            matrix = flat @ rig.homography[index].numpy() @ np.linalg.inv(resize)
            cameras.append(Camera(name, size, homography=scale * matrix))
    table = recording.table.assign(**{k: recording.table[k] * pixels for k in "xywh"})
    return replace(recording, rig=Rig.from_cameras(cameras), table=table)


def similarity(angle=0.0, unit=1.0, origin=(0, 0), flip=(1, 1, 1)):
    matrix = np.eye(4)
    matrix[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    matrix[:3, :3] *= unit * np.array(flip)
    matrix[:2, 3] = origin
    return matrix


GROUNDS = {
    "map coordinates": similarity(origin=(412_345, 5_412_345)),
    "millimetres": similarity(unit=1000),
    "kilometres": similarity(unit=0.001),
    "rotated": similarity(angle=2.1),
    "mirrored": similarity(flip=(1, -1, 1)),
    "z down": similarity(flip=(1, -1, -1)),
    "all at once": similarity(-0.7, 100, (-41_234_500, 541_234_500), (-1, 1, 1)),
}


@pytest.mark.parametrize("ground", GROUNDS.values(), ids=GROUNDS)
def test_the_ground_frame(recording, ground):
    before, after = answer(recording), answer(rewritten(recording, ground))
    assert_same(before, after)
    back = torch.from_numpy(np.linalg.inv(ground))
    position = after[3] @ back[:2, :2].T + back[:2, 3]
    torch.testing.assert_close(position, before[3], rtol=0, atol=0.01, equal_nan=True)


@pytest.mark.parametrize("factor", [-1, 1e-6, -3e5])
def test_the_sign_and_scale_of_matrices(recording, factor):
    assert_same(answer(recording), answer(rewritten(recording, factor=factor)))


@pytest.mark.parametrize("pixels", [0.3, 7])
def test_the_resolution(recording, pixels):
    assert_same(answer(recording), answer(rewritten(recording, pixels=pixels)))


def test_scores_count_only_by_comparison():
    recording = simulate(0, 6, "detector", fps=0.1)
    table = recording.table

    def scored(score):
        return answer(replace(recording, table=table.assign(score=score)))

    without = answer(replace(recording, table=table.drop(columns="score")))
    for score in (1.0, 0.0, -1.0, 0.37, np.nan, np.where(table.index % 2, 0.6, np.nan)):
        torch.testing.assert_close(scored(score), without, rtol=0, atol=0, equal_nan=True)
    assert_same(scored(100 * table["score"]), answer(recording))
    assert all(part.isfinite().all() for part in scored(10 * table["score"] - 20)[1:3])


@pytest.mark.parametrize("infinite", [np.inf, -np.inf])
def test_an_infinite_score_counts_as_unknown(infinite):
    recording = simulate(0, 2, "detector", fps=0.1)
    table = recording.table
    found, expected = (
        answer(replace(recording, table=table.assign(score=table["score"].shift(fill_value=first))))
        for first in (infinite, np.nan)
    )
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_the_order_of_cameras_and_rows(recording):
    rng, rig = np.random.default_rng(0), recording.rig
    rows, order = rng.permutation(len(recording)), np.roll(np.arange(len(rig))[::-1], 1).copy()
    moved = replace(rig, homography=rig.homography[order], projection=rig.projection[order])
    table = recording.table.assign(camera=order.argsort()[recording.table["camera"]])
    together, affinity, confidence, _ = answer(recording)
    assert_same(
        (together[rows][:, rows], affinity[rows][:, rows], confidence[rows]),
        answer(replace(recording, rig=moved, table=table).take(rows)),
    )


@torch.inference_mode()
def test_the_rest_of_the_batch(recording):
    features = torch.randn(len(recording), 32, generator=torch.Generator().manual_seed(0))
    own = to_batch(replace(recording, embedding=features))
    crowd = to_batch(simulate(9, 1, cameras=12, people=80, appearance=0.5, scores=True))
    mixed = MODEL(MODEL.connect(Batch.concatenate([crowd, own])))
    for scene in torch.arange(own.num_scenes).split(1):
        alone, boxes = (
            MODEL(MODEL.connect(own.take_scenes(scene))),
            own.boxes_of(scene) + len(crowd),
        )
        assert torch.equal(mixed.cluster[boxes] - boxes[0], alone.cluster)
        torch.testing.assert_close(mixed.confidence[boxes], alone.confidence, rtol=0, atol=0.01)


def test_sparse_and_dense_triangles_agree(recording, monkeypatch):
    monkeypatch.setattr(messages, "_DENSE_WORK", 10**9)
    dense = answer(recording)
    monkeypatch.setattr(messages, "_DENSE_WORK", 0)
    assert_same(dense, answer(recording))


def test_the_trees_find_every_pair_that_a_full_list_does(monkeypatch):
    batch = to_batch(simulate(0, 2, cameras=12, people=100, hidden_feet=0.2))
    assert batch.scene_sizes.min() > pairs.CROWD
    by_trees = MODEL.connect(batch).edges
    monkeypatch.setattr(pairs, "_neighbours", lambda batch, *_: pairs.cross_camera_pairs(batch))
    assert torch.equal(by_trees, MODEL.connect(batch).edges)


def test_a_reported_lens_distortion_is_undone():
    ideal = simulate(0, 10, border="whole", noise=0.005, calibration_error=0)
    (width, height), count = ideal.rig.size[0].tolist(), len(ideal.rig)
    intrinsics = torch.tensor([[width, 0, width / 2], [0, width, height / 2], [0, 0, 1]]).double()
    terms = torch.tensor([-0.3] + [0.0] * 11).double()
    left, top, right, bottom = ideal.box.T
    x, y = (left + right) / 2, (top + bottom) / 2
    middles = torch.stack([left, y, x, top, right, y, x, bottom], 1).view(-1, 4, 2)
    offset = middles - intrinsics[:2, 2]
    bend = terms[0] * (offset / width).square().sum(2, keepdim=True)
    seen = (middles + bend * offset).flatten(1).numpy()
    left, top, right, bottom = seen[:, [0, 3, 4, 7]].T
    bent = replace(ideal, table=ideal.table.assign(x=left, y=top, w=right - left, h=bottom - top))
    lenses = {"intrinsics": intrinsics.expand(count, 3, 3), "distortion": terms.expand(count, 12)}

    def error(recording):
        return (answer(recording)[3] - answer(ideal)[3]).norm(dim=1).median()

    assert error(replace(bent, rig=replace(ideal.rig, **lenses))) < 0.2 * error(bent)
