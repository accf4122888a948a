"""Text in any script, from the fonts that the machine has."""

from contextlib import suppress
from functools import cache, lru_cache
from itertools import groupby
from pathlib import Path

import matplotlib
from matplotlib.font_manager import findSystemFonts, get_font
from PIL import Image, ImageDraw, ImageFont

from sgccca.errors import warn

_USUAL = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans-Bold.ttf")
_LONGEST = 40  # letters of a name


def legible(name: str, instead: str) -> str:
    """The name on one line; or `instead`, with a warning, if no font has its letters."""
    line = "".join(filter(str.isprintable, " ".join(name.split())))[:_LONGEST]
    if all(map(_font_file, line)):
        return line
    warn(
        f'no font on this machine has the letters of "{name}", so it is drawn as "{instead}"; '
        "install one, such as Debian's fonts-noto-cjk for Chinese, Japanese and Korean",
        lasting=False,
    )
    return instead


@lru_cache(maxsize=1024)
def label(text: str, colour: str, background: str, size: int) -> Image.Image:
    """`legible` text on a plate, which is far quicker to paste than to write again."""
    runs = [("".join(letters), _font(file, size)) for file, letters in groupby(text, _font_file)]
    width = sum(font.getlength(run) for run, font in runs)
    plate = Image.new("RGB", (int(width + 0.5 * size), int(1.25 * size)), background)
    left = (plate.width - width) / 2
    for run, font in runs:
        ImageDraw.Draw(plate).text((left, round(0.98 * size)), run, colour, font, "ls")
        left += font.getlength(run)
    return plate


@cache
def _font_file(letter: str) -> Path | None:
    if _has(_USUAL, letter):
        return _USUAL
    return next((file for file in _installed() if _has(file, letter)), None)


@cache
def _installed() -> list[Path]:
    """The largest first, so that one font is likely to write a whole name.

    A last resort font has every letter, and draws each as a box.
    """
    files = [Path(file) for file in findSystemFonts() if "lastresort" not in file.lower()]
    return sorted(filter(Path.is_file, files), key=lambda file: (-file.stat().st_size, file))


def _has(file: Path, letter: str) -> bool:
    with suppress(OSError, RuntimeError):  # a damaged font, or one of bitmaps
        return (font := get_font(file)).scalable and font.get_char_index(ord(letter)) != 0
    return False


@cache
def _font(file: Path, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)
