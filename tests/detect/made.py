"""Detectors for tests: one that reads its answer off the picture, and ONNX files."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from benchmarks.footage import write_video
from sgccca.detect.parts import Pace, PartWorker
from sgccca.simulate import simulate
from tests.video.made import number_in, numbered


class Reading:
    """Finds `boxes(n)`, as [K, 5], in a picture that spells n. It can die part of the way."""

    name, digest = "reading", "0" * 64

    def __init__(self, boxes=lambda n: [[n, 10, n + 8, 30, 0.9]], dies_after=float("inf")):
        self.boxes, self.dies_after, self.seen = boxes, dies_after, []

    def prepare(self, pictures):
        return [number_in(picture.rgb) for picture in pictures]

    def find(self, prepared, size):
        if len(self.seen) >= self.dies_after:
            raise KeyboardInterrupt
        self.seen += prepared
        return [np.reshape(self.boxes(number), (-1, 5)).astype(np.float32) for number in prepared]

    def as_default(self, monkeypatch):
        monkeypatch.setattr("sgccca.detect.job.load_detector", lambda options: self)
        monkeypatch.setattr(PartWorker, "pace", lambda *_: Pace(0, 0, 1))  # which would be `seen`
        return self


def with_red_box(left):
    picture = np.full((64, 96, 3), 120, np.uint8)
    if left is not None:
        picture[16:48, left : left + 12] = 220, 30, 30
    return picture


def red_boxes(pictures):
    """A user's own detector, for those pictures."""
    found = (np.argwhere(picture[..., 1] < 75)[:, ::-1] for picture in pictures)
    return [
        np.array([[*xy.min(0), *xy.max(0) + 1]] if len(xy) else np.empty((0, 4))) for xy in found
    ]


def save_yolo(path, answer, shape=("n", 3, 64, 64), names=None, **metadata):
    """A model that gives `answer` [1, A, B] for every picture, or [K, 7] for the whole batch."""
    constants = {"answer": np.asarray(answer, np.float32), "ones": np.ones(2, np.int64)}
    nodes = [
        helper.make_node("Shape", ["images"], ["batch"], end=1),
        helper.make_node("Concat", ["batch", "ones"], ["repeats"], axis=0),
        helper.make_node("Tile", ["answer", "repeats"], ["output"]),
    ]
    graph = helper.make_graph(
        nodes if np.ndim(answer) == 3 else [helper.make_node("Identity", ["answer"], ["output"])],
        "yolo",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 15)])
    metadata |= {"names": dict(enumerate(names))} if names else {}
    helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path)
    return f"onnx:{path}"


def filmed(folder, names, monkeypatch, frames=200, size=(192, 108)):
    """Videos of a simulated square, and a default detector that finds its boxes in them."""
    truth = simulate(0, frames, cameras=len(names), fps=2, stay=300)
    number = (truth.table["camera"] * 1024 + truth.table["frame"]).to_numpy()
    boxes = truth.box.numpy() * np.tile(size / truth.rig.size.numpy(), 2)[truth.camera]
    boxes = np.column_stack([boxes, np.full(len(boxes), 0.99)])
    whole = (boxes[:, 2:4] - boxes[:, :2] > 1.2).all(1)
    for camera, name in enumerate(names):
        pictures = (numbered(camera * 1024 + frame, size) for frame in range(frames))
        write_video(folder / name, pictures, rate=2, preset="ultrafast")
    detector = Reading(lambda n: boxes[whole & (number == n)])
    return truth.take(whole), detector.as_default(monkeypatch)
