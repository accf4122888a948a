import numpy as np

from sgccca.geometry import person


def test_an_edge_well_beyond_the_border_was_not_cut():
    edges, side = np.array([950, 995, 1005, 1050]), np.array(1000)
    assert person.at_border(edges, side, side).tolist() == [False, True, True, False]
    assert person.at_border(edges, side, side, slack=60).all()
