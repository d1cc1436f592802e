"""The API's shell and apply_patch tools, which the user's executor or editor carries out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Unpack

from ptc_notebook.tools.definition import Tool, listing_options
from ptc_notebook.tools.kinds.base import BUILT_IN_OPTIONS, BuiltInTool
from ptc_notebook.tools.kinds.handlers import PatchResults, patch_function, shell_function
from ptc_notebook.tools.options import ToolOptions
from ptc_notebook.tools.results import Results


class ShellTool(BuiltInTool):
    kind = "shell"

    def _function(self) -> Callable[..., Any]:
        return shell_function(self.handler)


class ApplyPatchTool(BuiltInTool):
    kind = "apply_patch"

    def _function(self) -> Callable[..., Any]:
        return patch_function(self.handler)

    def _read_results(self, name: str) -> Results:
        return PatchResults()


@listing_options(BUILT_IN_OPTIONS)
def shell_tool(executor: Callable[[str], Any], **options: Unpack[ToolOptions]) -> Tool:
    """Make the API's shell tool, which `executor` carries out. It counts as a write.

    Args:
        executor: `f(command)`, plain or async, called for each command in turn. It returns a string, a
            `subprocess.CompletedProcess`, or a dict of `stdout`, `stderr` and `exit_code`.
        options: The options of `ptc.tool`, such as `allowed_callers` and `needs_approval`.
    """
    return ShellTool(executor, **options)


@listing_options(BUILT_IN_OPTIONS)
def apply_patch_tool(editor: Any, **options: Unpack[ToolOptions]) -> Tool:
    """Make the API's apply_patch tool, which `editor` carries out. It counts as a write.

    Args:
        editor: `f(operation)`, or an object with such methods `create_file`, `update_file` and
            `delete_file`; plain or async. An operation has a `type`, a `path` and a `diff`. The editor
            returns a message or None, and raises `ptc.ToolError` if the patch does not apply.
        options: The options of `ptc.tool`, such as `allowed_callers` and `needs_approval`.
    """
    return ApplyPatchTool(editor, **options)
