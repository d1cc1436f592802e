"""Run the loop: ask the model, act on its response, hear the user, until the run ends."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ptc_notebook.engine import prompts, spending, users
from ptc_notebook.engine.context import Context
from ptc_notebook.engine.program import LocalProgram
from ptc_notebook.engine.requests import next_request
from ptc_notebook.engine.responses import ResponseHandler
from ptc_notebook.engine.routes import route_of
from ptc_notebook.engine.screening import screen
from ptc_notebook.engine.scripted_host import ScriptedHost
from ptc_notebook.models.asking import ask
from ptc_notebook.models.base import Model
from ptc_notebook.models.drafts import Drafts, Part
from ptc_notebook.models.silence import log_silence
from ptc_notebook.record import events as ev
from ptc_notebook.record.endings import closing
from ptc_notebook.record.errors import Failure
from ptc_notebook.record.items import final_answer, user_message
from ptc_notebook.record.recorder import Listener, Recorder, Watcher, current_record
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import valid_unicode
from ptc_notebook.store.keeper import Keeper
from ptc_notebook.tools.lifecycle import CallPath
from ptc_notebook.tools.threads import CallerThread


@dataclass(frozen=True, slots=True)
class _Ending:
    status: ev.RunStatus
    answer: str | None = None
    error: Failure | None = None


_PAUSED, _INTERRUPTED = _Ending("paused"), _Ending("interrupted")


class Engine:
    """The loop that takes `record` from where it stands to its next ending."""

    def __init__(
        self,
        record: Record,
        context: Context,
        caller_thread: CallerThread,
        keeper: Keeper,
        listener: Listener | None = None,
    ) -> None:
        self.record = record
        self._context, self._route, self._run_id = context, route_of(record.setup), keeper.run_id
        self._recorder = Recorder(record, listener, keeper.changed if keeper.keep else None)
        self._caller_thread, self._keeper = caller_thread, keeper
        self._interceptor = context.cassette.interceptor(record) if context.cassette else context.interceptor
        if context.tape is not None:
            self._interceptor = context.tape.intercept
        self._begin_user_turn()
        self._is_watched = isinstance(listener, Watcher)
        self._request_cause: BaseException | None = None

    def _begin_user_turn(self) -> None:
        """Take a new call path, whose guard against a repeated write knows nothing of earlier turns."""
        self._path = CallPath(
            self._recorder,
            self._context.tools,
            self._caller_thread,
            self._context.approver,
            self._interceptor,
            has_programs=self._route.has_programs,
            before_call=self._keeper.before_call,
            other_writes=self._keeper.other_writes,
        )
        self._handler = ResponseHandler(self._recorder, self._path, self._route, self._context)

    @property
    def cause(self) -> BaseException | None:
        """The exception behind a failure, if there was one."""
        return self._request_cause or self._path.cause

    async def run(
        self, program: ev.ProgramStarted | None = None, decisions: Mapping[str, bool] | None = None
    ) -> None:
        """Run until the next ending. `program` is for a run with no model, `decisions` for a paused one."""
        first = not self.record.events
        outer = current_record.set(self.record)
        self._recorder.emit(
            ev.RunStarted(
                at=self._recorder.now(), setup=self.record.setup if first else None, run_id=self._run_id
            )
        )
        try:
            if program is not None:
                self._recorder.emit(program)
            for call_id, approved in (decisions or {}).items():
                self._path.decide(self.record.calls_by_id[call_id], approved)
            ending = await (self._converse() if self.record.setup.mode == "run" else self._execute())
        except BaseException:
            with contextlib.suppress(asyncio.CancelledError):
                # Lets cancelled tasks, and theirs, close their calls and free their workers.
                for _ in range(3):
                    await asyncio.sleep(0)
            self._end(_INTERRUPTED)
            raise
        else:
            self._end(ending)
        finally:
            with contextlib.suppress(ValueError):  # An abandoned coroutine is closed in another context.
                current_record.reset(outer)

    def _end(self, ending: _Ending) -> None:
        record, tape, now = self.record, self._context.tape, self._recorder.now()
        failed_on_request = bool(record.turns) and record.turns[-1].error is ending.error is not None
        if ending is not _PAUSED and not failed_on_request:
            for event in closing(record, now, ending.error):
                self._recorder.emit(event)
        unused = tape.unused(record) if tape else ()
        self._recorder.emit(
            ev.RunFinished(
                at=now,
                status=ending.status,
                answer=ending.answer,
                error=ending.error,
                unused=unused,
                partial_answer=valid_unicode(record.draft["answer"]),
            )
        )

    async def _execute(self) -> _Ending:
        program, tape = self.record.programs[0], self._context.tape
        clock = tape.program.clock if tape is not None and tape.program else ()
        await LocalProgram(self._recorder, self._path, program, clock=clock, tape=tape).run()
        if not program.finished:
            return _PAUSED
        return _Ending("failed" if program.error else "completed", error=program.error)

    async def _converse(self) -> _Ending:
        model, record = self._context.model, self.record
        with contextlib.ExitStack() as held:
            if model is not None and self._route.hosted and model.info.scripted:
                model = held.enter_context(contextlib.closing(ScriptedHost(model, record.setup)))
            while True:
                if record.unanswered:
                    ending = await self._act()
                elif record.stopped_by is not None:
                    ending = _Ending("completed", self._last_reply())
                elif record.reply is not None:
                    ending = await self._hand_over(record.reply)
                else:
                    error = spending.breach(record) or await self._ask(model)
                    ending = _Ending("failed", error=error) if error else None
                if ending is not None:
                    return ending

    async def _ask(self, model: Model | None) -> Failure | None:
        emit, now = self._recorder.emit, self._recorder.now

        def show(part: Part, text: str, replaces: bool) -> None:
            emit(ev.Delta(at=now(), part=part, text=text, replaces=replaces))

        def announce_retry(wait: float, error: Failure) -> None:
            emit(ev.Retry(at=now(), wait=wait, error=error))

        def announce_silence(seconds: float, message: str) -> None:
            emit(ev.Silence(at=now(), seconds=seconds, message=message))
            if not self._is_watched:
                log_silence(seconds, message)

        emit(ev.TurnStarted(at=now()))
        drafts = Drafts(show, fenced=self._route.programs_in_text)
        response = self._context.cassette.next_response(self.record) if self._context.cassette else None
        if response is None:
            assert model is not None
            request = next_request(self.record, self._route, self._context, drafts)
            response = await ask(model, request, announce_retry, announce_silence)
        screen(response, self.record, self._route)
        if response.error is None:
            drafts.finish(response.items)
        self._request_cause = response.cause
        emit(
            ev.TurnFinished(
                at=now(),
                response_id=response.id,
                items=tuple(response.items),
                tokens=response.tokens,
                retries=response.retries,
                error=response.error,
                model=response.model,
            )
        )
        return response.error

    async def _act(self) -> _Ending | None:
        record, handler, span = self.record, self._handler, self.record.response_spans[-1]
        handler.take_in(span)
        # The response that ends a hosted program can be a turn too many. It may answer, but do no more.
        if record.turns_since_user > record.setup.limits.max_turns and any(
            not c.finished for c in record.calls
        ):
            return _Ending("failed", error=record.setup.limits.breach("max_turns"))
        if error := await handler.work(span):
            return _Ending("failed", error=error)
        if self._path.has_held and record.pending:
            return _PAUSED
        answers = await handler.answers(span)
        answer = None if answers else final_answer(record.items[span.start : span.stop])
        if answer is not None and (problem := self._problem_with(answer)) and not self._has_asked_again():
            answers = [user_message(prompts.ANSWER_AGAIN + problem)]
        self._recorder.emit(ev.TurnAnswered(at=self._recorder.now(), items=tuple(answers)))
        return None

    async def _hand_over(self, reply: str) -> _Ending | None:
        """End the run with the model's reply, unless a user answers it."""
        record, limits = self.record, self.record.setup.limits
        if problem := self._problem_with(reply):
            message = f"The answer did not fit output_type, even at a second try ({problem})."
            return _Ending(
                "failed", reply, Failure("model", f"{message} Loosen the type, or describe its fields.")
            )
        heard = [turn for turn in record.user_turns if turn.error is None]
        if record.setup.user is None or (heard and not heard[-1].items):
            return _Ending("completed", reply)
        if record.setup.user.model and (error := spending.over_budget(record)):
            return _Ending("failed", reply, error)
        turn = await self._hear_user()
        if turn.items and len(heard) + 1 >= limits.max_user_turns:
            turn = replace(turn, items=(), error=limits.breach("max_user_turns"))
        self._recorder.emit(replace(turn, at=self._recorder.now()))
        if turn.items:
            self._begin_user_turn()
        return _Ending("failed", reply, turn.error) if turn.error else None

    async def _hear_user(self) -> ev.UserSpoke:
        cassette, user = self._context.cassette, self._context.user
        if cassette is not None and (played := cassette.next_user_turn(self.record)):
            return played
        assert user is not None
        self._keeper.flush()  # A function may block this thread for as long as a person takes to type.
        turn, self._request_cause = await users.hear(user, self.record, self._caller_thread)
        return cassette.checked_user_turn(self.record, turn) if cassette else turn

    def _last_reply(self) -> str | None:
        first = self.record.response_spans[0].start
        own = [turn for turn in self.record.spoken if turn.role == "assistant" and (turn.item or 0) >= first]
        return own[-1].text if own else None

    def _problem_with(self, answer: str) -> str | None:
        try:
            if self._context.output_type is not None:
                self._context.output_type.parse(answer)
        except ValueError as error:
            return str(error)
        return None

    def _has_asked_again(self) -> bool:
        asked = self.record.spoken[-1].item or 0
        own = self.record.items[asked + 1 :]
        return any(str(item.get("content")).startswith(prompts.ANSWER_AGAIN) for item in own)
