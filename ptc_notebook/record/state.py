"""Fold a run's events into programs, calls and a conversation.

Nothing else changes them, so a live run, a loaded file and a resumed copy cannot disagree.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import cast

from ptc_notebook.record import events as ev
from ptc_notebook.record.calls import Call, Program
from ptc_notebook.record.conversation import Spoken, spoken_in
from ptc_notebook.record.errors import Failure
from ptc_notebook.record.ids import derived_id
from ptc_notebook.record.items import final_answer, is_turn, reply_text, user_message
from ptc_notebook.record.setup import Item, Setup, Write
from ptc_notebook.record.transitions import advance
from ptc_notebook.record.usage import Usage, add_up


class Record:
    """The events of one run, and the state that they add up to."""

    def __init__(self, setup: Setup, events: Iterable[ev.Event] = ()) -> None:
        self.setup = setup
        self.events: list[ev.Event] = []
        self.status: ev.RunStatus = "running"
        self.answer: str | None = None
        self.error: Failure | None = None
        self.duration = 0.0
        self.programs: list[Program] = []
        self.calls: list[Call] = []
        self.programs_by_id: dict[str, Program] = {}
        self.calls_by_id: dict[str, Call] = {}
        self.turns: list[ev.TurnFinished] = []
        """Every request that ended, failed ones too."""
        self.turn_count = 0
        self.items: list[Item] = list(setup.history)
        """The whole conversation, in order."""
        self.items += setup.messages or ([] if setup.prompt is None else [user_message(setup.prompt)])
        self.spoken: list[Spoken] = [
            *spoken_in(setup.earlier_messages, None),
            *spoken_in(self.items[len(setup.history) :], len(setup.history)),
        ]
        """The spoken turns, with those of the run that this one continues."""
        self.user_turns: list[ev.UserSpoke] = []
        """Each time that the user was asked to answer, failed ones too."""
        self.reply: str | None = None
        """The model's last reply, while it is the user's turn."""
        self.turns_since_user = 0
        self.calls_before_user = 0
        """How many of `calls` were made before the user last spoke."""
        self.stopped_by: Call | None = None
        """The call of a `stop_after` tool that completes the run."""
        self.partial_answer = ""
        """What the model had written of an answer that was cut off, by an interrupt or by its server."""
        self.response_spans: list[range] = []
        """Where each response stands in `items`."""
        self.unanswered = False
        """The last response has yet to be acted on."""
        self.starts: list[ev.RunStarted] = []
        """One for the start, and one for each resume."""
        self.unused: tuple[ev.UnusedCall, ...] = ()
        self.waiting_for_model = False
        self.asked_at = 0.0
        """When the latest request was first sent."""
        self.retries: list[ev.Retry] = []
        """The retries of the latest request."""
        self.draft = {"answer": "", "program": ""}
        """What the model has streamed so far in the request under way."""
        self.silence: ev.Silence | None = None
        """The latest notice that the request under way is getting no reply."""
        for event in events:
            self.apply(event)

    def copy(self) -> Record:
        return Record(self.setup, self.events)

    def with_setup(self, setup: Setup) -> Record:
        return Record(setup, [dataclasses.replace(self.starts[0], setup=setup), *self.events[1:]])

    @property
    def lineage(self) -> list[str]:
        """The ids of the runs in this chain of resumes, ending in this run's own."""
        given = [start.run_id for start in self.starts] or [None]
        return [run_id or derived_id(f"{self.setup.id}:{n}") for n, run_id in enumerate(given)]

    @property
    def id(self) -> str:
        return (self.starts[-1].run_id if self.starts else None) or self.lineage[-1]

    @property
    def parent_id(self) -> str | None:
        return self.lineage[-2] if len(self.starts) > 1 else self.setup.parent_id

    @property
    def ancestry(self) -> tuple[str, ...]:
        """The `ancestors` of a run that replays or continues this one."""
        return (*self.setup.ancestors, *self.lineage)

    @property
    def chain(self) -> str | None:
        """Claims are filed under this id. A run of format 1 has none, so each copy starts its own chain."""
        return next((start.run_id for start in self.starts if start.run_id), None)

    def language_of(self, program: Program) -> str:
        """Return "javascript", or the language of an imported program that ran elsewhere."""
        return (
            "javascript" if program.item is None else self.items[program.item].get("language", "javascript")
        )

    def new_call_id(self) -> str:
        return f"call_{self.setup.id}_{len(self.calls) + 1}"

    @property
    def pending(self) -> list[Call]:
        return [call for call in self.calls if call.status == "pending"]

    @property
    def output(self) -> str:
        return self.programs[-1].output if self.programs else ""

    @property
    def usage(self) -> Usage:
        return add_up(
            [turn.tokens for turn in self.turns if turn.tokens is not None],
            turns=self.turn_count,
            requests=len(self.turns),
            retries=sum(turn.retries for turn in self.turns),
        )

    @property
    def user_usage(self) -> Usage:
        """What the model that played the user used. None of it is in `usage`."""
        asked = [turn for turn in self.user_turns if turn.requested]
        tokens = [turn.tokens for turn in asked if turn.tokens is not None]
        retries = sum(turn.retries for turn in asked)
        return add_up(tokens, turns=len(tokens), requests=len(asked), retries=retries)

    @property
    def messages(self) -> list[dict[str, str]]:
        """The spoken turns, as `{"role", "content"}`."""
        return [{"role": turn.role, "content": turn.text} for turn in self.spoken]

    @property
    def waiting_for_user(self) -> bool:
        return self.status == "running" and self.reply is not None and self.setup.user is not None

    @property
    def writes(self) -> list[Write]:
        """The side effects that this run, and those that it follows, made or may have made."""
        return [*self.setup.earlier_writes, *self._writes_among(self.calls)]

    @property
    def writes_since_user(self) -> list[Write]:
        """The writes that a new one would repeat. A person may ask for the same thing twice."""
        if any(turn.items for turn in self.user_turns):
            return self._writes_among(self.calls[self.calls_before_user :])
        return self.writes

    def _writes_among(self, calls: list[Call]) -> list[Write]:
        writers, is_log = self.setup.writers, self.setup.mode == "import"  # A log does not mark its writes.
        made = (call for call in calls if call.took_effect and (is_log or call.tool in writers))
        return [Write(call.tool, call.arguments_json) for call in made]

    @property
    def resumable(self) -> bool:
        failed_on_request = self.status == "failed" and bool(self.turns) and self.turns[-1].error is not None
        failed_on_request |= self.error is not None and self.error.kind == "user"
        setup = self.setup
        can_go_on = setup.mode == "run" or (bool(self.programs) and (setup.mode == "execute" or setup.live))
        was_cut_off = self.status == "interrupted" and can_go_on
        return setup.mode != "import" and (self.status == "paused" or failed_on_request or was_cut_off)

    @property
    def cut_off(self) -> list[Call]:
        """An interrupt closed these calls, and a resume opens them again."""
        if self.status != "interrupted":
            return []
        programs = {p.id for p in self.programs if p.status == "incomplete" and p.error is None}
        last = self.response_spans[-1] if self.unanswered else range(0)
        closed = (c for c in self.calls if c.finished and c.result_json is None and c.failure is None)
        return [call for call in closed if call.program_id in programs or call.item in last]

    @property
    def in_doubt(self) -> list[Call]:
        """An interrupt caught these calls running, and each may have made a write."""
        may_write = self.setup.may_write
        return [call for call in self.cut_off if call.took_effect and call.tool in may_write]

    def apply(self, event: ev.Event) -> None:
        if isinstance(event, ev.Silence):
            self.silence = event if event.seconds else None
            return
        self.silence = None
        if isinstance(event, ev.Delta):
            self.draft[event.part] = ("" if event.replaces else self.draft[event.part]) + event.text
            return
        self.events.append(event)
        self.duration = event.at
        _applier(event.kind)(self, event)

    def _run_started(self, event: ev.RunStarted) -> None:
        self.starts.append(event)
        for call in self.in_doubt:
            _move(call, "pending", reason="unknown", approved=None, started=None, duration=None)
        for call in self.cut_off:
            _move(call, "queued", approved=None, started=None, duration=None, detail="", took_effect=False)
        for program in self.programs:
            was_cut_off = (
                self.status == "interrupted" and program.status == "incomplete" and not program.error
            )
            if program.status == "paused" or was_cut_off:
                _move(program, "running", final_output=None, duration=None)
        self.status, self.error = advance("run", self.status, "running"), None
        self.answer, self.partial_answer = None, ""

    def _run_finished(self, event: ev.RunFinished) -> None:
        self.status = advance("run", self.status, event.status)
        self.answer, self.error, self.waiting_for_model = event.answer, event.error, False
        self.unused, self.partial_answer = event.unused, event.partial_answer
        if event.error and event.error.cut_off and self.turns:
            self.partial_answer = reply_text(self.turns[-1].items)
        if event.answer is not None:  # An imported log may end without its last turn being answered.
            self._note_reply()
        for program in self.programs:
            if program.status == "running":
                _move(program, "paused")

    def _turn_started(self, event: ev.TurnStarted) -> None:
        self.waiting_for_model, self.asked_at, self.retries = True, event.at, []
        self.draft = {"answer": "", "program": ""}

    def _retry(self, event: ev.Retry) -> None:
        self.retries.append(event)
        self.draft = {"answer": "", "program": ""}

    def _turn_finished(self, event: ev.TurnFinished) -> None:
        self.waiting_for_model = False
        self.draft = {"answer": "", "program": ""}
        self.turns.append(event)
        if event.tokens is not None and is_turn(event.items):
            self.turn_count += 1
            self.turns_since_user += 1
        for program in self.programs:
            vars(program)["requests"] += program.hosted and not program.finished
        if event.error is None:
            self.response_spans.append(range(len(self.items), len(self.items) + len(event.items)))
            self.items.extend(event.items)
            self.unanswered, self.reply = True, None

    def _turn_answered(self, event: ev.TurnAnswered) -> None:
        self.items.extend(event.items)
        self.unanswered = False
        self._note_reply()

    def _note_reply(self) -> None:
        """Count the last response as spoken, if it ends in a message and nothing has been said to it."""
        span = self.response_spans[-1] if self.response_spans else None
        if span is not None and self.reply is None and span.stop == len(self.items):
            self.reply = final_answer(self.items[span.start :])
            if self.reply is not None:
                self.spoken.append(Spoken("assistant", self.reply, span[-1], self.turns[-1].at))

    def _user_spoke(self, event: ev.UserSpoke) -> None:
        self._note_reply()
        self.user_turns.append(event)
        if event.items:
            self.spoken += spoken_in(event.items, len(self.items), event.at)
            self.items.extend(event.items)
            self.reply, self.turns_since_user, self.calls_before_user = None, 0, len(self.calls)

    def _program_started(self, event: ev.ProgramStarted) -> None:
        given = (
            event.program_id,
            event.code,
            event.hosted,
            event.tools,
            event.seed,
            event.epoch_ms,
            event.item,
        )
        program = self.programs_by_id[event.program_id] = Program(
            *given, event.at, requests=int(event.hosted)
        )
        self.programs.append(program)

    def _program_stepped(self, event: ev.ProgramStepped) -> None:
        self.programs_by_id[event.program_id].steps.append(event)

    def _program_finished(self, event: ev.ProgramFinished) -> None:
        program = self.programs_by_id[event.program_id]
        duration = event.at - program.started
        _move(program, event.status, final_output=event.output, error=event.error, duration=duration)

    def _call_started(self, event: ev.CallStarted) -> None:
        # A frozen dataclass's own __init__ is several times slower, and a run may make thousands.
        call = self.calls_by_id[event.call_id] = object.__new__(Call)
        vars(call).update(
            id=event.call_id,
            tool=event.tool,
            arguments_json=event.arguments_json,
            caller=event.caller,
            program_id=event.program_id,
            line=event.line,
            item=event.item,
        )
        if event.item is not None:
            vars(call)["server_id"] = self.items[event.item].get("call_id")
        self.calls.append(call)
        if event.program_id is not None:
            self.programs_by_id[event.program_id].calls.append(call)

    def _call_held(self, event: ev.CallHeld) -> None:
        _move(
            self.calls_by_id[event.call_id],
            "pending",
            reason=event.reason,
            approved=None,
            started=None,
            duration=None,
        )

    def _call_decided(self, event: ev.CallDecided) -> None:
        _move(self.calls_by_id[event.call_id], "queued", approved=event.approved)

    def _call_running(self, event: ev.CallRunning) -> None:
        call = self.calls_by_id[event.call_id]
        vars(call).update(started=event.at, status=advance("call", call.status, "running"))

    def _call_finished(self, event: ev.CallFinished) -> None:
        call = self.calls_by_id[event.call_id]
        vars(call).update(  # As `_move` does, without its cost for each of a run's calls.
            duration=None if call.started is None else event.at - call.started,
            result_json=event.result_json,
            failure=event.failure,
            detail=event.detail,
            printed=event.printed,
            took_effect=event.took_effect,
            played=event.played,
            unrecorded=event.unrecorded,
            status=advance("call", call.status, event.status),
        )
        if event.tool in self.setup.stop_after and event.status == "ok":
            self.stopped_by = self.stopped_by or call


def _move(subject: Call | Program, status: str, **changes: object) -> None:
    # The status comes last, because a live view reads from another thread and takes it as its cue.
    changes["status"] = advance("call" if type(subject) is Call else "program", subject.status, status)
    vars(subject).update(changes)


@functools.cache
def _applier(kind: str) -> Callable[[Record, ev.Event], None]:
    return cast(Callable[[Record, ev.Event], None], getattr(Record, f"_{kind}"))
