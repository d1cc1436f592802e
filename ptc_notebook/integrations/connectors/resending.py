"""Say whether a request that got no answer may be sent again."""

from __future__ import annotations

from ptc_notebook.record.recorder import current_record
from ptc_notebook.tools.capture import current_call


def serves_a_read() -> bool:
    """The run's own mark decides, since `with_options` can make a write of any tool.

    A call from Python, outside any run, counts as a write.
    """
    call, record = current_call(), current_record.get()
    return call is not None and record is not None and call.tool not in record.setup.writers
