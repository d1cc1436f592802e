"""List the calls through which a trial saw the world, for a check to make again."""

from __future__ import annotations

import hashlib
from collections.abc import Collection
from typing import Any, NamedTuple

from ptc_notebook.record.call_key import CallKeys, canonical
from ptc_notebook.record.calls import Call
from ptc_notebook.record.json_bytes import dumps
from ptc_notebook.record.setup import Caller
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import shorten
from ptc_notebook.tools.arguments import BAD_ARGUMENTS
from ptc_notebook.tools.definition import Tool

AT_THE_PROVIDER = frozenset({"web_search_call", "file_search_call", "mcp_call"})


class MadeCall(NamedTuple):
    """A call as a check needs it. A trial's notes list them, so an unchanged trial's run is never parsed."""

    id: str
    tool: str
    arguments: str
    caller: Caller
    digest: str
    ran: bool = True
    """False if an input guardrail or a validator refused it."""
    cut: bool = False
    """A fault of the case cut its result short."""

    @property
    def label(self) -> str:
        return f"{self.tool}({shorten(self.arguments, 80)})"


def result_of(call: Call) -> bytes:
    """Return what a call gave, as JSON. A failure loses its traceback, which names this machine's files."""
    if call.result_json is not None:
        return call.result_json
    return dumps({"error": call.failure.message.partition("\n")[0] if call.failure else call.status})


def digest_of_result(status: str, result_json: bytes) -> str:
    return hashlib.sha256(status.encode() + canonical(result_json)).hexdigest()[:16]


def made_calls(record: Record, faulted: Collection[str], unreached: Collection[str]) -> list[MadeCall]:
    """List the calls that depended on the world, in the order in which they ran."""
    lasting, made = {call.id for call in not_recovered(record, unreached)}, []
    tools = {tool.full_name for tool in record.setup.tools}
    too_late = (
        {c.id for c in record.calls[record.calls.index(stopper) :]} if (stopper := record.stopped_by) else ()
    )
    for call in sorted(record.calls, key=lambda call: call.started or 0):
        fault = call.detail.partition("\n")[0] if call.id in faulted else ""
        is_skipped = (
            call.tool not in tools
            or (call.started is None and (call.id in too_late or not _was_refused(call)))
            or (call.id in unreached and call.id not in lasting)
            or fault.endswith("error.")
        )
        if not is_skipped:
            # No result of its own reached the caller, so there is none to compare. It may still have written.
            has_result = (call.result_json or call.failure) and not (fault and call.status == "unknown")
            digest = digest_of_result(call.status, result_of(call)) if has_result else ""
            ran, cut = call.started is not None, fault.endswith("incomplete.")
            made.append(
                MadeCall(call.id, call.tool, call.arguments_json.decode(), call.caller, digest, ran, cut)
            )
    kinds = {
        item.get("type") for span in record.response_spans for item in record.items[span.start : span.stop]
    }
    return [*made, *(MadeCall("", kind, "{}", "direct", "") for kind in sorted(AT_THE_PROVIDER & kinds))]


def _was_refused(call: Call) -> bool:
    """Say whether an input guardrail or a validator refused a call. Either may look its arguments up."""
    if call.started is not None or call.reason is not None or call.result_json is None:
        return False
    return call.status == "rejected" or call.result["error"].startswith(BAD_ARGUMENTS)


def not_recovered(record: Record, unreached: Collection[str]) -> list[Call]:
    """Return the calls that met an outage, and that no later try of the same call made good."""
    if not unreached:
        return []
    key, open_calls = CallKeys(record.setup.tools), dict[Any, Call]()
    for call in record.calls:
        if call.id in unreached:
            open_calls[key(call.tool, call.arguments_json)] = call
        elif call.status == "ok":
            open_calls.pop(key(call.tool, call.arguments_json), None)
    return list(open_calls.values())


def connector_of(tool: Tool) -> str | None:
    return getattr(tool.function, "connector", None)
