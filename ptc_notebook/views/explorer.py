"""The explorer is the one interactive view. Its source is in `frontend/`, and its bundles in `static/`.

Python sends it the view model, and answers its requests. It is displayed below a static stand-in, which it
hides. Where no widget can be drawn, as in a notebook whose kernel is gone, the stand-in is what shows.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import threading
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import anywidget
import traitlets

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.tools.threads import stop_request
from ptc_notebook.views import bundle, model
from ptc_notebook.views.markup import widget_outputs


class Explorer(anywidget.AnyWidget):
    """The widget that draws a view model. `handlers` has a function for each kind of its requests."""

    _esm = traitlets.Unicode(bundle.read("explorer.js")).tag(sync=True)
    _css = traitlets.Unicode(bundle.style_sheet()).tag(sync=True)
    # ipywidgets would walk every value of a dict, so the model travels as text.
    view = traitlets.Unicode().tag(sync=True)
    editor = traitlets.Unicode().tag(sync=True)
    key = traitlets.Unicode().tag(sync=True)
    """The widget's own id, which anywidget does not tell the front end."""

    def __init__(
        self, run: model.Run | None, handlers: Mapping[str, Callable[..., Any]] | None = None
    ) -> None:
        editor = bundle.read("editor.js") if run and "editing" in run else ""
        key = uuid.uuid4().hex
        super().__init__(model_id=key, key=key, view=bundle.as_json(run), editor=editor)
        self._stop = threading.Event()
        self._handlers = {"stop": lambda: self._stop.set(), **(handlers or {})}
        self._thread, self._loop = threading.current_thread(), None
        with contextlib.suppress(RuntimeError):
            self._loop = asyncio.get_running_loop()
        self.on_msg(Explorer._received)

    def draw(self, run: model.Run) -> None:
        self.view = bundle.as_json(run)

    def outputs(self, static: Mapping[str, str]) -> list[dict[str, object]]:
        """Return the two bundles to display: `static` as the stand-in, and then the widget."""
        return widget_outputs(static, self.key)

    def close(self) -> None:
        """Free the run, and the layout that ipywidgets would keep for ever."""
        self._stop.set()
        self._handlers = {}
        if self.comm is not None:
            self.layout.close()
        super().close()

    def _received(self, request: dict[str, Any], _: object) -> None:
        # JupyterLab may send a request to a subshell, whose thread cannot use the notebook's connections.
        if request["kind"] == "decide" and self._loop and threading.current_thread() is not self._thread:
            self._loop.call_soon_threadsafe(self._answer, request)
        elif request["kind"] == "replay":
            self._replay(request)
        else:
            self._answer(request)

    def _replay(self, request: dict[str, Any]) -> None:
        """Start a replay in place of any that is going on. A "stop" that follows at once must find it."""
        self._stop.set()
        self._stop, context = threading.Event(), contextvars.copy_context()
        context.run(stop_request.set, self._stop)
        if self._loop:  # The kernel must stay free to hear "stop".
            threading.Thread(
                target=context.run, args=(self._answer, request), name="ptc-replay", daemon=True
            ).start()
        else:
            context.run(self._answer, request)

    def _answer(self, request: dict[str, Any]) -> None:
        """Answer a request. Bytes are text that travels as it is, which spares the browser two parses."""
        reply = {"error": "The kernel could not answer. Its log says why."}
        buffers: list[bytes] = []
        try:
            if request["kind"] in self._handlers:
                answer = self._handlers[request["kind"]](**request["given"])
                buffers = [answer] if isinstance(answer, bytes) else []
                reply = {} if buffers else {"json": bundle.as_json(answer)}
        except (ConfigError, KeyboardInterrupt) as error:
            reply = {"error": str(error) or "It was stopped."}
        finally:
            self.send({"id": request["id"], **reply}, buffers)
