"""Small footage whose pictures say which frame they are."""

import av
import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.footage import write_video
from sgccca.core.recording import Footage, Recording
from sgccca.geometry.rig import Camera, Rig

SIZE = (96, 64)
BITS = 13


def numbered(number, size=SIZE):
    """Bars of black and white that spell the number, which survives any codec."""
    bit = np.arange(size[0]) * BITS // size[0]
    row = (255 * (number >> bit & 1)).astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(row[None, :, None], (size[1], size[0], 3)))


def number_in(picture):
    row = np.asarray(picture)[len(np.asarray(picture)) // 2, :, 1]
    centres = ((np.arange(BITS) + 0.5) * len(row) / BITS).astype(int)
    return int((row[centres] > 127) @ (1 << np.arange(BITS)))


def numbered_video(path, frames, size=SIZE, codec="libx264", **options):
    return write_video(path, (numbered(n, size) for n in range(frames)), codec, **options)


def remux(source, target, change, rotation=0):
    with av.open(str(source)) as old, av.open(str(target), "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        if rotation:
            stream.set_display_rotation(rotation)
        for packet in change([packet for packet in old.demux() if packet.size]):
            packet.stream = stream
            new.mux(packet)
    return target


def save_images(folder, names, size=SIZE):
    folder.mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(names):
        Image.fromarray(numbered(number, size)).save(folder / name)
    return folder


def recording_of(source, frames=(0,), boxes=((0, 0, *SIZE),), size=SIZE, **footage):
    """One camera, "a", with each of the xywh boxes in each of the frames."""
    rows = [(frame, 0, *box) for frame in frames for box in boxes]
    table = pd.DataFrame(rows, columns=["frame", "camera", "x", "y", "w", "h"])
    rig = Rig.from_cameras([Camera("a", size)])
    return Recording(rig, table, footage={"a": Footage(source, **footage)})
