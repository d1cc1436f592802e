"""Build the errors that connectors raise, marked as an outage where the service is to blame."""

from __future__ import annotations

from ptc_notebook.models.outages import is_outage
from ptc_notebook.record.errors import MayHaveActed, ToolError


def not_run(message: str, *, outage: bool) -> ToolError:
    """Return the error for a call that changed nothing."""
    error = ToolError(message)
    error.outage = outage
    return error


def failed_inside(message: str, error: BaseException) -> MayHaveActed:
    """Return the error for a framework's tool that raised `error`."""
    return MayHaveActed(message, "error", outage=is_outage(error))
