from collections import deque

import numpy as np
import pytest

from sgccca.errors import InputError
from sgccca.utils.state import read_state, restore, state_of, write_state

RECORD = np.dtype([("flag", "?"), ("place", "f8", 2)], align=True)


class Part:
    saved = ("_values",)

    def __init__(self, values=None):
        self._values = values


class Whole:
    saved = "part", "_records"

    def __init__(self):
        self.part, self._records = Part(), np.zeros(0, RECORD)


def test_plain_values_containers_and_records_come_back_as_they_were(tmp_path):
    values = {1: (2, -np.inf), "array": {3}, (4, 5): [None, True, "é", deque([1], 3), {"dict": 0}]}
    whole, later = Whole(), Whole()
    whole.part, whole._records = Part(values), np.array([(True, [1, 2])], RECORD)
    write_state(tmp_path / "state.npz", state_of(whole), 1)
    restore(later, read_state(tmp_path / "state.npz", 1))
    assert repr(later.part._values) == repr(values)
    assert later._records == whole._records
    assert later._records.dtype.isalignedstruct


def test_other_files_are_refused_and_nothing_is_unpickled(tmp_path):
    write_state(path := tmp_path / "state.npz", {"a": np.arange(9)}, 2)
    with pytest.raises(InputError, match="has format 2"):
        read_state(path, 1)
    whole = path.read_bytes()
    np.savez(tmp_path / "pickled.npz", state=np.array([{}], object))
    for content in (b"", whole[:-30], (tmp_path / "pickled.npz").read_bytes()):
        path.write_bytes(content)
        with pytest.raises(InputError, match="is damaged"):
            read_state(path, 2)
