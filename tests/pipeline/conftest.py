import pytest

from sgccca.io.own_rig.writer import write_rig
from sgccca.simulate import simulate


@pytest.fixture
def rig(tmp_path):
    """A small labelled rig in metres."""
    write_rig(simulate(0, frames=40), tmp_path / "rig")
    return tmp_path / "rig"
