"""A recorder's rig as `detect` writes it, with features that are stored in another order."""

from pathlib import Path

import numpy as np

from sgccca import read_rig


def test_a_timed_rig_and_its_keyed_features():
    recording = read_rig(Path(__file__).with_name("clock_1"))
    assert recording.table["frame"].tolist() == [0, 300, 300]
    assert recording.footage["door"].numbers([0, 300]).tolist() == [0, 200]
    np.testing.assert_array_equal(recording.embedding, np.eye(3))
