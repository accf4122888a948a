from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score
from torch.testing import assert_close

from sgccca import InputError
from sgccca.core.scenes import to_batch
from sgccca.geometry import projective
from sgccca.methods.appearance import Appearance
from sgccca.methods.appearance_esc import AppearanceEsc, epipolar_distances
from sgccca.methods.geometry_appearance import GeometryAppearance
from sgccca.methods.iterated_hungarian import IteratedHungarian
from sgccca.methods.scorer import summed_ari
from sgccca.ops.graphs import cross_camera_pairs, same_person
from sgccca.simulate import simulate
from tests.reference import iterated_hungarian
from tests.scenes import double_batch, groups, random_recording, single_scenes


def labelled_graph(method, recording):
    batch = to_batch(recording)
    return method.connect(batch), recording.identity[batch.row]


@pytest.mark.parametrize(("cameras", "gate", "passes"), [(2, 2.5, 10), (5, 1.0, 10), (5, 2.5, 1)])
def test_iterated_hungarian_equals_its_plain_version(cameras, gate, passes):
    method = IteratedHungarian(gate=gate, passes=passes)
    batch = double_batch(random_recording(0, frames=30, cameras=cameras, people=9))
    cluster = method(method.connect(batch)).cluster
    for index, scene in enumerate(single_scenes(batch)):
        plain = iterated_hungarian.clusters(
            scene.ground.numpy(), scene.camera.numpy(), gate, passes
        )
        assert groups(cluster[batch.scene == index]) == plain


def test_appearance_scores_in_both_scalings():
    recording = random_recording(1, frames=1, cameras=2, people=9)
    graph, _ = labelled_graph(Appearance(), recording)
    first, second = (graph.nodes.embedding[graph.nodes.camera == c] for c in (0, 1))
    distance = torch.cdist(first, second).flatten()
    assert_close(Appearance().score(graph), (first @ second.T).flatten().relu())
    assert_close(Appearance(scaling="matrix").score(graph), 1 - distance / distance.max())


def test_epipolar_distances_equal_opencvs():
    recording = simulate(0, 1, cameras=2, projection=True)
    batch, rig = to_batch(recording), recording.rig
    pairs = cross_camera_pairs(batch)
    points = torch.tensor(np.random.default_rng(0).uniform(-1, 1, (40, 3)))
    seen = [projective.transform(projection, points)[0].numpy() for projection in rig.projection]
    fundamental, _ = cv2.findFundamentalMat(*seen, cv2.FM_8POINT)
    centres = ((batch.box[:, :2] + batch.box[:, 2:]) / 2)[pairs].double().numpy()
    expected = 0
    for own in (0, 1):
        lines = cv2.computeCorrespondEpilines(centres[1 - own], 2 - own, fundamental)[:, 0]
        pixels = abs((lines[:, :2] * centres[own]).sum(1) + lines[:, 2])
        expected += pixels / float(rig.size[own].norm()) / 2
    np.testing.assert_allclose(epipolar_distances(batch, pairs), expected, atol=1e-4)


def test_the_blend_ranks_better_than_either_of_its_terms():
    recording = simulate(0, 30, people=12, projection=True, appearance=0.5)

    def average_precision(weight):
        graph, identity = labelled_graph(AppearanceEsc(), recording)
        scores = AppearanceEsc(epipolar_weight=weight).score(graph)
        return average_precision_score(same_person(identity, graph.edges), scores)

    assert average_precision(0.5) > max(average_precision(0.0), average_precision(1.0))


def test_esc_names_its_variant_and_refuses_mere_homographies():
    recording = simulate(0, 1, projection=True, appearance=0.5)
    assert AppearanceEsc().features(recording) == "simulated+epipolar"
    assert AppearanceEsc().features(replace(recording, embedding=None)) == "epipolar"
    with pytest.raises(InputError, match=r"needs a full calibration.*K, R and t"):
        AppearanceEsc().check_inputs(simulate(0, 1))


@pytest.mark.parametrize(
    ("method", "poor"),
    [(Appearance(), {"linkage_threshold": 1.0}), (GeometryAppearance(), {"limits": 0.05})],
)
def test_limits_tuned_on_one_rig_serve_another(method, poor):
    val, (test, identity) = (
        labelled_graph(method, simulate(s, 20, appearance=0.9)) for s in (0, 1)
    )
    for name, value in poor.items():
        method.get_buffer(name).fill_(value)
    assert summed_ari(test.nodes, method(test).cluster, identity) / 20 < 0.2
    method.tune([val])
    assert summed_ari(test.nodes, method(test).cluster, identity) / 20 > 0.7
