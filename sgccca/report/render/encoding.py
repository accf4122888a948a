"""Pictures as an MP4 or a GIF."""

import shutil
import tempfile
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from PIL import Image

from sgccca.report.colours import PALETTE

_BT601 = 6  # how the encoder's input was made from RGB; untagged, players guess by the size


def write_mp4(file: BinaryIO, pictures: Iterator[Image.Image], rate: float) -> None:
    """H.264 in 8-bit 4:2:0, which is what browsers, phones and slides all play."""
    # Moving the index to the front, so that it streams, takes a file with a name.
    with tempfile.TemporaryDirectory() as folder:
        _encode(draft := Path(folder, "draft.mp4"), pictures, rate)
        with draft.open("rb") as finished:
            shutil.copyfileobj(finished, file)


def _encode(path: Path, pictures: Iterator[Image.Image], rate: float) -> None:
    with av.open(str(path), "w", options={"movflags": "faststart"}) as container:
        exact = Fraction(rate).limit_denominator(1001) or Fraction(1, 1001)
        stream = container.add_stream("libx264", exact, {"preset": "veryfast", "crf": "22"})
        assert isinstance(stream, av.VideoStream)
        stream.pix_fmt, stream.codec_context.colorspace = "yuv420p", _BT601
        for number, picture in enumerate(pictures):
            if number == 0:
                stream.width, stream.height = picture.size
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24")))
        container.mux(stream.encode())


def write_gif(file: BinaryIO, pictures: Iterator[Image.Image], rate: float) -> None:
    """All frames share one palette, so that what stands still is stored once."""
    first = next(pictures)
    adaptive = first.quantize(256 - len(PALETTE)).getpalette() or []
    palette = Image.new("P", (1, 1))
    palette.putpalette([*adaptive, *bytes.fromhex("".join(PALETTE).replace("#", ""))])
    frames = (
        p.quantize(palette=palette, dither=Image.Dither.NONE) for p in chain([first], pictures)
    )
    duration = max(1000 / rate, 20)  # milliseconds; browsers slow shorter frames down
    next(frames).save(file, "GIF", save_all=True, append_images=frames, duration=duration, loop=0)
