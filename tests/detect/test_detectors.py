import json
from importlib.util import find_spec

import cv2
import numpy as np
import onnx
import pandas as pd
import pytest
import supervision as sv
import torch
import transformers
from onnx import numpy_helper
from PIL import Image
from safetensors.torch import save_file

from sgccca.detect.detector import suppress_overlaps
from sgccca.detect.loading import DETR, load_detector
from sgccca.detect.options import DetectOptions
from sgccca.errors import InputError
from sgccca.video.picture import Picture
from tests.detect.made import save_yolo

CELLS = 8 * 8 + 4 * 4 + 2 * 2  # of a 64×64 input
# A picture of 128×64 is halved and gets 16 rows of grey on top. Each row: xyxy, score, class.
OBJECTS = np.array([[10, 20, 20, 44, 0.9, 0], [10, 21, 20, 44, 0.6, 0], [40, 20, 50, 40, 0.8, 2]])
PERSON = [[20, 8, 40, 56, 0.9]]


def found(spec, pictures=3, **options):
    detector = load_detector(DetectOptions(spec, **options))
    prepared = detector.prepare([Picture(Image.new("RGB", (128, 64)))] * pictures)
    return detector.find(prepared, (128, 64))


def candidates(rows, classes=80, objectness=False, extra=0):
    table = np.zeros((rows, 4 + objectness + classes + extra))
    table[:, 2:4], table[:, 4 + objectness + classes :] = 9, 37
    for row, (*box, score, kind) in zip(table, OBJECTS, strict=False):
        row[:4] = [*np.add(box[:2], box[2:]) / 2, *np.subtract(box[2:], box[:2])]
        if kind < classes:
            row[4] = 0.95 * objectness
            row[4 + objectness + int(kind)] = score / 0.95 if objectness else score
    return table[None]


def yolox():
    table = np.zeros((1, CELLS, 85))
    table[0, 64 + 2 * 4, :6] = 15 / 16, 0, np.log(10 / 16), np.log(24 / 16), 1, 0.9
    return table


LAYOUTS = {
    "v8": (candidates(CELLS).swapaxes(1, 2), None),
    "v8, one class": (candidates(CELLS, 1).swapaxes(1, 2), None),
    "v8, few boxes": (candidates(3).swapaxes(1, 2), None),
    "v8, in rows": (candidates(CELLS + 9), None),
    "v8, in shares": ((candidates(CELLS + 9) / ([64] * 4 + [1] * 80)).swapaxes(1, 2), None),
    "v8, pose": (candidates(CELLS, 1, extra=51).swapaxes(1, 2), ["person"]),
    "v8, masks": (candidates(CELLS, 3, extra=32).swapaxes(1, 2), ["Person", "cart", "dog"]),
    "v5": (candidates(3 * CELLS, objectness=True), None),
    "v5, one class": (candidates(3 * CELLS, 1, objectness=True), ["pedestrian"]),
    "v6": (candidates(CELLS, objectness=True), None),
    "v10": (np.vstack([OBJECTS, np.zeros((297, 6))])[None], None),
    "26, pose": (np.pad(OBJECTS, ((0, 297), (0, 51)))[None], ["person"]),
    "v7, end to end": (np.column_stack([[0, 0, 0], OBJECTS[:, [0, 1, 2, 3, 5, 4]]]), None),
    "YOLOX": (yolox(), None),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_yolo_layout_gives_the_person_in_the_pictures_pixels(tmp_path, layout):
    answer, names = LAYOUTS[layout]
    shape = (1 if answer.ndim == 2 else "n", 3, 64, 64)
    boxes = found(save_yolo(tmp_path / "m.onnx", answer, shape, names))
    np.testing.assert_allclose(boxes, [PERSON] * 3, atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 3, 64, 64), (2, 64, 64, 3), ("n", 3, "h", "w")])
def test_yolo_with_any_input(tmp_path, shape):
    spec = save_yolo(tmp_path / "m.onnx", candidates(100).swapaxes(1, 2), shape)
    np.testing.assert_allclose(found(spec, size=64), [PERSON] * 3, atol=1e-4)


def yolov6():
    table = candidates(CELLS, objectness=True)
    table[..., 4] = 1
    return table


