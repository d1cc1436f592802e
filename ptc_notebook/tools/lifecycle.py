"""Every call takes this one path, on every route and for every kind of tool.

    caller check -> arguments -> input guardrails -> approval -> execution -> output guardrails -> record

A call leaves the path finished, or `pending` a decision. A resumed call starts again from the top, so
its guardrails judge the world as it is then. The caller's promise is never rejected: a call that does
not succeed gives `{"error": ...}`, or gives nothing and ends the program with its `failure`.
"""

from __future__ import annotations

import asyncio
import dataclasses
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any

import orjson

from ptc_notebook.record import secrets
from ptc_notebook.record.calls import Call
from ptc_notebook.record.endings import abandoned
from ptc_notebook.record.errors import (
    ConfigError,
    EndsRun,
    Failure,
    MayHaveActed,
    NotRecorded,
    ToolError,
    did_you_mean,
)
from ptc_notebook.record.events import (
    CallDecided,
    CallFinished,
    CallHeld,
    CallRunning,
    CallStatus,
    HoldReason,
    UnusedCall,
)
from ptc_notebook.record.items import APPROVAL_REQUEST
from ptc_notebook.record.json_bytes import dumps
from ptc_notebook.record.recorder import Recorder
from ptc_notebook.record.setup import Write
from ptc_notebook.record.text import shorten, valid_unicode
from ptc_notebook.tools.arguments import BAD_ARGUMENTS, Bound
from ptc_notebook.tools.capture import Capture
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.encoding import InvalidResult
from ptc_notebook.tools.execution import TimedOut, advice_on_threads, execute
from ptc_notebook.tools.hosted import approval_gate
from ptc_notebook.tools.repeats import Hold, Ledger, LostCalls
from ptc_notebook.tools.slots import Slots
from ptc_notebook.tools.threads import CallerThread, Exited, Interrupted
from ptc_notebook.tools.toolbox import Toolbox
from ptc_notebook.tools.tracebacks import summary, where_defined, where_raised

_LONGEST_MESSAGE = 4000
_LONGEST_FOR_MODEL = 10_485_760  # The API refuses a longer output of a call.


@dataclass(slots=True)
class Outcome:
    """How a call ended. The fields are those of `CallFinished`."""

    status: CallStatus
    result_json: bytes | None = None
    failure: Failure | None = None
    detail: str = ""
    took_effect: bool = False
    played: bool = False
    unrecorded: bool = False
    raised: BaseException | None = None
    """What the tool raised. It is for interceptors, and is never recorded."""

    @classmethod
    def of_error(
        cls, status: CallStatus, message: str, detail: str = "", took_effect: bool = False
    ) -> Outcome:
        result = dumps({"error": shorten(secrets.clean(valid_unicode(message)), _LONGEST_MESSAGE)})
        return cls(status, result, None, detail, took_effect)

    @classmethod
    def of_timeout(cls, tool: Tool, took_effect: bool = True) -> Outcome:
        name, seconds = tool.spec.full_name, tool.options.get("timeout")
        message = f"{name} timed out after {seconds:g} s. It may still complete."
        return cls.of_error("unknown", message, took_effect=took_effect)

    @classmethod
    def as_recorded(cls, call: Call) -> Outcome:
        return cls(call.status, call.result_json, call.failure, call.detail, call.took_effect, played=True)


Approver = Callable[[Call], Any]
Interceptor = Callable[[Call, Callable[[], Awaitable[Outcome]]], Awaitable[Outcome]]
"""A wrapper of a tool's execution. It answers the call, or awaits its second argument."""


