"""Load what the first run needs while the kernel waits for the next cell."""

from __future__ import annotations

import asyncio
import contextlib
import importlib

_MODULES = ("ptc_notebook.api.running", "ptc_notebook.api.analysing", "pygments.lexers.javascript")
_TEMPLATES = ("macros.html", "calls.html", "run.html")
_PAUSE_SECONDS = 0.02


def warm_up_when_idle(step: int = 0) -> None:
    """Take one step at a time on the kernel's own loop, so that no import races with a cell's."""
    if step < len(_MODULES) + len(_TEMPLATES):
        with contextlib.suppress(RuntimeError):  # A terminal has no loop.
            asyncio.get_running_loop().call_later(_PAUSE_SECONDS, _take, step)


def _take(step: int) -> None:
    if step < len(_MODULES):
        importlib.import_module(_MODULES[step])
    else:
        from ptc_notebook.views.markup import template_named

        template_named(_TEMPLATES[step - len(_MODULES)])
    warm_up_when_idle(step + 1)
