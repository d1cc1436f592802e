"""Build the errors that connectors raise, and say whether a request with no answer may be sent again."""

from __future__ import annotations

from ptc_notebook.models.outages import is_outage
from ptc_notebook.record.errors import MayHaveActed, ToolError
from ptc_notebook.record.recorder import current_record
from ptc_notebook.tools.capture import current_call


def not_run(message: str, *, outage: bool) -> ToolError:
    """Return the error for a call that changed nothing."""
    error = ToolError(message)
    error.outage = outage
    return error


def failed_inside(message: str, error: BaseException) -> MayHaveActed:
    """Return the error for a framework's tool that raised `error`."""
    return MayHaveActed(message, "error", outage=is_outage(error))


def serves_a_read() -> bool:
    """Say whether the run takes the running call for a read. A call outside any run counts as a write."""
    call, record = current_call(), current_record.get()
    return call is not None and record is not None and call.tool not in record.setup.writers