@pytest.mark.parametrize(
    ("answer", "given", "expected"),
    [
        (candidates(100).swapaxes(1, 2), None, "0-1"),
        (yolov6(), None, "0-1"),
        (yolox(), None, "bgr"),
        (candidates(CELLS, objectness=True), None, "bgr"),
        (candidates(CELLS + 1, 3, objectness=True), None, "bgr"),
        (yolox()[..., :6], "imagenet", "imagenet"),
        (candidates(CELLS, 1, objectness=True), "0-255-bgr", "bgr"),
    ],
)
def test_yolo_sees_what_its_exporter_would_give(tmp_path, answer, given, expected):
    picture = np.random.default_rng(0).integers(0, 256, (32, 64, 3), np.uint8)
    padded = cv2.copyMakeBorder(picture, 16, 16, 0, 0, cv2.BORDER_CONSTANT, value=(114,) * 3)
    standard = (padded / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    blob = {
        "0-1": cv2.dnn.blobFromImage(padded, 1 / 255),
        "bgr": cv2.dnn.blobFromImage(padded, swapRB=True),
        "imagenet": cv2.dnn.blobFromImage(standard.astype(np.float32)),
    }[expected]
    spec = save_yolo(tmp_path / "m.onnx", answer)
    detector = load_detector(DetectOptions(spec, label="0", normalisation=given))
    np.testing.assert_allclose(
        detector.prepare([Picture(Image.fromarray(picture))]), blob, atol=1e-5
    )
    if given:
        with pytest.raises(InputError, match="--normalisation imagenet"):
            found(spec)


@pytest.mark.parametrize(
    ("row", "metadata"),
    [
        ([0.9, 0], {"head": "RTDETRDecoder", "names": ["person", "car"]}),
        ([0.9, 0], {}),
        ([0.9, 0.1], {"description": "Ultralytics rtdetr-l model", "names": ["person", "car"]}),
        ([0.9, *[0.1] * 79], {"description": "Ultralytics rtdetr-l model"}),
    ],
)
def test_rt_detr_gives_centres_in_a_stretched_picture(tmp_path, row, metadata):
    answer = np.pad([[30 / 128, 32 / 64, 20 / 128, 48 / 64, *row]], ((0, 299), (0, 0)))[None]
    boxes = found(save_yolo(tmp_path / "m.onnx", answer, **metadata))
    np.testing.assert_allclose(boxes, [PERSON] * 3, atol=1e-4)


@pytest.mark.parametrize("batch", [1, 2])
def test_unrolled_suppression_gets_the_batch_and_size_of_its_export(tmp_path, batch):
    metadata = {"batch": batch, "imgsz": [64, 64], "args": {"nms": True, "dynamic": True}}
    spec = save_yolo(tmp_path / "m.onnx", LAYOUTS["v10"][0], ("n", 3, "h", "w"), **metadata)
    model = onnx.load(tmp_path / "m.onnx")
    del model.graph.node[0]  # so that it answers for `batch` pictures, however many it gets
    model.graph.initializer.append(numpy_helper.from_array(np.array([batch]), "batch"))
    onnx.save(model, tmp_path / "m.onnx")
    np.testing.assert_allclose(found(spec), [PERSON] * 3, atol=1e-4)


def test_the_class_is_found_by_its_name_or_number(tmp_path):
    spec = save_yolo(
        tmp_path / "m.onnx", candidates(100, 3).swapaxes(1, 2), names=["ball", "goal", "player"]
    )
    with pytest.raises(InputError, match=r'no class "person".*--class.*ball, goal, player'):
        found(spec)
    for label in ("Player", "2"):
        np.testing.assert_allclose(found(spec, 1, label=label), [[[80, 8, 100, 48, 0.8]]])


def test_what_is_no_detector_is_refused(tmp_path):
    for spec, options, message in [
        ("yolo.onnx", {}, "is not KIND:SOURCE"),
        ("onx:yolo.onnx", {}, 'did you mean "onnx"'),
        (save_yolo(tmp_path / "a.onnx", np.zeros((1, 512))), {}, r"shape \[1, 512\]"),
        (
            save_yolo(tmp_path / "b.onnx", 9 * candidates(100).swapaxes(1, 2)),
            {},
            "scores are not from 0 to 1",
        ),
        (save_yolo(tmp_path / "c.onnx", yolov6(), task="obb"), {}, 'its task is "obb"'),
        (save_yolo(tmp_path / "d.onnx", candidates(100, 3).swapaxes(1, 2)), {}, "with --class"),
        (save_yolo(tmp_path / "e.onnx", LAYOUTS["v10"][0], names=["face"]), {}, "with --class"),
        (f"onnx:{tmp_path}/b.onnx", {"size": 320}, "takes only pictures of 64×64"),
    ]:
        with pytest.raises(InputError, match=message):
            found(spec, **options)


def test_suppression_equals_opencvs():
    random = np.random.default_rng(0)
    xywh = np.hstack([random.uniform(0, 30, (200, 2)), random.uniform(20, 40, (200, 2))])
    boxes = np.column_stack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:], random.uniform(size=200)])
    kept = cv2.dnn.NMSBoxes(xywh, boxes[:, 4], 0, 0.7)
    assert 10 < len(kept) < 190
    assert np.array_equal(suppress_overlaps(boxes), boxes[kept])


