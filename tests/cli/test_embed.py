import json
import os
import subprocess
import sys
import time
from io import BytesIO

import huggingface_hub
import numpy as np
import pytest
import yaml

from sgccca import InputError
from sgccca.io.own_rig import Detections, read_rig, read_rig_config
from sgccca.pipeline.sources import TableSource
from sgccca.utils.files import cache_folder
from tests.reid.made import save_onnx
from tests.video.made import SIZE, number_in, numbered_video, save_images


@pytest.fixture
def rig(tmp_path):
    """A video that starts three frames early, and a folder of images; no calibration."""
    numbered_video(tmp_path / "door.mp4", 12)
    save_images(tmp_path / "desk", [f"{n}.png" for n in range(12)])
    cameras = {
        "door": {"size": list(SIZE), "video": "door.mp4", "frame_offset": 3},
        "desk": {"size": list(SIZE), "images": "desk"},
    }
    (tmp_path / "rig.yaml").write_text(yaml.safe_dump({"cameras": cameras, "embeddings": "f.npy"}))
    write_boxes(tmp_path, [(11, "desk"), (5, "door"), (2, "desk"), (1, "door")])
    return tmp_path


@pytest.fixture
def embed(sgccca, rig):
    spec = save_onnx(rig / "m.onnx", (2, 3, 2, 26))
    return lambda *more: sgccca("embed", rig, "--encoder", spec, "-o", rig / "f.npy", *more)


def write_boxes(rig, rows, first="frame"):
    lines = [",".join(map(str, [*row, 0, 0, *SIZE])) for row in rows]
    (rig / "detections.csv").write_text("\n".join([f"{first},camera,x,y,w,h", *lines]))


def shown(rig):
    """The picture number that each saved feature spells."""
    pictures = np.load(rig / "f.npy").reshape(-1, 3, 2, 26).transpose(0, 2, 3, 1)
    return [number_in(255 * (picture > 0)) for picture in pictures]


def test_each_row_gets_the_feature_of_its_own_picture(embed, rig):
    status, out, _ = embed("--json")
    assert status == 0
    assert json.loads(out).items() >= {"boxes": 4, "dimensions": 156, "cached": 0}.items()
    assert shown(rig) == [11, 5, 2, 1]
    assert read_rig(rig).embedding.norm(dim=1).tolist() == pytest.approx([1] * 4)
    assert "4 from the cache" in embed()[1]
    assert "0 from the cache" in embed("--no-cache")[1]


def test_a_feature_file_of_the_wrong_length_is_named_and_can_be_written_again(embed, rig):
    np.save(rig / "f.npy", np.ones((3, 8)))
    with pytest.raises(
        ValueError, match="has 3 rows for 4 boxes; write it again with sgccca embed"
    ):
        read_rig(rig)
    assert embed()[0] == 0
    assert len(read_rig(rig).embedding) == 4


def test_boxes_matched_by_time_find_their_pictures(embed, rig):
    text = (rig / "rig.yaml").read_text().replace("frame_offset: 3", "")
    (rig / "rig.yaml").write_text(text + "time_tolerance: 0.01\n")
    write_boxes(rig, [(0.4, 10, "door"), (0.4, 4, "desk")], "time,frame")
    assert embed()[0] == 0
    assert shown(rig) == [10, 4]
    write_boxes(rig, [(0.4, "door"), (0.4, "desk")], "time")
    assert 'camera "desk" has no pictures at the times of its boxes' in embed()[2]
    (rig / "rig.yaml").write_text(text + "fps: 10\n")
    assert (embed()[0], shown(rig)) == (0, [4, 4])


