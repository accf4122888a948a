"""The commands and the code in the docs for users' own cameras run as they are written."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from sgccca.io.own_rig import read_rig_config
from tests.detect.made import filmed


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def test_the_tutorial_goes_from_videos_to_answers(sgccca, repository, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    truth, _ = filmed(tmp_path, videos := ["door.mp4", "desk.mp4", "yard.mp4"], monkeypatch)
    Path("tuesday").mkdir()
    for video in videos:
        shutil.copy(video, "tuesday")
    page, said = (repository / "docs" / "tutorial.md").read_text(encoding="utf-8"), []
    for language, block in re.findall(r"```(sh|yaml)\n(.*?)```", page, re.DOTALL):
        if language == "yaml":
            with Path("out/rig/rig.yaml").open("a") as rig:
                rig.write(block)
        for line in block.splitlines() if language == "sh" else ():
            program, *words = shlex.split(line.replace("0:300", "0:20"))
            status, printed, errors = sgccca(*words)
            assert (program, status) == ("sgccca", 0), f"{line}\n{errors}"
            said.append(printed)
    count = len(pd.read_csv("out/people.csv"))
    assert f"{count} people were seen in the area" in said[1]
    assert f"{count} people came" in Path("out/report.html").read_text(encoding="utf-8")
    for name in ("stays", "crossings"):
        monday, tuesday = (pd.read_csv(f"{day}/{name}.csv") for day in ("out", "out_tuesday"))
        assert len(monday) > 5
        pd.testing.assert_frame_equal(monday, tuesday, atol=0.05)
    true = truth.table[["frame"]].assign(
        camera=np.array(["door", "desk", "yard"])[truth.camera],
        x=truth.table["x"].astype(float) * 192 / truth.rig.size[0, 0].item(),
        id=truth.identity,
    )
    by_x = (table.sort_values("x") for table in (pd.read_csv("out/tracks.csv"), true))
    found = pd.merge_asof(*by_x, on="x", by=["frame", "camera"], direction="nearest")
    for rows in (found, pd.read_csv("square_out/tracks.csv")):
        frames = [own.fillna(-1) for _, own in rows.groupby("frame")][::10]
        assert np.mean([adjusted_rand_score(f["id"], f["track"]) for f in frames]) > 0.9


def test_the_example_description_reads(repository, tmp_path):
    (tmp_path / "rig.yaml").write_text(blocks(repository / "docs" / "rigs.md", "yaml")[0])
    matrix = "<camera_matrix>900 0 640 0 900 360 0 0 1</camera_matrix>"
    pose = "<rvec>1.7 0 0</rvec><tvec>0 200 900</tvec>"
    for kind, content in (("intrinsic", matrix), ("extrinsic", pose)):
        (tmp_path / f"yard_{kind}.xml").write_text(f"<opencv_storage>{content}</opencv_storage>")
    cameras = read_rig_config(tmp_path).cameras
    assert [camera.projection is not None for camera in cameras] == [False, True, True]
