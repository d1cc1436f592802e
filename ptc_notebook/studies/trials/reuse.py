"""Answer a trial's reads from the results that earlier trials kept, for `reuse="all"`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

from ptc_notebook.record.calls import Call
from ptc_notebook.record.state import Record
from ptc_notebook.studies.trials.context import TrialContext
from ptc_notebook.studies.trials.made import connector_of
from ptc_notebook.studies.versions.spec import digest
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.lifecycle import Outcome


class KeptResult(NamedTuple):
    result_json: bytes
    fetched: float
    """When the tool gave it, in seconds since the epoch."""


FindResult = Callable[[str], KeptResult | None]


class ResultReuse:
    """An interceptor that answers the reads of one trial, until it asks for anything that may write."""

    def __init__(
        self,
        record: Record,
        tools: Mapping[str, Tool],
        sources: Mapping[str, str],
        find: FindResult | None,
        trial: TrialContext,
        shares: bool,
    ) -> None:
        self.reused: list[float] = []
        """The time at which each reused result was fetched."""
        self._record, self._tools, self._sources, self._find = record, tools, sources, find
        self._may_write = record.setup.may_write
        self._fetched: dict[str, str] = {}
        self._repeats = Counter[tuple[str, str]]()
        self._trial, self._calls_checked, self._wrote = trial, 0, not shares

    async def __call__(self, call: Call, execute: Callable[[], Awaitable[Outcome]]) -> Outcome:
        tool = self._tools.get(call.tool)
        # A recorded tool costs nothing, and its answer depends on the case.
        if tool is None or self._has_written() or connector_of(tool) == "recorded":
            return await execute()
        meaning = call.tool, tool.arguments.identity(call.arguments_json).decode()
        self._repeats[meaning] += 1
        key = digest([*meaning, self._sources[call.tool], self._repeats[meaning]])
        if self._find and (kept := self._find(key)):
            self.reused.append(kept.fetched)
            return Outcome("ok", kept.result_json, took_effect=True, played=True)
        outcome = await execute()
        if not self._has_written():
            self._fetched[call.id] = key
        return outcome

    def _has_written(self) -> bool:
        if self._may_write and not self._wrote:
            new, self._calls_checked = self._record.calls[self._calls_checked :], len(self._record.calls)
            self._wrote = any(call.tool in self._may_write for call in new)
        return self._wrote

    def reusable(self) -> dict[str, int]:
        """Return the position of each fresh result that passed its guardrails, by its key."""
        return {
            self._fetched[call.id]: position
            for position, call in enumerate(self._record.calls)
            if call.id in self._fetched and call.status == "ok" and call.id not in self._trial.asked_by
        }
