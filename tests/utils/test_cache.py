import json
import os
import time

import numpy as np
import pytest

from sgccca.errors import InputError
from sgccca.utils.cache import PartCache
from sgccca.utils.files import cache_folder

VALUES = np.zeros(10_000, np.uint8)


def parts():
    return list(cache_folder().rglob("*.npz"))


def age(days):
    for path in parts():
        os.utime(path, (time.time() - days * 86_400,) * 2)


def test_only_its_user_can_read_it():
    PartCache("features", "a").save(b"1", values=VALUES)
    folder = cache_folder() / "features"
    assert [path.stat().st_mode & 0o077 for path in (folder, *folder.rglob("*"))] == [0, 0, 0]
    folder.chmod(0o755)
    PartCache("detections", "b")
    assert folder.stat().st_mode & 0o077 == 0


def test_what_is_not_used_expires():
    cache = PartCache("features", "a")
    for key in (b"used", b"unused"):
        cache.save(key, values=VALUES)
    age(31)
    assert cache.load(b"used", "values")
    PartCache("detections", "b")
    assert (bool(cache.load(b"used", "values")), len(parts())) == (True, 1)


def test_it_never_outgrows_its_size(monkeypatch):
    monkeypatch.setenv("SGCCCA_CACHE_GB", "0.00005")
    cache = PartCache("features", "a")
    for key in range(12):
        age(1)
        cache.save(bytes([key]), values=VALUES)
        assert sum(path.stat().st_size for path in parts()) <= 50_000
        assert cache.load(bytes([key]), "values")
    monkeypatch.setenv("SGCCCA_CACHE_GB", "lots")
    with pytest.raises(InputError, match="SGCCCA_CACHE_GB"):
        PartCache("features", "a")


def test_clearing_leaves_what_is_not_its_own(sgccca):
    PartCache("features", "a").save(b"1", values=VALUES)
    (mine := cache_folder() / "features" / "a" / "mine.npz").write_text("mine")
    assert json.loads(sgccca("cache", "--json")[1])["features"]["files"] == 1
    assert sgccca("cache", "--clear")[0] == 0
    assert parts() == [mine]
