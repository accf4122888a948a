"""The shell of every page."""

import base64
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

from sgccca.utils.files import protect_inputs, write_text

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def data_url(picture: Image.Image, quality: int = 85) -> str:
    """The picture as an address, so that a page needs no other file."""
    picture.save(encoded := BytesIO(), "WEBP", quality=quality, method=1)  # for speed
    return f"data:image/webp;base64,{base64.b64encode(encoded.getvalue()).decode()}"


def write_page(output: Path, template: str, inputs: Iterable[Path], **context: Any) -> None:
    """Fill a template that extends `page.html`. Every value is escaped, so text stays text."""
    protect_inputs(output, inputs)
    write_text(output, _TEMPLATES.get_template(template).render(context))
