"""Render the templates, which share `templates/macros.html` and the palette.

All styles are inline, and JupyterLab's sanitiser keeps them, so a view holds its shape in a notebook that is
not trusted. Only coloured text turns plain there.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from ptc_notebook.record.text import count, shorten, valid_unicode
from ptc_notebook.views import highlight, palette, wording

MAX_BYTES = 400_000
"""It leaves room, within 500 kB, for the text beside a view and for the escapes of a notebook's JSON."""


@dataclass(frozen=True, repr=False)
class View:
    """What displays as HTML in a notebook, and as text in a terminal."""

    text: str
    html: str

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return self.html


@cache
def _environment(package: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("ptc_notebook.views")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(colour=palette.colour, ink=palette.ink, STATUSES=palette.STATUSES, count=count)
    environment.filters.update(
        size=wording.size,
        duration=wording.duration,
        clip=wording.clip,
        shorten=shorten,
        markdown=highlight.markdown,
        code_spans=highlight.code_spans,
        tokens=highlight.tokens,
        spans=highlight.spans,
    )
    return environment


def template_named(name: str, package: str = "ptc_notebook.views") -> Template:
    """Compile a template, the first time that it is asked for."""
    return _environment(package).get_template(name)


def render(template: str, package: str = "ptc_notebook.views", /, **context: Any) -> str:
    """Render a template of `package`, which may use the shared templates too."""
    return valid_unicode(template_named(template, package).render(context))


def fit(draw: Callable[[float], str], most_bytes: int = MAX_BYTES) -> str:
    """Return `draw(scale)` at the largest scale, from 1 down, that stays within `most_bytes`.

    Escaping and highlighting can multiply a text's size by thirty, so only a rendering can tell.
    """
    scale = 1.0
    while len((html := draw(scale)).encode()) > most_bytes and scale > 0.001:
        scale /= 2
    return html


def widget_outputs(
    static: Mapping[str, str], widget_id: str, widget_first: bool = False
) -> list[dict[str, object]]:
    """Return the bundles of a static view and a widget beside it, which is hidden while it cannot work."""
    html = render("stand_in.html", key=widget_id, html=static["text/html"], widget_first=widget_first)
    # ipywidgets 7 has no `_repr_mimebundle_`, and notebook tests would compare the text in that of 8.
    widget = {"version_major": 2, "version_minor": 0, "model_id": widget_id}
    bundles: list[dict[str, object]] = [
        {**static, "text/html": html},
        {"application/vnd.jupyter.widget-view+json": widget, "text/html": ""},
    ]
    return bundles[::-1] if widget_first else bundles


def page(title: str, *views: str) -> str:
    """Join rendered views in one self-contained page, which is light or dark as the system is."""
    return render("page.html", title=title, views=[Markup(view) for view in views], script=None)
