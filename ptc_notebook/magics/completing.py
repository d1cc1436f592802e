"""Complete `tools.` in a `%%ptc_js` cell, through IPython's completer."""

from __future__ import annotations

import re
from typing import Any

from IPython.core import completer

from ptc_notebook.magics.workbench import Workbench

_AFTER_TOOLS = re.compile(r"(?<![\w$.])tools\.([\w$]*)$")


def complete_tools(bench: Workbench) -> None:
    """Give the shell a matcher that offers the registered tools, and keeps Python's names out of the list."""

    def ptc_tools(context: Any) -> Any:
        from ptc_notebook.record.setup import identifier

        if isinstance(context, str):  # IPython before 8.6 does not tell a matcher which cell it is in.
            return []
        typed = _AFTER_TOOLS.search(context.text_until_cursor)
        if typed is None or context.full_text.split()[:1] != ["%%ptc_js"]:
            return {"completions": []}
        specs = (tool.spec for tool in bench.tools() if "programmatic" in tool.spec.allowed_callers)
        names = sorted(identifier(spec.full_name) for spec in specs)
        found = [
            completer.SimpleCompletion(name, type="function") for name in names if name.startswith(typed[1])
        ]
        return {"completions": found, "matched_fragment": typed[1], "suppress": True}

    vars(ptc_tools)["matcher_api_version"] = 2
    matchers = bench.shell.Completer.custom_matchers
    matchers[:] = [*(old for old in matchers if getattr(old, "__module__", None) != __name__), ptc_tools]
