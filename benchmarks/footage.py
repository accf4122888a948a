"""Videos made on the spot, for the benchmarks and the tests."""

from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np
from av.video import VideoStream


def write_video(
    path: Path,
    pictures: Iterable[np.ndarray],
    codec: str = "libx264",
    rate: int = 25,
    **options: str,
) -> Path:
    """Save [H, W, 3] uint8 RGB pictures; `options` go to the codec, `movflags` to MP4."""
    muxing = {"movflags": options.pop("movflags")} if "movflags" in options else {}
    with av.open(str(path), "w", options=muxing) as container:
        stream = container.add_stream(codec, rate=rate, options=options)
        assert isinstance(stream, VideoStream)
        for number, picture in enumerate(pictures):
            if number == 0:
                stream.height, stream.width = picture.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
    return path
