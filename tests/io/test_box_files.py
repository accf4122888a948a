import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from sgccca import InputError
from sgccca.errors import InputWarning
from sgccca.io import box_files
from sgccca.io.box_files import formats
from sgccca.io.own_rig import read_rig, read_rig_config, write_rig_config
from tests.io import foreign
from tests.io.foreign import SIZE, coco, corners, cvat_tracks, mot, vatic, yolo
from tests.reid.made import save_onnx
from tests.video.made import number_in, numbered_video

pytestmark = pytest.mark.filterwarnings("error::sgccca.errors.InputWarning")
CAMERAS, BOXES = foreign.scene()
OTHERS = BOXES[BOXES["id"] == BOXES["id"].iloc[0]].assign(id=100, w=90.0, h=40.0)  # no people


def rig(folder, files=None, place="{}.txt", **top):
    """`files` makes one camera's text, or its files by name, from its boxes, others' and name."""
    written = {}
    for c in CAMERAS if files else ():
        made = files(BOXES[BOXES["camera"] == c.name], OTHERS[OTHERS["camera"] == c.name], c.name)
        written |= made if isinstance(made, dict) else {place.format(c.name): made}
    own = {c.name: place.format(c.name) if files and place else None for c in CAMERAS}
    return foreign.write(
        folder, written, lambda c: {"projection": c.P, "detections": own[c.name]}, **top
    )


def assert_has_the_people(folder, ids=False, boxes=BOXES):
    recording = read_rig(folder)
    found = recording.table.assign(camera=np.array(recording.rig.names)[recording.table["camera"]])
    if ids:
        found["id"] = recording.identity
    found, expected = (
        rows.round(3).sort_values(["frame", "camera", "x"]).reset_index(drop=True)
        for rows in (found, boxes)
    )
    columns = ["frame", "camera", *"xywh", *["id"] * ids]
    pd.testing.assert_frame_equal(found[columns], expected[columns], check_dtype=False)


def joined(*folders):
    return {name: "".join(f.get(name, "") for f in folders) for f in folders for name in f}


def data_set(boxes, others, name):
    size = {"width": SIZE[0], "height": SIZE[1]}
    images = [{"id": 500 - n, "file_name": f"{name}/{n + 1:06d}.jpg"} | size for n in range(12)]
    found = [(boxes, 7, 0), (others, 1, 0), (others, 7, 1)]
    return json.dumps(
        {"images": images, "categories": [{"id": 1, "name": "car"}, {"id": 7, "name": "Person"}]}
        | {"annotations": [a for b, k, c in found for a in coco(b, k, (500).__sub__, iscrowd=c)]}
    )


def cvat_images(boxes, scale=1):
    shapes = {
        frame: "".join(
            f'<box label="pedestrian" {corners(b, scale)}>'
            f'<attribute name="ID">{b.id}</attribute></box>'
            for b in own.itertuples()
        )
        for frame, own in boxes.groupby("frame")
    }
    size = f'width="{SIZE[0] * scale}" height="{SIZE[1] * scale}"'
    body = "".join(f'<image id="{n}" name="a.jpg" {size}>{s}</image>' for n, s in shapes.items())
    return f"<annotations>{body}</annotations>"


def cvat_video(boxes, others, _):
    tracks = cvat_tracks(boxes) + cvat_tracks(others, "car") + cvat_tracks(others, outside=1)
    return f'<?xml version="1.0" encoding="utf-8"?>\n<annotations>{tracks}</annotations>'


def cornered(boxes):
    return boxes.assign(w=boxes["x"] + boxes["w"], h=boxes["y"] + boxes["h"])


def mot17(boxes, others, _):
    return mot(others, 0, 1, 0.5) + mot(boxes, 1, 1, 0.5) + mot(others, 1, 3, 1)


