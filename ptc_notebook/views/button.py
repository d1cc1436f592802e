"""Show one button above a static view. Where it cannot work, as in a reopened notebook, it is hidden."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.views.markup import widget_outputs

# A button keeps whatever its function holds alive, so only the newest stay in use.
_MOST_OPEN = 10
_open: deque[Any] = deque()


def show_with_button(static: Mapping[str, str], label: str, on_click: Callable[[], str]) -> None:
    """Display `static`, a bundle of text and HTML, and a button that calls `on_click` until that succeeds.

    What it returns, or the message of a `ConfigError` that it raises, is shown beside the button.
    """
    from IPython.display import display

    if not hasattr(sys.modules["IPython"].get_ipython(), "kernel"):
        display(dict(static), raw=True)
        return
    import ipywidgets

    button, said = ipywidgets.Button(description=label, layout={"width": "auto"}), ipywidgets.Label()

    def click(_: object) -> None:
        if button.disabled:  # The second click of a double click was already on its way.
            return
        try:
            said.value, button.disabled = on_click(), True
        except ConfigError as error:
            said.value = str(error)

    button.on_click(click)
    row = ipywidgets.HBox([button.add_class("ptc-button"), said])
    _open.append(row)
    if len(_open) > _MOST_OPEN:
        oldest = _open.popleft()
        for widget in (*oldest.children, oldest):
            widget.close()
    display(*widget_outputs(static, row.model_id, widget_first=True), raw=True)
