"""Three kinds of tool run here besides functions: custom, shell and apply_patch.

Each is a `Tool`, so its calls take the same path and have the same record on every route:

    kind         call.arguments                             call.result
    custom       a string                                   what the function returned
    shell        {commands, timeout_ms, max_output_length}  {output: [{stdout, stderr, outcome}]}
    apply_patch  {type, path, diff}                         {status: "completed", output}
"""

from ptc_notebook.tools.kinds.base import BuiltInTool
from ptc_notebook.tools.kinds.built_in import ShellTool, apply_patch_tool, shell_tool
from ptc_notebook.tools.kinds.custom import CustomTool, custom_tool
from ptc_notebook.tools.kinds.handlers import Operation

__all__ = [
    "BuiltInTool",
    "CustomTool",
    "Operation",
    "ShellTool",
    "apply_patch_tool",
    "custom_tool",
    "shell_tool",
]