@pytest.mark.parametrize("name", ["door.mp4", "desk/3.png", "detections.csv", "m.onnx"])
def test_no_input_is_overwritten(embed, rig, name):
    before = (rig / name).read_bytes()
    status, _, error = embed("-o", rig / name)
    assert (status, (rig / name).read_bytes()) == (2, before)
    assert "is an input" in error


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("detections.csv", "5,door", "12,door", "door.mp4: the video has 12 pictures"),
        ("detections.csv", "5,door,0", "5,door,500", "lie outside its 96×64 picture"),
        ("rig.yaml", "- 96", "- 192", "the picture is 96×64"),
        ("rig.yaml", "video: door.mp4", "", 'camera "door" has no pictures'),
    ],
)
def test_faults_get_a_message_and_no_output(embed, rig, file, old, new, message):
    (rig / file).write_text((rig / file).read_text().replace(old, new))
    status, _, error = embed()
    assert status == 2
    assert message in error
    assert not (rig / "f.npy").exists()


def test_a_killed_run_leaves_no_file_and_is_resumed(embed, rig):
    numbered_video(rig / "door.mp4", 1280, preset="ultrafast")
    write_boxes(rig, [(frame, "door") for frame in range(1280) for _ in range(4)])
    before = set(rig.iterdir())
    words = ["embed", rig, "--encoder", f"onnx:{rig / 'm.onnx'}", "-o", rig / "f.npy"]
    with subprocess.Popen([sys.executable, "-m", "sgccca", *words]) as process:
        while process.poll() is None and not any(cache_folder().rglob("[!.]*.npz")):
            time.sleep(0.005)
        process.kill()
    assert set(rig.iterdir()) - before == {cache_folder()}
    assert 0 < json.loads(embed("--json")[1])["cached"] < 5120
    assert shown(rig) == np.arange(1280).repeat(4).tolist()


def test_training_on_dinov2_features_of_the_terrace_videos(sgccca, real_data, tmp_path):
    model = "facebook/dinov2-small"
    try:
        huggingface_hub.hf_hub_download(model, "config.json")
    except OSError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"the hub cannot be reached for {model}: {type(error).__name__}")
    source, rig = real_data / "Terrace-3fps", tmp_path / "data" / "Terrace-3fps"
    rig.mkdir(parents=True)
    for video in source.glob("*.mp4"):
        (rig / video.name).symlink_to(video)
    (rig / "rig.yaml").write_text((source / "rig.yaml").read_text().replace("embeddings:", "#"))
    header, *lines = (source / "detections.csv").read_text().splitlines()
    short = [line for line in lines if 70 <= int(line.partition(",")[0]) < 80]
    (rig / "detections.csv").write_text("\n".join([header, *short]))

    settings = [f"encoder=hf:{model}", f"data.root={rig.parent}", f"output_dir={tmp_path / 'run'}"]
    quick = ["trainer.max_epochs=8", "logger.mode=disabled"]
    assert sgccca("train", "setup=terrace_video", *settings, *quick)[0] == 0
    metrics = json.loads((tmp_path / "run" / "metrics.json").read_text())
    assert metrics["run"]["features"] == f"hf:{model}"
    assert metrics["test"]["ari"] > 0.3


def test_features_follow_their_boxes_through_a_spreadsheet(embed, rig):
    rows = [(11, "desk"), (5, "door"), (2, "desk"), (1, "door")]
    assert embed()[0] == 0
    saved = np.load(rig / "f.npy")
    for order in ([3, 2, 1, 0], [2, 0]):  # sorted, and filtered
        write_boxes(rig, [rows[row] for row in order])
        np.testing.assert_array_equal(read_rig(rig).embedding, saved[order])
        source = TableSource(Detections(read_rig_config(rig)), BytesIO())
        window = next(source.windows())
        np.testing.assert_array_equal(window.embedding, saved[order][window.table["row"]])
    write_boxes(rig, [*rows[:3], (3, "door")])  # an edited row stays in its place
    np.testing.assert_array_equal(read_rig(rig).embedding, saved)
    write_boxes(rig, [(3, "door"), *rows[:3]])
    with pytest.raises(InputError, match=r"f\.npy: was made for other boxes: it lacks 1 of the 4"):
        read_rig(rig)
