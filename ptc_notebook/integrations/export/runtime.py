"""Copy the files that check arguments and encode results into an exported module, whole and unchanged.

These files import only the standard library, what the Agents SDK installs, and each other by relative
import. The exported module loads them as a package of its own, so their names never meet the user's.
"""

from __future__ import annotations

import functools
import hashlib
import importlib.resources

from ptc_notebook.integrations.export import literals

FILES = (  # Each comes after those that it imports.
    *("record.errors", "record.text", "record.signatures", "record.secrets"),
    *("tools.schemas", "tools.encoding", "tools.annotations", "tools.typed_dicts", "tools.arguments"),
    *("tools.big_integers", "tools.validation", "tools.schema_arguments", "tools.results"),
    *("tools.kinds.handlers", "integrations.export.sdk"),
)
NAMES = ("ToolError", "current_call", "sdk_tool", "sdk_shell", "sdk_apply_patch", "SdkOutput")
"""What an exported module takes from its copy."""

_LOADER = '''\
def _load_runtime(package, files):
    """Load the copied files as a package, and return the last."""
    import linecache
    import sys
    import types

    for path, source in files.items():
        name = package
        for part in path.split("."):
            sys.modules.setdefault(name, types.ModuleType(name)).__path__ = []
            name += f".{part}"
        if name not in sys.modules:
            module = sys.modules[name] = types.ModuleType(name)
            module.__package__ = name.rpartition(".")[0]
            linecache.cache[name] = len(source), None, source.splitlines(True), name
            exec(compile(source, name, "exec", dont_inherit=True), vars(module))
    return sys.modules[name]
'''


@functools.cache
def runtime_source() -> str:
    """Return the part of an exported module that binds `NAMES`."""
    root = importlib.resources.files("ptc_notebook")
    sources = {name: root.joinpath(name.replace(".", "/") + ".py").read_text("utf-8") for name in FILES}
    entries = "".join(f'"{name}": {literals.verbatim(source)},\n' for name, source in sources.items())
    # Modules that two releases exported can then be imported side by side.
    package = f"_ptc_runtime_{hashlib.sha256(entries.encode()).hexdigest()[:12]}"
    bound = "\n".join(f"{name} = _runtime.{name}" for name in NAMES)
    return f'{_LOADER}\n\n_runtime = _load_runtime("{package}", {{\n{entries}}})\n{bound}'
