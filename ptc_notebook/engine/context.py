"""Hold what a run needs that a record cannot: its tools, model, user and callbacks."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ptc_notebook.engine.cassette import Cassette
from ptc_notebook.engine.output_type import OutputType
from ptc_notebook.engine.tape import Tape
from ptc_notebook.engine.users import UserOption
from ptc_notebook.models.base import Model
from ptc_notebook.record.calls import Program
from ptc_notebook.record.state import Record
from ptc_notebook.tools.lifecycle import Approver, Interceptor
from ptc_notebook.tools.toolbox import Toolbox


@dataclass(frozen=True, kw_only=True)
class Context:
    tools: Toolbox = field(default_factory=Toolbox)
    model: Model | None = None
    cassette: Cassette | None = None
    """Answers in the model's place, for as long as it has responses."""
    cassette_path: Path | None = None
    """The file in which the run is recorded."""
    output_type: OutputType | None = None
    user: UserOption | None = None
    approver: Approver | None = None
    interceptor: Interceptor | None = None
    transport_settings: dict[str, Any] = field(default_factory=dict)
    tape: Tape | None = None
    """The recorded results of a replay."""
    review: Callable[[Record, Program], Awaitable[list[str]]] | None = None
    """Finds the mistakes in a finished program that its model should hear of."""
