"""A rig with an area, a zone, a line and a plan."""

from pathlib import Path

import numpy as np

from sgccca.geometry.rig import Rig
from sgccca.io.own_rig import read_rig_config
from sgccca.site import Site


def test_a_rig_with_shapes():
    config = read_rig_config(Path(__file__).with_name("site_1"))
    site = Site.of(config, Rig.from_cameras(config.cameras, config.units_per_metre))
    np.testing.assert_allclose(
        [site.area.bounds, site.zones["till"].bounds], [[0, 0, 6, 4], [1, 1, 3, 2]]
    )
    np.testing.assert_allclose(site.lines["entrance"], [[1, 0], [3, 0]], atol=1e-9)