@pytest.mark.parametrize(
    ("files", "ids"),
    [
        (mot17, True),
        (lambda b, o, _: mot(b, 1, -1, -1, -1) + mot(o, 0, -1, -1, -1), True),
        (lambda b, o, _: mot(b, 1, 1, 0.5, -1) + mot(o, 1, 3, 1, -1), True),
        (lambda b, o, _: mot(b, 0, 0, 1, 0), True),
        (lambda b, o, _: mot(b, 0, 1, 1), True),
        (lambda b, o, _: mot(b, 0, 0, -1) + mot(o, 1, 2, -1), True),
        (lambda *all: "frame,id,left,top,width,height,conf,class,visibility\n" + mot17(*all), True),
        (lambda b, o, _: mot(b, 1, 2, 1), True),
        (lambda b, o, _: mot(b, 1, 7, 3, 0), True),
        (lambda b, o, _: mot(b, 0.8, 0, -1) + mot(o, 0.9, 2, -1), True),
        (lambda b, o, _: mot(b, 0.8, 1, 2) + mot(o, 0.9, 57, 0), True),
        (lambda b, o, _: mot(b, 0.8, 1, -1) + mot(o, 0.9, 57, -1), True),
        (lambda b, o, _: mot(b, 1, 0, 0.8) + mot(o, 1, 56, 0.9), True),
        (lambda b, o, _: mot(b, 0.8, 0, 3, 4) + mot(o, 0.9, 2, 5, 6), True),
        (lambda b, o, _: mot(b, 1, 1, 0, 0) + mot(o, 0, 0, 0, 0) + mot(o, 1, 4, 0, 1), True),
        (lambda b, o, _: mot(cornered(b), 0.9), True),
        (lambda b, o, _: json.dumps(coco(cornered(b))), False),
        (lambda b, o, _: vatic(b) + vatic(o, lost=1) + vatic(o, ' "Car"'), True),
        (lambda b, o, _: vatic(b, ""), True),
        (lambda b, o, _: json.dumps(coco(b, score=0.9) + coco(o, 3)), False),
        (
            lambda b, o, _: json.dumps(
                coco(b, 0, "frame_{:04d}".format) + coco(o, 1, "frame_{:04d}".format)
            ),
            False,
        ),
        (data_set, False),
        (cvat_video, True),
        (lambda b, o, _: cvat_images(b), True),
    ],
)
def test_a_file_is_known_by_its_content(tmp_path, files, ids):
    assert_has_the_people(rig(tmp_path, files), ids)


@pytest.mark.parametrize(
    ("name", "options", "place"),
    [
        ("{0}/labels/{0}_{{}}.txt", {"rest": " 0.9"}, "{}/labels"),
        ("{0}/labels/video_{{}}.txt", {"rest": " 0.9 {id}"}, "{}"),
        ("{0}/frame_{{:06d}}.txt", {"rest": " {id}", "first": 0}, "{}"),
        ("{0}/{{}}_jpg.rf.0a1b2c3d4.txt", {"rest": " 0.5" * 51 + " 0.9"}, "{}"),
        ("{0}/{{:04d}}_{0}.txt", {}, "{}"),
        ("labels/{0}_{{}}.txt", {}, "labels"),
        ("labels/{0}_{{}}.txt", {}, None),
    ],
)
def test_a_folder_of_yolo_labels(tmp_path, name, options, place):
    def files(boxes, others, camera):
        pattern = name.format(camera)
        return joined(yolo(boxes, pattern, **options), yolo(others, pattern, kind=2, **options))

    rig(tmp_path, files, place, detections=None if place else "labels")
    assert_has_the_people(tmp_path, ids="id" in options.get("rest", ""))
    if "0.9" in options.get("rest", ""):
        assert read_rig(tmp_path).table["score"].tolist() == pytest.approx([0.9] * len(BOXES))


def test_a_folder_of_pascal_voc(tmp_path):
    def files(boxes, others, camera):
        both = cornered(pd.concat([boxes.assign(kind="person"), others.assign(kind="dog")]))
        thing = (
            "<object><name>{0.kind}</name><part><name>head</name><bndbox><xmin>0</xmin></bndbox>"
            "</part><bndbox><xmin>{0.x}</xmin><xmax>{0.w}</xmax><ymin>{0.y}</ymin><ymax>{0.h}</ymax>"
            "</bndbox></object>"
        )
        things = {
            n: "".join(map(thing.format, own.itertuples())) for n, own in both.groupby("frame")
        }
        return {f"{camera}/{n}.xml": f"<annotation>{t}</annotation>" for n, t in things.items()}

    assert_has_the_people(rig(tmp_path, files, "{}"))
    (tmp_path / "cam1/3.xml").write_text("<annotation><object/></annotation>")
    with pytest.raises(InputError, match=r"3\.xml.*not in numbers"):
        read_rig(tmp_path)


