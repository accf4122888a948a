import numpy as np
import torch
from scipy.spatial.distance import mahalanobis

from sgccca.geometry import person
from sgccca.geometry.projective import jacobian, transform


def test_the_foot_covariance_is_that_of_noisy_pixels_on_the_ground():
    homography = torch.tensor([[1.0, 0.3, 5], [0.1, 2, -9], [0.001, 0.01, 1]]).double()
    foot, std = torch.tensor([[300.0, 200]]).double(), np.array([0.5, 2])
    noisy = foot + torch.from_numpy(np.random.default_rng(0).normal(0, std, (50_000, 2)))
    sampled = np.cov(transform(homography, noisy)[0].numpy().T)
    across, down = jacobian(homography, foot).numpy().T
    covariance = person.foot_covariance(across * std[0], down * std[1])
    np.testing.assert_allclose(covariance[:, 0], sampled.ravel()[[0, 1, 3]], rtol=0.03)


def test_the_distance_is_scipys():
    expected = mahalanobis([1, -2], [0, 0], np.linalg.inv([[2.25, 0.7], [0.7, 1.25]])) ** 2
    found = person.squared_mahalanobis(np.array([1 - 2j]), np.array([[2], [0.7], [1]]), slack=0.5)
    np.testing.assert_allclose(found, expected)


def test_an_edge_well_beyond_the_border_was_not_cut():
    edges, side = np.array([950, 995, 1005, 1050]), np.array(1000)
    assert person.at_border(edges, side, side).tolist() == [False, True, True, False]
    assert person.at_border(edges, side, side, slack=60).all()
