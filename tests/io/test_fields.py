"""Time, score and each camera's own track numbers, from a rig's files to its recording."""

from dataclasses import replace

import av
import numpy as np
import pytest
from PIL import Image

from sgccca.errors import InputError, InputWarning
from sgccca.io.own_rig import Detections, read_rig, read_rig_config, write_rig_config
from sgccca.io.own_rig.writer import write_rig
from sgccca.io.tables import reader
from tests.io.test_own_rig import ONE_CAMERA, rig

HEAD = "frame,camera,x,y,w,h"
TWO_RATES = """
fps: 25
ids: per_camera
cameras:
  a: {size: [9, 9]}
  b: {size: [9, 9], fps: 10, frame_offset: 3, video: b.mp4}
"""


def with_column(name, cells):
    return f"{HEAD},{name}\n" + "".join(f"{k},a,1,1,1,1,{cell}\n" for k, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("stated", "times"),
    [
        ("fps: 4", [0, 0.25]),
        ("    FPS: 2,5 fps", [0, 0.4]),
        ("fps: 30000/1001", [0, 1001 / 30000]),
    ],
)
def test_a_stated_rate_gives_the_times(tmp_path, stated, times):
    recording = read_rig(rig(tmp_path, ONE_CAMERA + stated, with_column("note", [7, 67])))
    assert recording.table["time"].tolist() == pytest.approx(times)
    assert recording.table["frame"].tolist() == [0, 1]


def test_a_gap_in_time_stays_one(tmp_path):
    boxes = "time,camera,x,y,w,h\n0:00:01,a,1,1,1,1\n0:01:01,a,1,1,1,1"
    table = read_rig(rig(tmp_path, boxes=boxes)).table
    assert table[["frame", "time"]].to_numpy().tolist() == [[0, 1], [1, 61]]


@pytest.mark.parametrize("name", ["time", "score"])
def test_an_unreadable_optional_column_is_no_refusal(tmp_path, name):
    with pytest.warns(InputWarning, match=f"csv:2: {name} cannot be read"):
        assert name not in read_rig(rig(tmp_path, boxes=with_column(name, ["early", "x"]))).table
    with pytest.warns(InputWarning, match=f"csv:4: {name} cannot be read"):
        table = read_rig(rig(tmp_path, boxes=with_column(name, [0.5, "", "x"]))).table
    np.testing.assert_array_equal(table[name], [0.5, np.nan, np.nan])


def test_every_chunk_has_the_same_fields(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_CHUNK_CHARACTERS", 1)
    config = ONE_CAMERA + "  b: {size: [9, 9], detections: b.txt}\nids: per camera"
    mot = "1,7,1,1,1,1,0.5\n2,-1,1,1,1,1,-1\n"
    rig(tmp_path, config, with_column("id", ["bo", "07", "al", "bo"]), b_txt=mot)
    chunks = [boxes for _, boxes in Detections(read_rig_config(tmp_path)).parsed()]
    assert [list(boxes) for boxes in chunks] == [[*HEAD.split(","), "score", "local_id"]] * 6
    recording = read_rig(tmp_path)
    np.testing.assert_array_equal(recording.table["score"], [*[np.nan] * 4, 0.5, np.nan])
    bo, seven, al, again, *others = recording.table["local_id"]
    assert (bo == again != al, seven, others, recording.identity) == (True, 7, [7, -1], None)
    with pytest.raises(InputError, match="ids: per_camera"):
        read_rig(tmp_path, labelled=True)


def test_different_rates_are_matched_by_time_and_keep_their_pictures(tmp_path):
    pictures = np.arange(200)
    boxes = f"{HEAD}\n50,a,1,1,1,1\n" + "".join(f"{k},b,1,1,1,1\n" for k in pictures)
    recording = read_rig(rig(tmp_path, TWO_RATES, boxes))
    fast, slow = recording.table.iloc[0], recording.table[1:]
    assert (recording.fps, fast["frame"], fast["time"]) == (25, 50, 2)
    np.testing.assert_allclose(slow["time"], (pictures - 3) / 10)
    assert abs(slow["frame"] / 25 - slow["time"]).max() < 0.0201
    np.testing.assert_array_equal(recording.footage["b"].numbers(slow["frame"]), pictures)


def test_the_writers_keep_rates_scores_and_ids(tmp_path):
    rig(tmp_path, TWO_RATES, f"{HEAD},id,score\n0,a,1,1,1,1,4,0.3\n4,b,1,1,1,1,4,\n")
    mixed = read_rig(tmp_path)
    write_rig_config(read_rig_config(tmp_path), tmp_path / "copy")
    write_rig(mixed, tmp_path / "timed")
    write_rig(replace(mixed, table=mixed.table.drop(columns="time")), tmp_path / "even")
    assert read_rig(tmp_path / "copy").table.equals(mixed.table)
    assert read_rig(tmp_path / "timed").table.equals(mixed.table)
    assert read_rig(tmp_path / "even").fps == 25


def test_a_rig_with_pictures_and_no_boxes_is_read_and_sized(tmp_path):
    (tmp_path / "b").mkdir()
    Image.new("RGB", (20, 10)).save(tmp_path / "b" / "0.png")
    with av.open(str(tmp_path / "a.avi"), "w") as video:
        stream = video.add_stream("mpeg4", width=48, height=32)
        video.mux([*stream.encode(av.VideoFrame(48, 32, "yuv420p")), *stream.encode()])
    (file := tmp_path / "rig.yaml").write_text("cameras: {a: {video: a.avi}, b: {images: b}}\n")
    recording = read_rig(tmp_path)
    assert (len(recording), list(recording.footage)) == (0, ["a", "b"])
    assert recording.rig.size.tolist() == [[48, 32], [20, 10]]
    with pytest.raises(InputError, match="has no boxes"):
        Detections(read_rig_config(tmp_path))
    file.write_text(file.read_text() + "detections: detections.csv")
    with pytest.raises(InputError, match="csv: cannot be read"):
        read_rig(tmp_path)
