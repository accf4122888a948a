"""From a rig's videos, through a real detector, to a picture of the matches.

    python examples/detect_and_associate.py RIG -o matches.png

It needs timm, torchvision, transformers and supervision; docs/api.md says how to install them.
If the rig has labelled boxes, they score the matches. The association never sees them.
"""

import argparse
from pathlib import Path

import numpy as np
import supervision as sv
import torch
from PIL import Image
from scipy.optimize import linear_sum_assignment
from torchmetrics.functional.clustering import adjusted_rand_score
from transformers import AutoImageProcessor, AutoModelForObjectDetection

import sgccca

DETECTOR = "facebook/detr-resnet-50"
LEAST_SCORE = 0.9
LEAST_OVERLAP = 0.5


class PersonDetector:
    def __init__(self) -> None:
        size = {"shortest_edge": 480, "longest_edge": 800}
        self.processor = AutoImageProcessor.from_pretrained(DETECTOR, size=size)
        self.model = AutoModelForObjectDetection.from_pretrained(DETECTOR).eval()

    @torch.inference_mode()
    def __call__(self, picture: Image.Image) -> sv.Detections:
        outputs = self.model(**self.processor(images=picture, return_tensors="pt"))
        (found,) = self.processor.post_process_object_detection(
            outputs, LEAST_SCORE, target_sizes=[picture.size[::-1]]
        )
        detections = sv.Detections.from_transformers(found)
        return detections[detections.class_id == self.model.config.label2id["person"]]


def draw(picture: Image.Image, boxes: sv.Detections, matches: sgccca.Matches) -> np.ndarray:
    people = sv.Detections(boxes.xyxy, class_id=matches.cluster)
    labels = [str(cluster) for cluster in matches.cluster]
    picture = sv.BoxAnnotator().annotate(picture.copy(), people)
    labeller = sv.LabelAnnotator(text_padding=2, text_position=sv.Position.CENTER)
    return np.asarray(labeller.annotate(picture, people, labels))


def true_identities(labelled: sgccca.Recording, camera: int, boxes: sv.Detections) -> np.ndarray:
    """The identity of the labelled box that each detection matches one-to-one, else -1."""
    truth = labelled.take(labelled.camera == camera)
    overlap = sv.box_iou_batch(boxes.xyxy, truth.box.numpy())
    own, true = linear_sum_assignment(overlap * (overlap >= LEAST_OVERLAP), maximize=True)
    identity = np.full(len(boxes), -1)
    identity[own] = np.where(overlap[own, true] >= LEAST_OVERLAP, truth.identity.numpy()[true], -1)
    return identity


def mean_ari(frame: np.ndarray, identity: np.ndarray, cluster: np.ndarray) -> float:
    """Over the frames. Each false detection is a person of its own."""
    person = torch.tensor(np.where(identity < 0, -1 - np.arange(len(identity)), identity))
    scenes = [frame == number for number in np.unique(frame)]
    with torch.sparse.check_sparse_tensor_invariants():  # else torch warns that it does not
        scores = [adjusted_rand_score(torch.tensor(cluster[own]), person[own]) for own in scenes]
    return float(np.mean(scores))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rig", type=Path, help="a rig with videos")
    parser.add_argument("-o", "--output", type=Path, default=Path("matches.png"))
    parser.add_argument("--frames", type=int, default=12, help="how many, evenly spread")
    arguments = parser.parse_args()

    recording = sgccca.read_rig(arguments.rig, embeddings=False)
    associator, detect = sgccca.Associator(arguments.rig), PersonDetector()
    names = recording.rig.names
    frames = [part[len(part) // 2] for part in np.array_split(recording.frames, arguments.frames)]
    videos = [sgccca.read_pictures(recording, name, frames) for name in names]

    scored = []  # frame, identity and cluster of each detection
    for frame, *pictures in zip(frames, *videos, strict=True):
        boxes = {name: detect(picture) for name, picture in zip(names, pictures, strict=True)}
        matches = associator.instant(boxes)
        print(f"frame {frame}:", {name: matches[name].cluster.tolist() for name in names})

        if frame == frames[len(frames) // 2]:
            views = [draw(p, boxes[n], matches[n]) for n, p in zip(names, pictures, strict=True)]
            height = views[0].shape[0]
            views = [sv.scale_image(view, height / view.shape[0]) for view in views]
            Image.fromarray(np.hstack(views)).save(arguments.output)
        if recording.identity is not None:
            for camera, name in enumerate(names):
                identity = true_identities(recording.at_frames([frame]), camera, boxes[name])
                scored += [
                    (frame, *box) for box in zip(identity, matches[name].cluster, strict=True)
                ]

    print(f"Wrote {arguments.output}")
    if scored:
        rows = np.array(scored)
        true = rows[rows[:, 1] >= 0]
        labelled = len(recording.at_frames(frames))
        print(f"{len(rows)} detections; {len(true)} match one of the {labelled} labelled boxes.")
        print(
            f"ARI {mean_ari(*true.T):.3f} on those; {mean_ari(*rows.T):.3f} with the others false."
        )


if __name__ == "__main__":
    main()
