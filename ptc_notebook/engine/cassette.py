"""Play a cassette: a saved run that gives its responses and the results of its writes again.

Reads and programs run for real, and must give the model what they gave it then. That is judged by
results and outputs, never by this package's wording round them, so a cassette outlives a release.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator

from ptc_notebook.engine.prompts import is_note_on_writes
from ptc_notebook.models.base import Response
from ptc_notebook.record.call_key import RecordedCalls, canonical
from ptc_notebook.record.calls import Call, Program
from ptc_notebook.record.errors import ConfigError, Failure
from ptc_notebook.record.events import UserSpoke
from ptc_notebook.record.setup import ModelInfo, Setup, UserSpec, tool_changes
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import shorten
from ptc_notebook.tools.format_1 import as_read_now
from ptc_notebook.tools.lifecycle import Interceptor, Outcome
from ptc_notebook.tools.toolbox import Toolbox

_NEVER_SENT = ("store", "limits")
"""Options that the model is not told of. A limit that matters shows as a changed result."""


class Cassette:
    """A recorded run. If it `extends`, the model and the tools take over where the recording ends."""

    def __init__(self, recorded: Record, name: str, *, extends: bool = False) -> None:
        self.info = recorded.setup.model or ModelInfo(name="not recorded")
        self.extends = extends
        self._recorded, self._name = recorded, name
        self._turns = [turn for turn in recorded.turns if turn.error is None]
        # A line past `max_user_turns` was never said, and the limit must be met again.
        self._user_turns = [turn for turn in recorded.user_turns if not (turn.error and turn.error.transient)]
        # Positions count from the end of the history, whose length a release may change.
        start = len(recorded.setup.history)
        self._calls = {call.item - start: call for call in recorded.calls if call.item is not None}
        self._programs = {(program.item or 0) - start: program for program in recorded.programs}

    @staticmethod
    def was_cut_short(recorded: Record) -> bool:
        """A failed request or an interrupt ended the recording, and left no write in doubt."""
        return recorded.resumable and recorded.status != "paused" and not recorded.in_doubt

    def can_be_replaced_by(self, record: Record) -> bool:
        """Tell whether `record` holds all that the cassette does, and so may take its place."""
        mismatch = record.error is not None and record.error.kind == "replay"
        has_writes = len(record.writes) >= len(self._recorded.writes)
        return len(record.response_spans) >= len(self._turns) and has_writes and not mismatch

    def check_setup(self, setup: Setup, tools: Toolbox) -> None:
        then = self._recorded.setup
        specs = as_read_now(then.tools, tools) if then.format_1_tools else then.tools
        if changes := [*_setup_changes(then, setup), *tool_changes(specs, setup.tools)]:
            raise ConfigError(self._mismatch("; ".join(changes)), code="cassette-mismatch")

    def program_at(self, record: Record, item: int | None) -> Program | None:
        return self._programs.get((item or 0) - len(record.setup.history))

    def _has_ended(self, record: Record) -> bool:
        """Tell whether `record` is acting on a response that the recording never got through."""
        return self.extends and len(record.response_spans) > len(self._turns) - self._recorded.unanswered

    def interceptor(self, record: Record) -> Interceptor:
        """Return an interceptor that answers the writes of `record` from the cassette, and runs its reads."""
        writers = record.setup.writers
        started = (call for call in self._recorded.calls if call.started is not None)
        recorded = RecordedCalls(started, self._recorded.setup.tools)
        for call in record.calls:
            if call.started is not None and call.result_json is not None:  # It was made before a pause.
                recorded.take(call.tool, call.arguments_json)

        async def intercept(call: Call, execute: Callable[[], Awaitable[Outcome]]) -> Outcome:
            earlier = recorded.take(call.tool, call.arguments_json)
            if call.tool not in writers:
                outcome = in_recorded_order(await execute(), earlier)
                if earlier and earlier.status == outcome.status == "ok":
                    outcome.detail = earlier.detail  # Its note, which can decide whether a request follows.
                return outcome
            if earlier:
                return Outcome.as_recorded(earlier)
            if self._has_ended(record):
                return await execute()
            message = self._mismatch(f"the write {call.label} is not in it, and did not run")
            return Outcome("rejected", failure=Failure("replay", message, call.line), detail=message)

        return intercept

    def next_response(self, record: Record) -> Response | None:
        """Return the recorded response or a mismatch, or None if the model must be asked."""
        position = len(record.response_spans)
        is_checked = position > 0 and not self._has_ended(record)
        change = next(self._result_changes(record), None) if is_checked else None
        if change is None and position >= len(self._turns):
            if self.extends:
                return None
            change = self._ending
        if change is not None:
            return Response(error=Failure("replay", self._mismatch(change)))
        turn = self._turns[position]
        return Response(id=turn.response_id, items=list(turn.items), tokens=turn.tokens, model=turn.model)

    def next_user_turn(self, record: Record) -> UserSpoke | None:
        """Return what the model that played the user said here, or None if the user must be asked."""
        if record.setup.user is None or record.setup.user.model is None:
            return None
        return self._user_turn(record) or (None if self.extends else self._user_mismatch(self._ending))

    def checked_user_turn(self, record: Record, turn: UserSpoke) -> UserSpoke:
        """Return the turn of a user that really ran, or a mismatch if the recorded one said otherwise."""
        then = self._user_turn(record)
        if then is None or then.error or turn.error or then.items == turn.items:
            return turn
        return self._user_mismatch(
            _changed("the user's line", *(t.text or "(the end)" for t in (then, turn)))
        )

    def _user_turn(self, record: Record) -> UserSpoke | None:
        position = sum(bool(turn.items) for turn in record.user_turns)
        return self._user_turns[position] if position < len(self._user_turns) else None

    def _user_mismatch(self, what: str) -> UserSpoke:
        return UserSpoke(at=0, error=Failure("replay", self._mismatch(what)))

    @property
    def _ending(self) -> str:
        return f"it ends here, as the recorded run had the status {self._recorded.status}"

    def _result_changes(self, record: Record) -> Iterator[str]:
        span, start = record.response_spans[-1], len(record.setup.history)
        for call in record.calls:
            if call.item in span and (then := self._calls.get((call.item or 0) - start)):
                yield from _call_change(then, call)
        for program in record.programs:
            before = (
                self.program_at(record, program.item) if program.item in span and not program.hosted else None
            )
            if before and (before.status, before.output) != (program.status, program.output):
                recorded = RecordedCalls(before.calls, self._recorded.setup.tools)
                for call in program.calls:
                    if then := recorded.take(call.tool, call.arguments_json):
                        yield from _call_change(then, call)
                yield _changed("the program's output", *(p.error or p.output for p in (before, program)))

    def _mismatch(self, what: str) -> str:
        return (
            f"The cassette {self._name} no longer matches: {what}. Nothing was sent to the model. "
            "To record it again, delete the file and run with a model."
        )


def in_recorded_order(outcome: Outcome, recorded: Call | None) -> Outcome:
    """Give a live result the recorded bytes, if it differs from them only in the order of its keys."""
    then, now = recorded and recorded.result_json, outcome.result_json
    if then and now and then != now and len(then) == len(now) and canonical(then) == canonical(now):
        outcome.result_json = then
    return outcome


def _call_change(then: Call, now: Call) -> Iterator[str]:
    if then.result_json != now.result_json and not (then.failed and then.status == now.status):
        yield _changed(f"the result of {now.label}", *((c.result_json or b"").decode() for c in (then, now)))


def _compared(setup: Setup) -> dict[str, object]:
    asked = {"prompt": setup.prompt, "messages": setup.messages, "user": _user_described(setup.user)}
    options = {
        name: v for name, v in setup.options.items() if name.split(".")[0] not in (*_NEVER_SENT, "settings")
    }
    model = setup.model and setup.model.name
    return {**asked, "route": setup.route, "model": model, "settings": setup.settings, **options}


def _user_described(user: UserSpec | None) -> object:
    if user is None or user.model is None:
        return user and (list(user.lines) or "a function")  # A function runs, and its lines are compared.
    return user.instructions, user.model.kind, user.stop, user.settings


def _setup_changes(then: Setup, now: Setup) -> Iterator[str]:
    compared = [_compared(then), _compared(now)]
    for name in compared[0] | compared[1]:
        if compared[0].get(name) != compared[1].get(name):
            yield _changed(f"the {name}", *(parts.get(name) for parts in compared))
    before, after = ([item for item in s.history if not is_note_on_writes(item)] for s in (then, now))
    said = [
        [item["content"] for item in items if item.get("role") == "user"][:1] for items in (before, after)
    ]
    if len(before) != len(after) or said[0] != said[1]:
        yield "the conversation before it changed"


def _changed(what: str, then: object, now: object) -> str:
    before, after = str(then), str(now)
    same = next((n for n, pair in enumerate(zip(before, after, strict=False)) if pair[0] != pair[1]), None)
    start = max(0, (min(len(before), len(after)) if same is None else same) - 60)
    before, after = (("…" if start else "") + shorten(text[start:], 160) for text in (before, after))
    return f"{what} changed from `{before}` to `{after}`"
