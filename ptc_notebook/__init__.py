"""A Jupyter workbench for Programmatic Tool Calling."""

from typing import Any

import lazy_loader

__version__ = "0.3.0"

# The names in __init__.pyi are imported on first use, so `%load_ext` and the V8 worker start quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def load_ipython_extension(shell: Any) -> None:
    """Register the magics, for `%load_ext ptc_notebook`."""
    from ptc_notebook.magics import register

    register(shell)
