from dataclasses import replace
from itertools import permutations

import pytest
import torch
from scipy.optimize import linear_sum_assignment
from torch.testing import assert_close

from sgccca import InputError
from sgccca.core.scenes import to_batch
from sgccca.methods.self_mva import SelfMva
from sgccca.ops.graphs import same_person
from sgccca.ops.matching import Matrices, hungarian
from sgccca.simulate import simulate


def build(recording):
    torch.manual_seed(0)
    model = SelfMva(**SelfMva.settings_for(recording))
    unknown = recording.rig.homography * torch.nan
    bare = replace(recording, identity=None, rig=replace(recording.rig, homography=unknown))
    return model, model.examples([bare])


def test_the_shifted_instant_is_5_to_19_frames_away():
    recording = simulate(0, 40)
    batch = build(recording)[1].collate(list(range(40)) * 10)
    shift = torch.tensor(recording.table["frame"].to_numpy())[batch.row] - batch.frame[batch.scene]
    assert shift[batch.camera < 4].eq(0).all()
    assert set(shift[batch.camera >= 4].tolist()) == {*range(-19, -4), *range(5, 20)}


@torch.no_grad()
def test_the_synchronisation_loss_equals_its_plain_version():
    model, examples = build(simulate(0, 30, cameras=3))
    batch = examples.collate([12])
    box = batch.box / batch.rig.size.amax(1).float()[batch.camera, None]
    code = model._encode(box, batch.camera % 3)

    def apart(a, b):
        distance = torch.cdist(code[batch.camera == a], code[batch.camera == b])
        return distance[linear_sum_assignment(distance)].mean()

    hinges = [
        (apart(now + a, now + b) - apart(now + a, then + b) + 1).relu()
        for now, then in ((0, 3), (3, 0))
        for a, b in permutations(range(3), 2)
    ]
    assert_close(
        model.loss(batch)["synchronisation"], torch.stack(hinges).mean(), rtol=0, atol=1e-4
    )


def test_it_learns_a_rig_without_labels_or_calibration():
    recording = simulate(0, 400, cameras=3, people=3, fps=1, stay=10)
    model, examples = build(recording)
    batch = to_batch(recording)
    graph = model.connect(batch)
    truth = same_person(recording.identity[batch.row], graph.edges)

    def recall():
        matrices = Matrices.between_views(batch.scene, batch.view, graph.edges)
        return hungarian(matrices, model.score(graph))[truth].float().mean()

    before = recall()
    optimizer = torch.optim.Adam(model.parameters(), 0.003)
    for _ in range(150):
        optimizer.zero_grad()
        step = examples.collate(torch.randint(len(examples), (16,)).tolist())
        sum(model.loss(step).values()).backward()
        optimizer.step()
    assert before < 0.5 < 0.75 < recall()


def test_it_refuses_other_cameras():
    with pytest.raises(InputError, match="is for the cameras"):
        build(simulate(0, 30))[0].check_inputs(simulate(0, 30, cameras=3))


def test_a_diverged_model_says_so():
    model, examples = build(simulate(0, 30))
    model.camera_embedding.weight.data.fill_(torch.nan)
    with pytest.raises(InputError, match="diverged"):
        model.loss(examples.collate([0]))