def test_another_hub_detector_gives_what_transformers_gives(tmp_path):
    torch.manual_seed(0)
    small = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.YolosConfig(
        **small, intermediate_size=16, initializer_range=0.5, id2label={0: "car", 1: "person"}
    )
    model = transformers.YolosForObjectDetection(config).eval()
    model.class_labels_classifier.layers[-1].weight.data *= 0.02  # so that every class has a say
    processor = transformers.YolosImageProcessorPil(size={"shortest_edge": 32, "longest_edge": 96})
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    output = model(**processor(Image.new("RGB", (128, 64)), return_tensors="pt"))
    [objects] = processor.post_process_object_detection(output, 0.05, [(64, 128)])
    for label, number in [("car", 0), (None, 1)]:
        expected = torch.cat([objects["boxes"], objects["scores"][:, None]], 1).detach()
        [boxes] = found(f"hf:{tmp_path}", 1, label=label)
        np.testing.assert_allclose(boxes, expected[objects["labels"] == number], atol=1e-4)
    assert len(objects["labels"]) > 10

    transformers.YolosModel(config).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="lacks 12 of its weights"):
        found(f"hf:{tmp_path}")


def test_any_size_suits_rt_detr(tmp_path):
    backbone = transformers.RTDetrResNetConfig(
        embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_indices=[2, 3, 4]
    )
    sizes = dict.fromkeys(
        ["d_model", "encoder_hidden_dim", "encoder_ffn_dim", "decoder_ffn_dim"], 32
    )
    channels = {"encoder_in_channels": [8] * 3, "decoder_in_channels": [32] * 3}
    config = transformers.RTDetrConfig(
        backbone_config=backbone, decoder_layers=1, id2label={0: "person"}, **sizes, **channels
    )
    config.anchor_image_size = [640, 640]
    transformers.RTDetrForObjectDetection(config).save_pretrained(tmp_path)
    transformers.RTDetrImageProcessorPil().save_pretrained(tmp_path)
    assert len(found(f"hf:{tmp_path}", 2, size=360)) == 2


@pytest.mark.skipif(find_spec("timm") is not None, reason="timm is installed")
def test_a_missing_package_is_named(tmp_path):
    backbone = {"model_type": "timm_backbone", "backbone": "resnet18", "out_indices": [4]}
    config = {"model_type": "detr", "backbone_config": backbone}
    (tmp_path / "config.json").write_text(json.dumps(config))
    save_file({"weight": torch.zeros(1)}, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"needs timm.*pip install timm"):
        found(f"hf:{tmp_path}")


def test_detr_finds_the_labelled_people(sgccca, real_data, tmp_path):
    terrace = real_data / "Terrace-3fps"
    words = "--every", 200, "--detector", DETR, "-o", tmp_path / "rig"
    status, _, errors = sgccca("detect", terrace / "c0.mp4", *words)
    if "cannot be loaded" in errors and "connect" in errors.partition(";")[0].lower():
        pytest.skip("the hub cannot be reached")
    assert status == 0, errors
    boxes = pd.read_csv(tmp_path / "rig" / "detections.csv").query("score > 0.9")
    truth = pd.read_csv(terrace / "detections.csv").query("camera == 'c0' and frame % 200 == 0")
    hits = 0
    for frame, labelled in truth.groupby("frame"):
        own = boxes[boxes["frame"] == frame]
        corners = (sv.xywh_to_xyxy(rows[list("xywh")].to_numpy()) for rows in (labelled, own))
        hits += (sv.box_iou_batch(*corners).max(1, initial=0) > 0.5).sum()
    assert hits >= 0.7 * max(len(truth), len(boxes), 10)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (None, "something other than arrays"),
        ([[[1, 2, 30, 40]]], "1 arrays for 2 pictures"),
        ([[[1, 2, 30, 40, 0.9, 0]]] * 2, r"an array of \[1, 6\]"),
        ([[[1, 2, 30, 40, 90]]] * 2, "scores that are not from 0 to 1"),
        ([[[50, 2, 30, 40]]] * 2, "as x, y, w, h would"),
        ([[[0.1, 0.2, 0.3, 0.4]]] * 2, "in fractions"),
    ],
)
def test_an_own_detectors_wrong_answer_is_named(answer, message):
    with pytest.raises(InputError, match=message):
        found(lambda pictures: answer, 2)


def test_an_own_detector_may_be_a_class_in_a_file_and_return_tensors(tmp_path):
    (tmp_path / "own.py").write_text(
        "import torch\nclass Own:\n def __call__(self, pictures):\n"
        "  return torch.tensor([[[20, 8, 40, p.shape[0] - 8, 0.9]] for p in pictures])"
    )
    np.testing.assert_allclose(found(f"py:{tmp_path}/own.py:Own"), [PERSON] * 3)
    for spec in (f"{tmp_path}/own.py:own", "gone.py:find", "no_such_module:find", "math:pi"):
        with pytest.raises(InputError, match=r"write py:package\.module:function"):
            found(f"py:{spec}")
