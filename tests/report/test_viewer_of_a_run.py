"""The viewer that a whole `run` on videos writes, and `report` on that run's folder."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.detect.made import filmed
from tests.report.viewer import frame_of, held_by, pinned

pytestmark = pytest.mark.filterwarnings("ignore::sgccca.errors.InputWarning")


def test_the_pages_of_a_run_have_its_numbers(sgccca, tmp_path, monkeypatch, page_in_browser):
    monkeypatch.chdir(tmp_path)
    truth, _ = filmed(tmp_path, ["a.mp4", "b.mp4"], monkeypatch, frames=24)
    scale = np.append(truth.rig.size[0].numpy() / (192, 108), 1)
    cameras = {
        name: {"video": f"{name}.mp4", "homography": (homography.numpy() * scale).tolist()}
        for name, homography in zip("ab", truth.rig.homography, strict=True)
    }
    (tmp_path / "rig.yaml").write_text(json.dumps({"units_per_metre": 1, "cameras": cameras}))
    status, said, errors = sgccca("run", ".", "-o", "out", "--json", "--ignore-faults")
    assert status == 0, errors
    tracks = pd.read_csv("out/tracks.csv", dtype={"track": str}).dropna(subset="track")

    last = tracks.iloc[-1]
    page = page_in_browser(
        tmp_path / "out/viewer.html", f"#t={last['frame'] / 2}&person={last['track']}"
    )
    assert (frame_of(page), pinned(page)) == (last["frame"], [last["track"]])
    assert page.locator("#viewer-cameras image[href]:not(.stale)").count() == 2
    assert page.get_by_role("link", name="Summary").get_attribute("href") == "report.html"

    # The numbers are edited, so that tracking anew could not give them.
    tracks["track"] += "0"
    tracks.to_csv("out/tracks.csv", index=False)
    expected = tracks.query("10 <= frame < 14").value_counts(["frame", "track"]).to_dict()
    for source in ("out", "out/rig"):
        summary = json.loads(
            sgccca("report", source, "-o", "p.html", "--frames", "10:14", "--json")[1]
        )
        assert summary["people"] == json.loads(said)["people"] > 1
        assert (
            held_by(tmp_path / "p.html")["boxes"].value_counts(["frame", "name"]).to_dict()
            == expected
        )
    assert "is an input" in sgccca("report", "out", "-o", "out/trajectories.csv")[2]
