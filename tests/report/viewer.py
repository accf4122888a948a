"""What a viewer holds, read without its script; and how to drive one in a browser."""

import base64
import json
import re
import zlib

import numpy as np
import pandas as pd


def unpacked(table):
    content, rows, columns = zlib.decompress(base64.b64decode(table["content"])), table["rows"], {}
    for column in table["columns"]:
        planes = np.frombuffer(content, np.uint8, rows * column["width"])
        folded = 256 ** np.arange(column["width"]) @ planes.reshape(column["width"], rows)
        values = np.where(folded % 2, -(folded + 1) // 2, folded // 2).cumsum()
        columns[column["name"]] = np.where(values, values + column["base"], np.nan)
        content = content[len(planes) :]
    return pd.DataFrame(columns)


def held_by(page):
    """The first view, with its `boxes` and its people's `rows` by `frame` and `name`."""
    text = re.search(r'"application/json">(.*?)</script>', page.read_text("utf-8"))[1]
    view = json.loads(text)[0]
    view["instants"] = unpacked(view["instants"])
    for key, part in (("boxes", "boxes"), ("rows", "people")):
        rows = pd.concat([unpacked(chunk[part]) for chunk in view["chunks"]], ignore_index=True)
        rows["frame"] = view["instants"]["frame"].to_numpy(int)[rows["instant"].astype(int)]
        view[key] = rows.assign(name=rows["person"].map(dict(enumerate(view["names"]))))
    return view


def go_to(page, address):
    """As a link does."""
    page.evaluate(
        """(address) => new Promise((done) => {
          addEventListener("hashchange", done);
          location.hash = address;
        })""",
        address,
    )
    page.wait_for_selector("#viewer-root[aria-busy=false]")


def text_of(page, name):
    return page.locator(f"#viewer-{name}").text_content()


def frame_of(page):
    return int(re.search(r"frame (\d+)", text_of(page, "status"))[1])


def pinned(page):
    return page.locator("#viewer-people .picked td:first-child").all_text_contents()