class CallPath:
    def __init__(
        self,
        recorder: Recorder,
        tools: Toolbox,
        caller_thread: CallerThread,
        approver: Approver | None = None,
        interceptor: Interceptor | None = None,
        *,
        has_programs: bool = True,
        before_call: Callable[[Call, bool], None] | None = None,
        other_writes: Callable[[], Iterable[Write]] = tuple,
    ) -> None:
        self.tools = tools
        self.cause: BaseException | None = None
        """The exception behind the first call that ended the run."""
        self.has_held = bool(recorder.record.calls)
        """False only if no call can be pending, which saves looking through them."""
        self.cancelled: set[str] = set()
        """The ids of calls that were told to stop. A tool's `except:` may hide that, so no result counts."""
        self._recorder = recorder
        self._setup = recorder.record.setup
        self._caller_thread = caller_thread
        self._approver = approver
        self._has_programs, self._before_call = has_programs, before_call
        self._is_interrupted = False
        self._interceptor = interceptor
        self._slots = Slots(self._setup.limits.concurrency)
        writers = self._setup.writers  # Of an imported log, every call is listed.
        made = [write for write in recorder.record.writes_since_user if write.tool in writers]
        self._writes = Ledger(tools, lambda: [*made, *other_writes()])
        self._lost = LostCalls(recorder.record)
        self._approved_earlier = {
            c.id for c in recorder.record.calls if c.approved and c.reason == "approval"
        }

    def can_decide(self, call: Call) -> bool:
        """Tell whether the approver may decide. It is never asked to repeat a call that may have happened."""
        return self._approver is not None and call.reason != "unknown"

    async def perform(self, call: Call) -> None:
        """Take a queued call as far as it can go."""
        capture = Capture(call)
        try:
            outcome = await self._attempt(call, capture)
        except (asyncio.CancelledError, Interrupted) as stop:
            self._is_interrupted |= isinstance(stop, Interrupted)
            if call.status == "running":
                self.abandon(call, capture.printed)
            raise
        if call.id in self.cancelled and call.status == "running":
            self.abandon(call, capture.printed)
        elif outcome is not None:
            self.finish(call, outcome, capture.printed)

    def abandon(self, call: Call, printed: str = "") -> None:
        """Close a call that nobody is waiting for any longer."""
        if not call.finished:
            self._recorder.emit(abandoned(call, self._recorder.now(), printed))

    def finish(self, call: Call, outcome: Outcome, printed: str = "") -> None:
        if call.reason == "unknown" and call.status != "running":  # Its first attempt may have happened.
            outcome = dataclasses.replace(outcome, status="unknown", took_effect=True)
        if not call.finished:
            self._recorder.emit(
                CallFinished(
                    at=self._recorder.now(),
                    call_id=call.id,
                    tool=call.tool,
                    status=outcome.status,
                    result_json=outcome.result_json,
                    failure=outcome.failure,
                    detail=valid_unicode(outcome.detail),
                    printed=printed,
                    took_effect=outcome.took_effect,
                    played=outcome.played,
                    unrecorded=outcome.unrecorded,
                )
            )

    def decide(self, call: Call, approved: bool) -> None:
        if call.status == "pending":
            self._recorder.emit(CallDecided(at=self._recorder.now(), call_id=call.id, approved=approved))

    async def _attempt(self, call: Call, capture: Capture) -> Outcome | None:
        if call.reason == "unknown" and not call.approved:
            message = f"{call.tool} was cut off, and was not run again. It may have happened."
            return Outcome.of_error("unknown", message, message)
        try:
            tool = self._tool_for(call)
            bound = tool.arguments.bind(call.arguments_json, call.caller == "programmatic")
        except ToolError as error:
            return Outcome.of_error("error", str(error))
        except Exception as error:  # From a validator of the user's.
            return Outcome.of_error("error", BAD_ARGUMENTS + summary(error), where_raised(error))
        if call.reason != "unknown" and (lost := self._lost.take(call)):
            if lost.result_json is not None:
                return self._recovered(call, tool, lost)
            if not tool.is_read:
                self._hold(call, "unknown")
                return None
        for guardrail in tool.options.get("tool_input_guardrails") or ():
            if objection := await self._objection(call, "input guardrail", guardrail):
                return objection
        if not (self._writes.guards(tool) or call.reason == "repeat"):
            return await self._run(call, tool, bound, capture)
        hold = self._writes.hold(call, tool)
        outcome = await self._seek_approval(call, tool, hold)
        if outcome is None and call.status != "pending":
            hold.take()
            outcome = await self._run(call, tool, bound, capture)
        if outcome is not None and not outcome.took_effect:
            hold.release()
        return outcome

    def _recovered(self, call: Call, tool: Tool, lost: UnusedCall) -> Outcome:
        """Answer a call with the result that was read from beyond the damage in its run's journal."""
        if tool.spec.writes and lost.took_effect:
            self._writes.hold(call, tool).take()
        self._recorder.emit(CallRunning(at=self._recorder.now(), call_id=call.id))
        return Outcome(lost.status, lost.result_json, None, lost.detail, lost.took_effect, played=True)

    def _hold(self, call: Call, reason: HoldReason) -> None:
        self.has_held = True
        self._recorder.emit(CallHeld(at=self._recorder.now(), call_id=call.id, reason=reason))

    def _tool_for(self, call: Call) -> Tool:
        if call.item is not None and self._recorder.record.items[call.item].get("type") == APPROVAL_REQUEST:
            return approval_gate()
        tool = self.tools.get(call.tool)
        if tool is None:
            raise ToolError(f"{call.tool} is an unknown tool.{did_you_mean(call.tool, self.tools)}")
        if call.caller not in (tool.spec.allowed_callers if self._has_programs else ("direct",)):
            way = "from a program" if call.caller == "direct" else "directly, not from a program"
            raise ToolError(f"{call.tool} is not allowed for this caller. It can only be called {way}.")
        return tool

    async def _seek_approval(self, call: Call, tool: Tool, hold: Hold) -> Outcome | None:
        """Return the refusal, or None if the call may run or has been left pending."""
        try:
            # An approval outlasts a crash, unless the cell was run again meanwhile and made the write.
            if call.approved is None or (call.id in self._approved_earlier and hold.is_repeat):
                gate = tool.options.get("needs_approval", False)
                asked = await self._caller_thread.callback(gate, call) if callable(gate) else gate
                # Reserve the write before approval, so that an identical call is flagged.
                reason: HoldReason | None = "repeat" if hold.is_repeat else "approval" if asked else None
                hold.take()
                if reason is None:
                    return None
                self._hold(call, reason)
                if self._approver is None:
                    return None
                answer = await self._caller_thread.callback(self._approver, call)
                if answer not in (True, False, None):  # The "no" of an input() would count as true.
                    raise TypeError(f"an approver must return True or False, not {answer!r:.80}.")
                self.decide(call, bool(answer))
        except Interrupted:
            raise
        except Exception as error:
            return self._fatal(call, f"The approval check of {call.tool} raised", error)
        if call.approved:
            return None
        again = " The same call had already been made." if call.reason == "repeat" else ""
        return Outcome.of_error(
            "rejected", f"The call to {call.tool} was not approved, and did not run.{again}"
        )

    async def _objection(
        self, call: Call, role: str, guardrail: Callable[..., Any], *more: Any
    ) -> Outcome | None:
        try:
            if await self._caller_thread.callback(guardrail, call, *more) is False:
                raise TypeError("a guardrail refuses by raising ptc.ToolError, not by returning False.")
        except ToolError as error:
            return Outcome.of_error("rejected", str(error), where_raised(error))
        except Interrupted:
            raise
        except Exception as error:
            return self._fatal(call, f"An {role} of {call.tool} raised", error)
        return None

    async def _run(self, call: Call, tool: Tool, bound: Bound, capture: Capture) -> Outcome:
        async with self._slots[tool]:
            if self._is_interrupted or self._caller_thread.is_interrupted:
                raise Interrupted
            if self.cause is not None or call.finished:
                return Outcome("rejected", detail="Not run: another call had ended the run.")
            self._recorder.emit(CallRunning(at=self._recorder.now(), call_id=call.id))
            if self._interceptor is None:
                outcome = await self._execute(call, tool, bound, capture)
            else:
                outcome = await self._interceptor(call, lambda: self._execute(call, tool, bound, capture))
        result_json = outcome.result_json or b""
        if len(result_json) > self._setup.limits.result_bytes:
            breach = self._setup.limits.breach("result_bytes", call.line)
            outcome = Outcome.of_error("error", _after_running(tool, breach.message), took_effect=True)
            outcome.failure = breach if call.caller == "programmatic" else None
        elif call.item is not None and (length := len(result_json.decode())) > _LONGEST_FOR_MODEL:
            problem = (
                f"The result has {length:,} characters, and a model can be sent at most "
                f"{_LONGEST_FOR_MODEL:,}. Ask for less at a time."
            )
            outcome = Outcome.of_error("error", _after_running(tool, problem), took_effect=True)
        elif outcome.status == "ok" and not outcome.played:
            for guardrail in tool.options.get("tool_output_guardrails") or ():
                result = orjson.loads(outcome.result_json or b"null")
                if objection := await self._objection(call, "output guardrail", guardrail, result):
                    objection.took_effect = True
                    return objection
        return outcome

    async def _execute(self, call: Call, tool: Tool, bound: Bound, capture: Capture) -> Outcome:
        try:
            if self._before_call is not None:
                self._before_call(call, not tool.is_async)
        except ConfigError as refusal:
            self.cause = self.cause or refusal
            message = f"{call.tool} did not run. {refusal}"
            return Outcome("rejected", failure=Failure("tool", message, call.line), detail=message)
        try:
            result = await execute(tool, bound, capture, self._caller_thread)
            return Outcome("ok", result, detail=capture.note, took_effect=True)
        except ToolError as error:
            outcome = Outcome.of_error("error", str(error), where_raised(error))
            outcome.unrecorded, outcome.raised = isinstance(error, NotRecorded), error
            return outcome
        except MayHaveActed as error:
            outcome = Outcome.of_error(error.status, str(error), error.detail)
            outcome.result_json, outcome.raised = error.result_json or outcome.result_json, error
        except EndsRun as error:
            outcome = self._fatal(call, f"{call.tool} raised", error.__cause__ or error)
            outcome.raised = error
        except TimedOut:
            return Outcome.of_timeout(tool)
        except Interrupted:
            raise
        except Exception as error:
            outcome = await self._recover(call, tool, _original(error))
            outcome.raised = _original(error)
        outcome.took_effect = True
        return outcome

    async def _recover(self, call: Call, tool: Tool, error: BaseException) -> Outcome:
        """Return what the caller receives after an exception or an invalid result."""
        if isinstance(error, InvalidResult):
            is_private = bool(tool.options.get("tool_output_guardrails"))
            error.args = (_after_running(tool, _without_content(tool, error) if is_private else str(error)),)
            error.__cause__ = error.__context__ = None
        place = where_raised(error) or where_defined(tool.function)
        if advice := advice_on_threads(tool, error):
            place = f"{place}\n{advice}"
        if handler := tool.options.get("failure_error_function"):
            try:
                value = tool.results.to_json(await self._caller_thread.callback(handler, error))
            except Interrupted:
                raise
            except Exception as second:
                what = f"{call.tool} raised {summary(error)}, and then its failure_error_function failed with"
                return self._fatal(call, what, second, place)
            return Outcome("error", value, detail=f"{summary(error)}\n{place}")
        if call.caller == "programmatic" and tool.spec.strict_output:
            what = "returned an" if isinstance(error, InvalidResult) else "raised"
            fix = "To let the program go on, raise ptc.ToolError or give the tool a failure_error_function."
            return self._fatal(call, f"{call.tool} {what}", error, place if advice else f"{place}\n{fix}")
        return Outcome.of_error("error", summary(error), place)

    def _fatal(self, call: Call, what: str, error: BaseException, place: str = "") -> Outcome:
        error = _original(error)
        self.cause = self.cause or error
        message = valid_unicode(f"{what} {summary(error)}\n{place or where_raised(error)}".strip())
        return Outcome("error", failure=Failure("tool", message, call.line), detail=message)


def _without_content(tool: Tool, error: InvalidResult) -> str:
    """Describe an invalid result that no output guardrail has seen, by its schema's names alone."""
    schema, path = dumps(tool.spec.output_schema).decode(), "result"
    place = re.match(r"result((?:\.\w+|\[\d+\])*)", str(error))
    for step in re.findall(r"\.\w+|\[\d+\]", place[1]) if place else ():
        if step[0] == "." and f'"{step[1:]}"' not in schema:
            break
        path += step
    return (
        f"{path} is not valid. Its content is withheld, since the tool's output guardrails see only valid "
        "results. Call the function yourself to look at it."
    )


def _after_running(tool: Tool, problem: str) -> str:
    """Say that the tool ran. If a refused result read as a failed write, its caller would try again."""
    if not (tool.spec.writes or tool.spec.unknown_effect):
        return problem
    effect = "its write counts as made" if tool.spec.writes else "may have changed something"
    return f"{tool.spec.full_name} ran, and {effect}. Only its result was refused: {problem}"


def _original(error: BaseException) -> BaseException:
    return error.__cause__ if isinstance(error, Exited) and error.__cause__ else error
