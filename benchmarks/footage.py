"""Videos made on the spot, for the benchmarks and the tests."""

from collections.abc import Iterable, Sequence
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


def joined_video(path: Path, clips: Sequence[Path]) -> Path:
    """Clips of one format one after the other, without encoding them again."""
    with av.open(str(path), "w") as joined:
        with av.open(str(clips[0])) as first:
            stream, start = joined.add_stream_from_template(first.streams.video[0]), 0
        for clip in clips:
            with av.open(str(clip)) as container:
                for packet in container.demux(video=0):
                    if packet.pts is not None and packet.dts is not None:
                        packet.pts, packet.dts = packet.pts + start, packet.dts + start
                        packet.stream = stream
                        joined.mux(packet)
                start += container.streams.video[0].duration or 0
    return path


def drifting_video(path: Path, frames: int, size: tuple[int, int]) -> Path:
    """A texture of coloured blocks that drifts past, as H.264."""
    texture = np.random.default_rng(0).integers(0, 256, (size[1] // 8, size[0] // 8, 3), np.uint8)
    texture = texture.repeat(8, 0).repeat(8, 1)
    pictures = (np.roll(texture, frame, 1) for frame in range(frames))
    return write_video(path, pictures, preset="ultrafast")
