"""The lowest temperatures take most scores below the smallest number."""

import pytest

from sgccca import pair_scores, stress_test


@pytest.mark.parametrize("transform", ["sinkhorn", "row_softmax"])
def test_the_sweep_keeps_the_order_of_the_smallest_scores(transform):
    # In the second scene the true pair loses its row, and still outranks the false 0.1s.
    matrices = [[[0.9, 0.1], [0.1, 0.9]], [[0.7, 0.9]]]
    scores = pair_scores(matrices, [[1, 2], [1]], [[1, 2], [1, 2]])
    sweep = stress_test(scores, sweep=True, transform=transform)["sweep"]
    assert sweep["transformed"]["fpr95"][0] == pytest.approx(1 / 3)
