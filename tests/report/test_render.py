import json
from dataclasses import replace

import av
import numpy as np
import pytest
from PIL import Image, ImageColor

from sgccca.errors import InputWarning
from sgccca.report.colours import PALETTE
from sgccca.report.render import captions, text
from sgccca.report.render.between import BOX
from sgccca.report.render.faces import Faces, stands_upright
from sgccca.simulate import simulate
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
    assert rate == 25
    assert [number_in(frame[:, :480]) for frame in frames] == list(range(19))
    assert [number_in(frame[:, 480:]) for frame in frames] == [0] * 3 + list(range(12)) + [0] * 4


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


def test_boxes_glide_and_faces_are_hidden_between_the_examined_pictures(sgccca, tmp_path):
    """Three people with chequered heads run along. The table lacks one, and gives one no track."""
    board = (np.indices((40, 40)) // 4).sum(0) % 2 * 255
    (tmp_path / "a").mkdir()
    for n in range(11):
        picture = np.full((480, 960), 128, np.uint8)
        for left in (20, 340, 660):
            picture[100:140, left + 18 * n :][:, :40] = picture[330:370, left + 18 * n :][
                :, :40
            ] = board
        Image.fromarray(picture).save(tmp_path / "a" / f"{n}.png")
    rows = [
        f"{n},a,{left + 18 * n - 15},100,70,280,{track},,"
        for n in (0, 5, 10)
        for left, track in ((20, "1"), (340, ""), (660, "gone"))
    ]
    (tmp_path / "all.csv").write_text(HEADER + "\n".join(rows))
    rig = "{fps: 25, detections: all.csv, cameras: {a: {images: a}}}"

    def contrast(frames, top):
        return np.array(
            [
                np.median(frame[top + 6 : top + 34, left + 18 * n + 6 :][:, :28, 1].std(1))
                for n, frame in enumerate(frames)
                for left in (20, 340, 660)
            ]
        )

    rows = [row for row in rows if "gone" not in row]
    plain = render(sgccca, tmp_path, rig, rows)[0]
    assert [(np.ptp(frame[250], axis=1) > 40).argmax() for frame in plain] == pytest.approx(
        [6 + 18 * n for n in range(11)], abs=3
    )
    assert contrast(plain, 100).min() > 80
    blurred = render(sgccca, tmp_path, rig, rows, "--blur")[0]
    assert max(contrast(blurred, 100).max(), contrast(blurred, 330).max()) < 25


@pytest.mark.parametrize(
    ("upright", "left", "end"), [(True, 20, 30), (False, 20, 51), (True, 0, 51), (True, 62, 51)]
)
def test_only_heads_are_hidden_where_it_is_known_which_part_of_a_box_they_are(upright, left, end):
    noise = np.random.default_rng(0).integers(0, 256, (70, 70, 3), np.uint8)
    box = np.array([(0, 0, -1, (left, 20, left + 8, 50), (0, 0))], BOX)
    shown = Faces(box, np.zeros(1, int), 25, upright).hidden(Image.fromarray(noise), 0)
    assert set(np.nonzero(np.array(shown) != noise)[0]) == set(range(19, end))
    rig = simulate(0, 1).rig
    assert stands_upright(rig, 0)
    assert not stands_upright(replace(rig, turns=rig.turns + 2), 0)


def test_the_plan_the_clock_and_the_counts(sgccca, tmp_path, monkeypatch):
    Image.new("RGB", (100, 100), "#ffe0c0").save(tmp_path / "floor.png")
    rig = f"""
        fps: 1
        units_per_metre: 1
        cameras: {{a: {{size: [100, 100], start: 2026-06-01T10:00:00, {PLAN}}}}}
        plan: {{image: floor.png, points: [[0, 100, 0, 0], [100, 100, 10, 0], [0, 0, 0, 10]]}}
        zones: {{till: [[6, 0], [10, 0], [10, 4], [6, 4]]}}
        lines: {{door: [[4, 0], [4, 4]]}}
    """
    rows = [f"{n},a,10,30,20,50,7,{x},2" for n, x in enumerate((1, 3, 5, 7, 9, 9))]
    said = []
    for name in ("clock", "people", "zone", "line"):
        words = getattr(captions.Captions, name)
        monkeypatch.setattr(
            captions.Captions,
            name,
            lambda *given, words=words: said.append(words(*given)) or said[-1],
        )
    last = render(sgccca, tmp_path, rig, rows)[0][-1]
    assert said[:2] == ["till: 0", "door: +0 −0"]
    assert said[-4:] == [
        "till: 1",
        "door: +1 −0",
        "2026-06-01 10:00:05 · frame 5",
        "1 in view · 1 so far",
    ]
    assert last[100, 600] == pytest.approx([255, 224, 192], abs=6)
    assert shows(last, 0)[384 - 12 : 384 + 12, 910 - 12 : 910 + 12].mean() > 0.25


def test_names_are_written_with_a_font_that_has_them_or_else_replaced():
    with pytest.warns(InputWarning, match="no font on this machine"):
        assert text.legible("door \U00030000", "camera 1") == "camera 1"
    if not text._font_file("入"):
        pytest.skip("there is no Chinese or Japanese font")
    plates = [
        text.label(text.legible(n, ""), "white", "black", 20) for n in ("入口", "出口", "レジ")
    ]
    assert len({plate.tobytes() for plate in plates}) == 3  # empty boxes would be alike
