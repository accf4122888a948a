import json
import re

import av
import numpy as np
import pytest
from PIL import Image, ImageColor

from sgccca.errors import InputWarning
from sgccca.report.render.movie import PALETTE
from tests.video.made import number_in, numbered_video

PLAN = "homography: [[0.1, 0, 0], [0, -0.1, 0], [0, 0, 1]]"
HEADER = "frame,camera,x,y,w,h,track,ground_x,ground_y\n"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def render(sgccca, folder, rig, rows, *words, header=HEADER):
    (folder / "rig.yaml").write_text(rig)
    (folder / "detections.csv").write_text(header + "\n".join(rows))
    status, said, errors = sgccca("render", ".", "detections.csv", "-o", "v.mp4", "--json", *words)
    assert status == 0, errors
    with av.open("v.mp4") as video:
        stream = video.streams.video[0]
        assert (stream.codec.name, stream.pix_fmt) == ("h264", "yuv420p")
        assert float(stream.average_rate) == pytest.approx(json.loads(said)["fps"])
        return [f.to_ndarray(format="rgb24") for f in video.decode(stream)], stream.average_rate


def shows(picture, colour):
    """[H, W] where the picture has that colour of the palette."""
    return abs(picture.astype(int) - ImageColor.getrgb(PALETTE[colour])).max(2) < 30


def test_each_camera_shows_its_own_picture_of_the_instant(sgccca, tmp_path):
    numbered_video(tmp_path / "a.mp4", 30)
    numbered_video(tmp_path / "b.mp4", 12)
    rig = "cameras: {a: {video: a.mp4}, b: {video: b.mp4, frame_offset: -3}}"
    rows = [f"{frame},a,1,1,4,4,7,," for frame in (0, 3, 12, 18)]
    with pytest.warns(InputWarning, match='"b" is shown without its pictures from frame 18'):
        frames, rate = render(sgccca, tmp_path, rig, [*rows, "15,b,1,1,4,4,7,,"])
    assert rate * 3 == 25
    assert [number_in(frame[:, :480]) for frame in frames] == [0, 3, 6, 9, 12, 15, 18]
    assert [number_in(frame[:, 480:]) for frame in frames] == [0, 0, 3, 6, 9, 0, 0]


def test_a_person_has_one_colour_in_every_camera_and_on_the_map(sgccca, tmp_path):
    camera = f"{{size: [100, 100], {PLAN}}}"
    rig = f"{{fps: 5, units_per_metre: 1, cameras: {{a: {camera}, Küche: {camera}}}}}"
    rows = []
    for n in range(6):
        rows += [f"{n},a,10,30,20,50,Ann,{n},0", f"{n},Küche,70,30,20,50,Ann,{n},0"]
        rows += [f"{n},a,70,30,20,50,Bo,0,5", f"{n},Küche,10,30,20,50,,,"]
    last = render(sgccca, tmp_path, rig, rows)[0][-1]
    ann, bo = shows(last, 0), shows(last, 1)
    assert last.shape == (640, 960, 3)
    assert ann[190, 64] & ann[510, 256] & bo[190, 256]
    assert not (ann | bo)[330:, :160].any()  # a box without a track has no colour
    (ann_y, ann_x), (bo_y, bo_x) = np.nonzero(ann[:, 320:]), np.nonzero(bo[:, 320:])
    assert ann_y.mean() > bo_y.mean() + 200  # y runs upwards
    assert ann_x.mean() > bo_x.mean() + 200
    lit = last[:, 400:880].max(2) > 120  # between the two
    assert lit[int(ann_y.mean()) - 3 : int(ann_y.mean()) + 3].any(0).all()  # Ann's trail
    assert not lit[int(bo_y.mean())].any()


def test_a_slower_camera_keeps_its_boxes_until_its_next_picture(sgccca, tmp_path):
    rig = "cameras: {a: {size: [100, 100], fps: 30}, b: {size: [100, 100], fps: 10}}"
    rows = [f"{n},{n},a,10,30,20,50,1" for n in range(7)]
    rows += [f"{3 * n},{n},b,10,30,20,50,1" for n in range(3)]
    frames, _ = render(sgccca, tmp_path, rig, rows, header="instant,frame,camera,x,y,w,h,track\n")
    assert [shows(frame, 0)[290, 576] for frame in frames] == [True] * 7


def test_a_long_pause_is_cut_and_a_high_speed_skips_frames(sgccca, tmp_path):
    rig = "{fps: 1, cameras: {a: {size: [100, 50]}}}"
    rows = [f"{frame},a,1,1,4,4,1,," for frame in (0, 1, 10**9)]
    assert len(render(sgccca, tmp_path, rig, rows, "--width", 321)[0]) == 12
    frames, rate = render(sgccca, tmp_path, rig, rows, "--width", 320, "--speed", 100)
    assert (len(frames), rate) == (6, 50)


def test_boxes_of_any_size_are_drawn_at_the_rate_of_their_times(sgccca, tmp_path):
    random = np.random.default_rng(0)
    boxes = np.hstack([random.uniform(-9, 99, (600, 2)), 10 ** random.uniform(-2, 2.5, (600, 2))])
    rows = [f"{n % 3},{n % 3 / 8},a,{x},{y},{w},{h},{n}" for n, (x, y, w, h) in enumerate(boxes)]
    rig, header = "cameras: {a: {size: [100, 50]}}", "frame,time,camera,x,y,w,h,track\n"
    frames, rate = render(sgccca, tmp_path, rig, rows, "--width", 320, header=header)
    assert (len(frames), rate) == (3, 8)


def test_clusters_become_a_looping_gif_and_bad_requests_are_refused(sgccca, tmp_path):
    sgccca("simulate", "-o", "square", "--frames", 12)
    sgccca("associate", "square", "-o", "groups.csv", "--method", "iterated_hungarian")
    words = "render", "square", "groups.csv", "--width", 480
    assert sgccca(*words, "-o", "loop.gif", "--frames", "2:7")[0] == 0
    with Image.open("loop.gif") as loop:
        assert (loop.n_frames, loop.info["loop"], loop.info["duration"]) == (5, 0, 200)
    for more, message in [
        (["-o", "v.txt"], "end the name with .mp4 or .gif"),
        (["-o", "v.mp4", "--frames", "50:"], "the boxes lie in frames 0:12"),
        (["-o", "v.mp4", "--speed", 0], "--speed is 0"),
    ]:
        status, _, errors = sgccca(*words, *more)
        assert (status, message in errors) == (2, True), errors


def test_the_colours_are_those_of_the_page(repository):
    script = (repository / "sgccca/report/templates/viewer.js").read_text(encoding="utf-8")
    listed = re.search(r"PALETTE = \[(.*?)\]", script, re.DOTALL)[1]
    assert tuple(re.findall(r"#\w+", listed)) == PALETTE
