"""Read the built front end, and put it in a page that needs no kernel and no network."""

from __future__ import annotations

import base64
import hashlib
import json
from functools import cache
from importlib.resources import files
from typing import Any

import orjson
from markupsafe import Markup

from ptc_notebook.record.text import valid_unicode
from ptc_notebook.views.markup import render
from ptc_notebook.views.palette import PALETTE, colour


@cache
def read(name: str) -> str:
    return files("ptc_notebook.views").joinpath("static", name).read_text("utf-8")


def style_sheet() -> str:
    tones = "".join(f".ptc-explorer .ptc-{name}{{--tone:{colour(name)}}}" for name in PALETTE)
    return tones + read("explorer.css")


def as_json(value: Any) -> str:
    try:
        return orjson.dumps(value, option=orjson.OPT_NON_STR_KEYS).decode()
    except orjson.JSONEncodeError:  # A model's text may end in half a character.
        return valid_unicode(json.dumps(value, ensure_ascii=False))


def explorer_page(title: str, data: Any) -> str:
    """Return a page whose policy lets only the bundle run, and whose data holds no `<` to end its element."""
    code = read("explorer.js")
    script = {
        "code": Markup(code),
        "digest": base64.b64encode(hashlib.sha256(code.encode()).digest()).decode(),
        "css": Markup(style_sheet()),
        "data": Markup(as_json(data).replace("<", "\\u003c")),
    }
    return render("page.html", title=title, views=[], script=script)