def labels(boxes, name, line, kind):
    """A file for each frame, from 0. `line` has the box in pixels, and in capitals as fractions."""
    files = {f"{name}/00_001_{frame:06d}.txt": "" for frame in range(12)}
    for b in boxes.itertuples():
        x, y, w, h = np.divide([b.x, b.y, b.w, b.h], SIZE * 2)
        shares = {"C": f"{x + w / 2} {y + h / 2} {w} {h}", "XYXY": f"{x} {y} {x + w} {y + h}"}
        pixels = f"{b.x} {b.y} {b.x + b.w} {b.y + b.h}"
        text = line.format(kind=kind, id=b.id, xyxy=pixels, space=" 0.0" * 7, **shares)
        files[f"{name}/00_001_{b.frame:06d}.txt"] += text + "\n"
    return files


@pytest.mark.parametrize(
    ("line", "kinds"),
    [
        ("{kind} 0.00 0 -0.20 {xyxy}{space}", ("Pedestrian", "DontCare")),
        ("{kind} 0.0 0 0.0 {xyxy}{space} 0.9", ("person", "traffic light")),
        ("{kind} {id} 0.0 0 0.0 {xyxy}{space}", ("Person", "Car")),
        ("{kind} {id} 0.0 0 0.0 {xyxy}{space} 0.9", ("person", "bag")),
        ("{kind} {id} 0.0 0 0.0 {xyxy}{space} 0.9 1.0 31.5 80.2", ("person", "bag")),
        ("{kind} {id} {C}", (0, 2)),
        ("{kind} -1 {C}", (0, 2)),
        ("{kind} 0.9 {C}", (0, 2)),
        ("{kind} {XYXY} 0.9", (0, 2)),
    ],
)
def test_other_layouts_of_a_folder_of_labels(tmp_path, line, kinds):
    def files(boxes, others, name):
        both = zip((clipped(boxes), clipped(others)), kinds, strict=True)
        return joined(*(labels(own, name, line, kind) for own, kind in both))

    def clipped(boxes):
        return boxes.assign(y=boxes["y"].clip(0), h=boxes["h"] + boxes["y"].clip(None, 0)).query(
            "h > 0"
        )

    assert_has_the_people(rig(tmp_path, files, "{}"), "{id}" in line, clipped(BOXES))
    if "0.9" in line:
        assert read_rig(tmp_path).table["score"].to_numpy() == pytest.approx(0.9)


@pytest.mark.parametrize("rest", ["", " 0.9", " {id}"])
def test_frames_that_were_appended_to_one_file_are_refused(tmp_path, rest):
    def files(boxes, _, name):
        return {f"{name}/image0.txt": "".join(yolo(boxes, "{}", rest=rest).values())}

    with pytest.raises(InputError, match=r"several frames .* appended to one file"):
        read_rig(rig(tmp_path, files, "{}"))


def test_a_camera_that_sees_nobody_at_first_counts_like_the_others(tmp_path):
    late = BOXES[(BOXES["frame"] > 0) | (BOXES["camera"] != "cam2")]
    rig(tmp_path, lambda b, _, name: yolo(late[late["camera"] == name], name + "/{}.txt", 0), "{}")
    assert_has_the_people(tmp_path, boxes=late)


def test_labels_that_are_named_after_images_take_their_places(tmp_path):
    files = yolo(BOXES[BOXES["camera"] == "cam1"].head(1).assign(frame=9), "labels/{}.txt")
    foreign.write(
        tmp_path,
        files | {"labels/classes.txt": "worker\n"},
        lambda c: {"detections": "labels", "images": "labels"} if c.name == "cam1" else {},
        detections="none.csv",
    )
    (tmp_path / "none.csv").write_text("frame,camera,x,y,w,h\n")
    for number in (5, 10, 15):
        Image.new("L", (2, 2)).save(tmp_path / "labels" / f"{number}.png")
    assert read_rig(tmp_path).table["frame"].tolist() == [1]


