"""What a run needs that a record cannot hold."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ptc_notebook.engine.tape import Tape
from ptc_notebook.models.base import Model
from ptc_notebook.tools.lifecycle import Approver, Interceptor
from ptc_notebook.tools.toolbox import Toolbox


@dataclass(frozen=True, kw_only=True)
class Context:
    tools: Toolbox = field(default_factory=Toolbox)
    model: Model | None = None
    approver: Approver | None = None
    interceptor: Interceptor | None = None
    transport_settings: dict[str, Any] = field(default_factory=dict)
    tape: Tape | None = None
    """For a replay."""
