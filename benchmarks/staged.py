"""Rendered footage of a simulated square that is often empty, and a detector that replays boxes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import av
import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from benchmarks.footage import write_video
from sgccca.geometry.rig import Camera
from sgccca.io.own_rig import RigConfig, write_rig_config
from sgccca.simulate import simulate_with_truth

FPS = 30
_NOISE = 4  # grey levels, of the sensor
_GHOSTS = 0.05  # weak false boxes in a picture without walkers
_JITTER, _MISSED = 0.02, 0.1  # of the boxes of someone who stands still


@dataclass(frozen=True, eq=False)
class Stage:
    """People walk in the middle third of the time, and before and after it nothing moves."""

    cameras: tuple[Camera, ...]
    frames: int
    paths: pd.DataFrame  # frame, id, ground_x, ground_y
    boxes: pd.DataFrame  # frame, camera, x, y, w, h, score: a detector's, with its mistakes

    def pictures(self, camera: int) -> Iterator[np.ndarray]:
        own, random = self.cameras[camera], np.random.default_rng(camera)
        width, height = map(int, own.size)
        blocks = Image.fromarray(random.integers(70, 190, (18, 32, 3), np.uint8))
        background = blocks.resize((width, height), Image.Resampling.BICUBIC)
        grain = random.normal(0, _NOISE, (height + 64, width + 64, 1)).astype(np.int16).repeat(3, 2)
        frame, identity = self.paths["frame"].to_numpy(), self.paths["id"].to_numpy()
        boxes, depth = _true_boxes(self.paths, own)
        clothes = np.random.default_rng(0).integers(0, 256, (identity.max() + 1, 2, 3)).tolist()
        for number in range(self.frames):
            pen = ImageDraw.Draw(picture := background.copy())
            for row in sorted(
                np.flatnonzero((frame == number) & (depth > 1)), key=lambda r: -depth[r]
            ):
                (left, top, right, bottom), (shirt, trousers) = boxes[row], clothes[identity[row]]
                pen.rectangle((left, (top + bottom) / 2, right, bottom), tuple(trousers))
                pen.ellipse((left, top, right, 0.4 * top + 0.6 * bottom), tuple(shirt))
            y, x = random.integers(64, size=2)
            noisy = np.asarray(picture) + grain[y : y + height, x : x + width]
            yield noisy.clip(0, 255).astype(np.uint8)

    def film(self, folder: Path) -> RigConfig:
        """Write the videos, and a rig with their calibration."""
        videos = {camera.name: folder / f"{camera.name}.mp4" for camera in self.cameras}
        for camera, video in enumerate(videos.values()):
            write_video(video, self.pictures(camera), rate=FPS, preset="superfast", g="60")
        config = RigConfig(Path("stage"), self.cameras, videos=videos, units_per_metre=1.0)
        return replace(config, file=write_rig_config(config, folder))


def full_hd_clips(folder: Path) -> tuple[Path, Path]:
    """Two seconds of the empty square and two of people, at 4 Mbit/s without B-frames."""
    pictures = stage(0, 6, 1920, cameras=1).pictures(0)
    like_a_camera = {"preset": "superfast", "bf": "0", "g": "60", "b": "4M"}
    empty, busy = (
        write_video(folder / name, islice(pictures, 2 * FPS), "libx264", FPS, **like_a_camera)
        for name in ("empty.mp4", "busy.mp4")
    )
    return empty, busy


def eight_people(pictures: Sequence[object]) -> list[np.ndarray]:
    """A detector that costs nothing."""
    return [np.array([[200 * n, 300, 200 * n + 120, 640, 0.9] for n in range(8)])] * len(pictures)


def stage(
    seed: int, seconds: float, width: int, cameras: int = 4, one_stays: bool = False
) -> Stage:
    """With `one_stays`, the person whom most cameras see last stands there until the end."""
    third, random = round(seconds * FPS / 3), np.random.default_rng(seed)
    made = simulate_with_truth(seed, third, "detector", fps=FPS, cameras=cameras, clutter=0.0)
    scale, rig = width / float(made.rig.size[0, 0]), made.rig
    size = width, round(scale * float(rig.size[0, 1]) / 2) * 2
    views = tuple(
        Camera(name, size, projection=np.diag([scale, scale, 1]) @ rig.projection[index].numpy())
        for index, name in enumerate(rig.names)
    )
    walking, paths = made.recording.table.copy(), made.paths
    walking[list("xywh")] *= scale
    idle = pd.MultiIndex.from_product(
        [[*range(-third, 0), *range(third, 2 * third)], range(cameras)], names=["frame", "camera"]
    ).to_frame(index=False)
    ghosts = idle[random.random(len(idle)) < _GHOSTS]
    x, y, score = random.uniform(0.3, 0.6, (3, len(ghosts)))
    boxes = [
        walking,
        ghosts.assign(x=x * width, y=y * size[1], w=width / 25, h=width / 9, score=score),
    ]
    if one_stays:
        last = walking.assign(id=np.asarray(made.recording.identity)).query(
            f"frame == {third - 1} and id >= 0"
        )
        stays = paths[(paths["frame"] == third - 1) & (paths["id"] == last["id"].mode()[0])]
        still = idle[idle["frame"] > 0].drop_duplicates("frame")[["frame"]]
        still = still.merge(stays.drop(columns="frame"), how="cross")
        paths = pd.concat([paths, still], ignore_index=True)
        for index in last.loc[last["id"] == stays["id"].iloc[0], "camera"].unique():
            corners = _true_boxes(still, views[index])[0]
            corners += random.normal(0, _JITTER * (corners[0, 3] - corners[0, 1]), corners.shape)
            found = still[["frame"]].assign(camera=index, score=0.95)
            found[list("xywh")] = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
            boxes.append(found[random.random(len(found)) > _MISSED])
    paths, table = (t.assign(frame=t["frame"] + third) for t in (paths, pd.concat(boxes)))
    return Stage(views, 3 * third, paths, table.assign(camera=np.take(rig.names, table["camera"])))


class Replay:
    """A detector that knows the pictures of videos by its pixels. It gives a table's boxes."""

    def __init__(self, videos: Mapping[str, Path], table: pd.DataFrame) -> None:
        corners = table.assign(w=table["x"] + table["w"], h=table["y"] + table["h"])
        rows = corners[[*"xywh", "score"]].to_numpy()
        places = table.groupby(["camera", "frame"]).indices
        self._boxes = {}
        for camera, video in videos.items():
            with av.open(str(video)) as container:
                for number, frame in enumerate(container.decode(video=0)):
                    pixels = frame.to_ndarray(format="rgb24", threads=1)
                    self._boxes[hash(pixels.tobytes())] = rows[places.get((camera, number), [])]

    def __call__(self, pictures: list[np.ndarray]) -> list[np.ndarray]:
        return [self._boxes[hash(picture.tobytes())] for picture in pictures]


def _true_boxes(paths: pd.DataFrame, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """[rows, 4] xyxy of people 1.7 m tall, and [rows] their depth."""
    ground, matrix = paths[["ground_x", "ground_y"]].to_numpy(), np.asarray(camera.projection)
    feet, head = (ground @ matrix[:, :2].T + z * matrix[:, 2] + matrix[:, 3] for z in (0, 1.7))
    (x, bottom), top = (feet[:, :2] / feet[:, 2:]).T, head[:, 1] / head[:, 2]
    half = 0.17 * abs(bottom - top)
    return np.column_stack([x - half, top, x + half, bottom]), feet[:, 2]