def test_the_classes_can_be_chosen_and_are_written_with_the_rig(tmp_path):
    def files(boxes, _, name):
        return yolo(boxes, name + "/{}.txt", kind=4)

    with pytest.raises(InputError, match=r"classes 4, and nothing shows .* classes in rig"):
        read_rig(rig(tmp_path / "old", files, "{}"))
    with pytest.warns(InputWarning, match="no box is a person"):
        assert len(read_rig(rig(tmp_path / "old", files, "{}", classes=[0]))) == 0
    config = read_rig_config(rig(tmp_path / "old", files, "{}", classes=[4, 5]))
    assert_has_the_people(write_rig_config(config, tmp_path / "new"))


def test_a_data_sets_names_say_which_classes_are_people(tmp_path):
    def files(boxes, others, name):
        pattern = name + "/labels/{}.txt"
        return joined(
            yolo(boxes, pattern, kind=2), yolo(others, pattern), yolo(others, pattern, kind=1)
        )

    (rig(tmp_path, files, "{}") / "data.yaml").write_text("names: [ball, Human face, Girl]")
    assert_has_the_people(tmp_path)
    (tmp_path / "data.yaml").unlink()
    with pytest.raises(InputError, match="classes 0, 1, 2, and nothing shows"):
        read_rig(tmp_path)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (lambda b, o, _: mot(b, 0.9, 4, -1) + mot(o, 0.9, 3, -1), "classes 3, 4, and nothing"),
        (lambda b, o, _: mot(o, 0.9, 57, 0), "classes 57, and nothing"),
        (lambda b, o, _: mot(b.assign(h=9), 0.9, 0) + mot(b, 0.9, 1), "classes 0, 1, and nothing"),
        (lambda b, *_: "Bild,Nummer,a,b,c,d\n" + mot(b), "header .* is not understood"),
    ],
)
def test_a_doubtful_reading_of_text_is_refused(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_rig(rig(tmp_path, files))


def test_a_detectors_own_headings(tmp_path):
    centres = {"xcenter": BOXES["x"] + BOXES["w"] / 2, "ycenter": BOXES["y"] + BOXES["h"] / 2}
    rows = BOXES.assign(**centres, width=BOXES["w"], height=BOXES["h"], confidence=0.5)
    assert_has_the_people(table(tmp_path, rows.drop(columns=[*"xywh"])))
    assert set(read_rig(tmp_path).table["score"]) == {0.5}


def test_boxes_of_larger_pictures_are_scaled(tmp_path):
    with pytest.warns(InputWarning, match=r"2560×1440.*boxes are scaled"):
        assert_has_the_people(rig(tmp_path, lambda b, *_: cvat_images(b, 2)))


def table(folder, rows, **top):
    rows.to_csv(rig(folder, **top) / "detections.csv", index=False)
    return folder


def test_fractions_of_the_picture_in_some_or_all_cameras(tmp_path):
    fractions = BOXES.assign(
        **dict(zip("xywh", (BOXES[[*"xywh"]] / [*SIZE, *SIZE]).T.values, strict=True))
    )
    mixed = fractions.where(BOXES["camera"] == "cam2", BOXES)
    percent = fractions.assign(**{f"{k} (%)": fractions[k] * 100 for k in "xywh"})
    for rows in (fractions, mixed, percent.drop(columns=[*"xywh"])):
        assert_has_the_people(table(tmp_path, rows))
    speck = BOXES.copy()
    speck.loc[0, [*"xywh"]] = 0, 0, 0.5, 1.5
    assert_has_the_people(table(tmp_path, speck), boxes=speck)


def test_a_tables_classes_count_if_it_is_clear_which_are_people(tmp_path):
    rows = pd.concat([BOXES.assign(cls=0, name="person"), OTHERS.assign(cls=2, name="car")])
    with pytest.warns(InputWarning, match="the classes car are not taken for people"):
        assert_has_the_people(table(tmp_path, rows), ids=True)
    for unknown in (rows.drop(columns="name"), OTHERS.assign(cls="car"), OTHERS.assign(cls=2)):
        with pytest.raises(InputError, match="nothing shows which is people"):
            read_rig(table(tmp_path, unknown))
        assert len(read_rig(table(tmp_path, unknown, classes="all"))) == len(unknown)
    assert_has_the_people(table(tmp_path, BOXES.assign(cls=0)))
    assert_has_the_people(table(tmp_path, rows, classes=0))


@pytest.mark.parametrize(
    ("heading", "count"),
    [("time (ms)", 1e3), ("Time [µs]", 1e6), ("time (s)", 1), ("time (in minutes)", 1 / 60)],
)
def test_the_unit_in_the_heading_of_time_counts(tmp_path, heading, count):
    rows = BOXES.assign(**{heading: BOXES["frame"] * count / 5}).drop(columns="frame")
    recording = read_rig(table(tmp_path, rows, time_tolerance=0.05))
    np.testing.assert_allclose(recording.table["time"], BOXES["frame"] / 5)


def test_a_tolerance_in_the_columns_unit_keeps_its_meaning(tmp_path):
    late = 70 * (BOXES["camera"] == "cam2")
    rows = BOXES.assign(**{"time (ms)": BOXES["frame"] * 200 + late})
    with pytest.warns(InputWarning, match=r"time_tolerance is read as 0.05 s"):
        assert len(read_rig(table(tmp_path, rows, time_tolerance=50)).frames) == 24


def test_rows_that_are_no_person_stay_in_the_output_and_out_of_the_score(tmp_path, sgccca):
    out, pairs = tmp_path / "out.csv", tmp_path / "pairs.csv"
    method = "--method", "iterated_hungarian"
    assert (
        sgccca("associate", rig(tmp_path, mot17, fps=5), "-o", out, "--pairs", pairs, *method)[0]
        == 0
    )
    rows = pd.read_csv(out)
    assert len(rows) == len(BOXES) + 2 * len(OTHERS) == len(read_rig(tmp_path, everything=True))
    assert rows["cluster"].isna().equals(rows["id"] == 100)
    for words in ([out], [pairs, "--detections", out]):
        assert json.loads(sgccca("score", *words, "--json")[1])["recall"] > 0.95
    for saved in (method, [out]):
        shown = sgccca("report", tmp_path, *saved, "-o", tmp_path / "a.html", "--json")[1]
        assert json.loads(shown)["frames_with_errors"] < 6


def renumbered(cameras):
    """Each of the `cameras` numbers the people from another one on."""
    people = pd.factorize(BOXES["id"])[0]
    shift = BOXES["camera"].map({name: k + 1 for k, name in enumerate(cameras)}).fillna(0)
    return BOXES.assign(id=(people + shift.astype(int)) % (people.max() + 1))


@pytest.mark.parametrize("cameras", [["cam1", "cam2"], ["cam3"]])
def test_each_cameras_own_ids_are_no_identities(tmp_path, cameras):
    table(tmp_path, renumbered(cameras))
    with pytest.warns(InputWarning, match="ids are each camera's own"):
        assert read_rig(tmp_path).identity is None
    with pytest.raises(InputError, match=r"each camera's own.*ids: shared"):
        read_rig(tmp_path, labelled=True)
    assert read_rig(table(tmp_path, renumbered(cameras), ids="shared")).identity is not None


def test_a_wrong_calibration_is_not_blamed_on_the_ids(tmp_path):
    swapped = BOXES.assign(camera=BOXES["camera"].replace({"cam1": "cam2", "cam2": "cam1"}))
    assert read_rig(table(tmp_path, swapped)).identity is not None


def test_training_is_warned_of_ids_that_neither_meet_nor_keep_their_tracks(tmp_path):
    by_chance = BOXES.sample(frac=1, random_state=0).groupby(["frame", "camera"]).cumcount()
    with pytest.warns(InputWarning, match="boxes with one id do not stand together"):
        read_rig(table(tmp_path, BOXES.assign(id=by_chance)), labelled=True)
    assert read_rig(table(tmp_path, BOXES), labelled=True).identity is not None


def test_score_does_not_take_each_cameras_own_ids_for_the_truth(tmp_path, sgccca):
    rows, path = renumbered(["cam1", "cam2"]).assign(cluster=BOXES["id"]), tmp_path / "out.csv"
    rows.assign(ground_x=0).to_csv(path, index=False)
    status, printed, error = sgccca("score", path)
    assert (status, printed, "ids are each camera's own" in error) == (2, "", True)
    assert sgccca("score", path, "--ids", "shared")[0] == 0
    rows.to_csv(path, index=False)
    with pytest.warns(InputWarning, match="ids are each camera's own"):
        assert sgccca("score", path)[0] == 0
    by_chance = BOXES.sample(frac=1, random_state=0).groupby(["frame", "camera"]).cumcount()
    BOXES.assign(cluster=by_chance, ground_x=0).to_csv(path, index=False)
    assert sgccca("score", path)[0] == 0


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("0 0.5 0.4 0.1 0.3 0.9\n", "one picture's YOLO labels; name the folder"),
        ("".join(f"1 {n % 3} {n // 3} 9 9 9 9 0.5 0.5\n" for n in range(60)), "AI City"),
        ("frame,u,v,a,b,p\n1,500,300,40,100,0.9\n", "under a pixel high; begin it with a header"),
        ("<annotation><object/></annotation>", "not read.*COCO JSON; CVAT XML"),
        ('{"shapes": []}', "not read.*YOLO"),
        ('[{"image_id": 0, "bbox": [1, 2, 3, 4]}, {"image_id": 0}]', r"box 2 \(from 1\) lacks"),
        ('[{"image_id": 0, "bbox": [1, 2, -3, 4]}]', r"\(boxes from 1\):1: .*negative width"),
        ('[{"image_id": 0, "bbox": [1, 2', "not valid JSON"),
        ('<annotations><track><box frame="0"/></track></annotations>', "not laid out as CVAT"),
        ({"a/1.txt": "\n0 500 400 30 90\n"}, "1.txt:2: .*no fractions"),
        ({"a/1.txt": "0" + " 0.5" * 12}, "1.txt:1: .*outline"),
        ({"a/first.txt": ""}, "no frame number"),
        ({"a/1.txt": "", "a/01.txt": ""}, "are one frame"),
        ({"a/x_1.txt": "", "a/y_1.txt": ""}, 'which pictures are those of camera "cam1"'),
        ({"a/1.jpg": ""}, "without YOLO's"),
        ({"a/1.txt": "\n" * 2**20 + "0"}, "larger than 1 MB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_faulty_file_is_explained(tmp_path, files, message):
    files = files if isinstance(files, dict) else {"a": files}
    files["detections.csv"] = "frame,camera,x,y,w,h\n"
    foreign.write(tmp_path, files, lambda c: {"detections": "a" if c.name == "cam1" else None})
    with pytest.raises(InputError, match=message):
        read_rig(tmp_path)


@pytest.mark.parametrize("start", [b"[{", b"<annotations>"])
def test_a_huge_document_is_refused_unread(tmp_path, start):
    with (rig(tmp_path, mot17) / "cam1.txt").open("wb") as file:
        file.write(start)
        file.truncate(129 << 20)
    with pytest.raises(InputError, match="larger than 128 MB"):
        read_rig(tmp_path)


def test_embed_writes_a_feature_for_every_row_and_people_get_their_own(tmp_path, sgccca):
    numbered_video(tmp_path / "door.mp4", 6)
    lines = {
        "door_2.txt": "2 .5 .5 1 1\n",
        "door_3.txt": "0 .5 .5 1 1\n",
        "door_6.txt": "0 .5 .5 1 1",
    }
    (tmp_path / "labels").mkdir()
    for name, line in lines.items():
        (tmp_path / "labels" / name).write_text(line)
    config = "{embeddings: f.npy, cameras: {a: {video: door.mp4, detections: labels}}}"
    (tmp_path / "rig.yaml").write_text(config)
    encoder = save_onnx(tmp_path / "m.onnx", (2, 3, 2, 26))
    assert sgccca("embed", tmp_path, "--encoder", encoder, "-o", tmp_path / "f.npy")[0] == 0
    pictures = read_rig(tmp_path).embedding.view(-1, 3, 2, 26).permute(0, 2, 3, 1).numpy()
    assert [number_in(255 * (picture > 0)) for picture in pictures] == [2, 5]


def test_the_videos_of_one_coco_file_are_not_merged(tmp_path):
    images = [{"id": n, "video_id": n, "frame_id": 0} for n in (1, 2)]
    boxes = [{"image_id": n, "bbox": [10, 10, 30, 90]} for n in (1, 2)]
    folder = rig(tmp_path, lambda *_: json.dumps({"images": images, "annotations": boxes}))
    with pytest.raises(InputError, match="several images with one frame_id"):
        read_rig(folder)


@pytest.mark.parametrize(
    "after_box",
    [(0.9, -1, -1, "{}"), (0.9, -1, -1, -1, "{}"), ("{}", 0.9), (0.9, "{name}")],
)
def test_a_class_is_found_anywhere_behind_the_box(tmp_path, after_box):
    def text(boxes, others, _):
        kinds = (boxes, 0, "person"), (others, 56, "chair")
        return "".join(
            mot(rows, *(str(cell).format(number, name=name) for cell in after_box))
            for rows, number, name in kinds
        )

    assert_has_the_people(rig(tmp_path, text))


def test_a_class_before_the_box_is_not_taken_for_x(tmp_path):
    rows = [f"{n + 1},1,0,{9 + n},20,30,{90 + n},0.9\n" for n in range(30)]
    with pytest.raises(InputError, match="third column is a class or an id"):
        read_rig(rig(tmp_path, lambda *_: "".join(rows)))


@pytest.mark.parametrize("heading", ["label", "Object Type", "cls_id", "category_name"])
def test_a_tables_class_may_have_any_usual_heading(tmp_path, heading):
    def rows(person, other):
        return pd.concat([BOXES.assign(**{heading: person}), OTHERS.assign(**{heading: other})])

    with pytest.warns(InputWarning, match="the classes car are not taken for people"):
        assert_has_the_people(table(tmp_path, rows("person", "car")))
    with pytest.raises(InputError, match="classes 1, 3, and nothing shows"):
        read_rig(table(tmp_path, rows(1, 3)))


def test_a_label_that_numbers_people_is_no_class(tmp_path):
    assert_has_the_people(table(tmp_path, BOXES.assign(label=BOXES["id"])))


def test_one_faulty_line_does_not_make_vatic_another_format(tmp_path):
    folder = rig(tmp_path, lambda b, o, _: vatic(b) + '3 1 2 5 4 7 2 0 0 "PERSON"\n')
    with pytest.raises(InputError, match=r"txt:\d+: lost is neither 0 nor 1"):
        read_rig(folder)


NEW_FORMAT = """
from sgccca.io.box_files.listed import listed_boxes
from sgccca.io.box_files.pictures import Numbering
from sgccca.io.box_files.record import json_of

NAME = "Acme JSON"

def read(path, request):
    content = json_of(path)
    if not isinstance(content, dict) or "hits" not in content:
        return None
    frame, box, kind = zip(*((h["n"], h["box"], h["kind"]) for h in content["hits"]))
    return listed_boxes(path, request, frame, box, {"class": kind}, Numbering(0))
"""


def test_a_new_format_is_one_file_and_one_line(tmp_path, monkeypatch):
    def hits(boxes, kind):
        rows = boxes.itertuples()
        return [{"n": r.frame, "box": [r.x, r.y, r.w, r.h], "kind": kind} for r in rows]

    (tmp_path / "acme.py").write_text(NEW_FORMAT)
    monkeypatch.setattr(box_files, "__path__", [*box_files.__path__, str(tmp_path)])
    monkeypatch.setattr(formats, "FORMATS", ("acme", *formats.FORMATS))
    assert_has_the_people(
        rig(tmp_path / "a", lambda b, o, _: json.dumps({"hits": hits(b, "man") + hits(o, "car")}))
    )
    with pytest.raises(InputError, match="is not laid out as Acme JSON"):
        read_rig(rig(tmp_path / "b", lambda *_: '{"hits": [{}]}'))
