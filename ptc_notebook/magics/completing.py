"""Complete `tools.` in a `%%ptc_js` cell, through IPython's completer."""

from __future__ import annotations

import re
from typing import Any

from IPython.core import completer

from ptc_notebook.magics.workbench import Workbench

_AFTER_TOOLS = re.compile(r"(?<![\w$.])tools\.([\w$]*)$")


class _ToolMatcher:
    """A matcher that offers the registered tools, and keeps Python's names out of the list."""

    matcher_api_version = 2
    matcher_identifier = __qualname__ = "ptc_notebook.tools"

    def __init__(self, bench: Workbench) -> None:
        self.bench = bench

    def __call__(self, context: Any) -> Any:
        from ptc_notebook.record.setup import identifier

        if isinstance(context, str):  # IPython before 8.6 does not tell a matcher which cell it is in.
            return []
        typed = _AFTER_TOOLS.search(context.text_until_cursor)
        if typed is None or context.full_text.split()[:1] != ["%%ptc_js"]:
            return {"completions": []}
        callable_here = (t.spec for t in self.bench.tools() if "programmatic" in t.spec.allowed_callers)
        names = sorted(identifier(spec.full_name) for spec in callable_here)
        found = [
            completer.SimpleCompletion(name, type="function") for name in names if name.startswith(typed[1])
        ]
        return {"completions": found, "matched_fragment": typed[1], "suppress": True}


def complete_tools(bench: Workbench) -> None:
    """Add the matcher to the shell, unless it is there."""
    matchers = bench.shell.Completer.custom_matchers
    if not any(getattr(matcher, "bench", None) is bench for matcher in matchers):
        matchers.append(_ToolMatcher(bench))
