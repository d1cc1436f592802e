"""Hold the defaults that a notebook sets for the studies which it starts from Python."""

from __future__ import annotations

from collections.abc import Callable

keeps: Callable[[], bool] = lambda: True  # noqa: E731
"""Say whether trials go to the store. The magics point this at `%config PTC.keep`."""
