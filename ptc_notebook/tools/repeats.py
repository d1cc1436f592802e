"""Tell a call that has already been made, or may have been, from a new one."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

from ptc_notebook.record.call_key import canonical
from ptc_notebook.record.calls import Call
from ptc_notebook.record.endings import UNREADABLE, lost_calls
from ptc_notebook.record.events import UnusedCall
from ptc_notebook.record.setup import Write
from ptc_notebook.record.state import Record
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.effects import looks_like_write, seems_to_write
from ptc_notebook.tools.toolbox import Toolbox

_EARLIER = ""
"""In place of a call's id, for a write from before a pause or from another run."""


def guarded_tools(tools: Toolbox) -> set[str]:
    """Name the tools whose calls a second run of a cell must not repeat unasked."""
    return {
        name
        for name, tool in tools.items()
        if tool.spec.writes or (not tool.is_read and seems_to_write(tool.spec.name, tool.spec.description))
    }


def guessed_writes(record: Record) -> tuple[Write, ...]:
    """Return the calls of this run's programs, and of earlier ones, that are named as writes."""
    made = (call for call in record.calls if call.caller == "programmatic" and call.status == "ok")
    named = (Write(call.tool, call.arguments_json) for call in made if looks_like_write(call.tool))
    return tuple(dict.fromkeys([*record.setup.earlier_guesses, *named]))


class Hold:
    """A call's reservation of a write, which makes an identical call count as a repeat."""

    def __init__(self, call_id: str, holders: list[set[str]]) -> None:
        self._id, self._holders = call_id, holders

    @property
    def is_repeat(self) -> bool:
        return any(holders - {self._id} for holders in self._holders)

    def take(self) -> None:
        for holders in self._holders:
            holders.add(self._id)

    def release(self) -> None:
        for holders in self._holders:
            holders.discard(self._id)


class Ledger:
    """The writes that a run has made or reserved. `earlier` is read only when the first write is checked."""

    def __init__(self, tools: Toolbox, earlier: Callable[[], Iterable[Write]]) -> None:
        self._tools, self._earlier = tools, earlier
        self._holders: dict[tuple[str, bytes], set[str]] = defaultdict(set)

    def guards(self, tool: Tool) -> bool:
        """Tell whether a call of the tool could be a repeat."""
        return tool.spec.writes or (not tool.is_read and tool.spec.full_name in self._called_earlier)

    @functools.cached_property
    def _called_earlier(self) -> dict[str, bool]:
        """Reserve the earlier writes. Name their tools, with True for one whose arguments were lost."""
        called: dict[str, bool] = {}
        for write in self._earlier():
            is_lost = write.arguments_json == UNREADABLE
            called[write.tool] = is_lost or called.get(write.tool, False)
            if write.tool in self._tools and not is_lost:
                Hold(_EARLIER, self._holders_of(write)).take()
        return called

    def hold(self, call: Call, tool: Tool) -> Hold:
        repeats_any = self._called_earlier.get(call.tool, False)
        holders = [*self._holders_of(call), *([{_EARLIER}] * repeats_any)]
        # An unmarked tool may well be a read, so it reserves nothing, and may repeat itself within a run.
        return Hold(call.id, holders if tool.spec.writes else [*map(set, holders)])

    def _holders_of(self, write: Write | Call) -> list[set[str]]:
        # What was sent counts too, since validation may add a new id or the time to each call.
        forms = [canonical(write.arguments_json)]
        if tool := self._tools.get(write.tool):
            forms.append(tool.arguments.identity(write.arguments_json))
        return [self._holders[write.tool, form] for form in forms]


class LostCalls:
    """The calls in the damaged part of a journal, which the resumed run is about to ask for again."""

    def __init__(self, record: Record) -> None:
        self._left = lost_calls(record)
        for call in record.calls if self._left else ():
            if call.played or call.reason == "unknown":
                self.take(call)

    def take(self, call: Call) -> UnusedCall | None:
        """Return the lost call that `call` may repeat. It has a result only if the two are the same."""
        if not self._left:
            return None
        of_tool = [lost for lost in self._left if lost.tool in ("", call.tool)]
        same = next((lost for lost in of_tool if lost.arguments_json == call.arguments_json), None)
        if found := same or next((lost for lost in of_tool if lost.id == call.id), None):
            self._left.remove(found)
            return found if same else replace(found, result_json=None)
        return next((lost for lost in of_tool if lost.arguments_json == UNREADABLE), None)
