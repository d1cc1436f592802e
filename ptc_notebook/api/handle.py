"""`Run`, the user's handle on a record."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ptc_notebook.api import replaying, resuming
from ptc_notebook.api.launch import Launch, Launcher
from ptc_notebook.engine.context import Context
from ptc_notebook.engine.output_type import OutputType
from ptc_notebook.engine.replaying import plan_replay
from ptc_notebook.engine.users import UserOption
from ptc_notebook.models.base import Model
from ptc_notebook.record.calls import Call, Program
from ptc_notebook.record.errors import ConfigError, Failure, RunError
from ptc_notebook.record.events import RunStatus
from ptc_notebook.record.recorder import Listener
from ptc_notebook.record.setup import Route
from ptc_notebook.record.state import Record
from ptc_notebook.record.usage import Usage
from ptc_notebook.store import files, kept
from ptc_notebook.store.resume_once import Copy, note_successor
from ptc_notebook.store.saved import Saved
from ptc_notebook.tools.lifecycle import Approver
from ptc_notebook.tools.toolbox import Toolbox, Tools

if TYPE_CHECKING:
    import pandas

    from ptc_notebook.analysis.checking import Check
    from ptc_notebook.analysis.differences import Diff
    from ptc_notebook.analysis.evidence import Evidence
    from ptc_notebook.analysis.rehearsal import Rehearsal
    from ptc_notebook.api.analysing import Analyses
    from ptc_notebook.views.analyses import Findings
    from ptc_notebook.views.inspector import Inspector


class Run:
    """All that one run did. It never changes: resuming or replaying it gives another."""

    def __init__(self, record: Record, context: Context | None = None) -> None:
        self._copy = Copy(Saved(record))
        self._context = context or Context()

    # These hold for a run that was loaded, and not made in this process.
    _context = Context()
    _cause: BaseException | None = None
    _kept: bool | None = None
    _notice: str | None = None
    _read: Callable[[], Saved]

    @classmethod
    def _of(cls, launch: Launch) -> Run:
        run = cls(launch.record, launch.context)
        run._cause, run._kept, run._notice = launch.cause, launch.keeper.keep, launch.keeper.notice
        note_successor(run.record, run)
        return run

    @classmethod
    def _loaded(cls, saved: Saved, path: Path | None = None) -> Run:
        """Wrap a run that was read from the store, or from the file at `path`."""
        return cls._from_files((saved, {path} if path else set()))

    @classmethod
    def _from_files(cls, read: tuple[Saved, set[Path]]) -> Run:
        """Wrap a run and the files that hold it. Stored pickles name this method, so it keeps its name."""
        run = cls.__new__(cls)
        run._copy = Copy(*read)
        return run

    @classmethod
    def _deferred(cls, read: Callable[[], Saved]) -> Run:
        """Wrap a kept run that is read only when it is first used."""
        run = cls.__new__(cls)
        run._read = read
        return run

    @cached_property
    def _copy(self) -> Copy:
        return Copy(self._read())

    def __reduce__(self) -> tuple[Any, ...]:
        return Run._from_files, (self._copy,)

    def __copy__(self) -> Run:
        return self  # It never changes, and a true copy would lose its tools and its model.

    def __deepcopy__(self, memo: object) -> Run:
        return self

    def _is_kept(self) -> bool:
        return kept.has(self.id) if self._kept is None else self._kept

    def latest(self) -> Run:
        """Return the newest run in this run's chain of resumes, from this process or from the store."""
        run = self
        while run._copy.successor is not None:
            run = run._copy.successor
        is_open = run.record.resumable and run.record.chain is not None
        later = kept.latest_after(run.id) if is_open else None
        return Run._loaded(later) if later else run

    @property
    def record(self) -> Record:
        """The run's events, from which all else is worked out."""
        return self._copy.record

    @property
    def context(self) -> Context:
        """What a record cannot hold: the live `tools`, `model` and `output_type`. A loaded run has none."""
        return self._context

    @property
    def id(self) -> str:
        """An id that is short enough to type. `ptc.load` and the magics open a kept run by it."""
        return self.record.id

    @property
    def parent_id(self) -> str | None:
        """The id of the run that this one was resumed, replayed or continued from."""
        return self.record.parent_id

    @property
    def status(self) -> RunStatus:
        """`completed`, `failed`, `paused` or `interrupted`; in the history, also `running`."""
        return self.record.status

    @property
    def answer(self) -> str | None:
        """The model's last spoken turn."""
        return self.record.answer

    @property
    def messages(self) -> list[dict[str, str]]:
        """The spoken turns, as `{"role", "content"}`."""
        return self.record.messages

    @cached_property
    def value(self) -> Any:
        """With `output_type`, the validated answer. A loaded run gives it as plain JSON."""
        schema = self.record.setup.output_schema
        if schema is None or self.status != "completed" or self.record.stopped_by:
            return None
        return (self._context.output_type or OutputType(schema)).parse(self.answer or "")

    @property
    def output(self) -> str:
        """What the last program emitted."""
        return self.record.output

    @property
    def programs(self) -> list[Program]:
        """The run's programs, in the order in which they began."""
        return [
            dataclasses.replace(p, calls=[*p.calls], steps=[*p.steps]) for p in self._with_lines().programs
        ]

    @property
    def calls(self) -> list[Call]:
        """The run's calls, in the order in which they were issued."""
        return list(self._with_lines().calls)

    def _with_lines(self) -> Record:
        is_hosted = any(program.hosted and program.calls for program in self.record.programs)
        return self._analyses.with_known_lines() if is_hosted else self.record

    @property
    def pending(self) -> list[Call]:
        """The calls that wait for a decision."""
        return self.record.pending

    @property
    def usage(self) -> Usage:
        return self.record.usage

    @property
    def error(self) -> Failure | None:
        return self.record.error

    @property
    def route(self) -> Route:
        return self.record.setup.route

    def raise_for_status(self) -> None:
        """Raise `RunError` if the run failed, caused by the original exception."""
        if self.status == "failed":
            raise RunError(str(self.error), self, code="run-failed") from self._cause

    def save(self, path: files.StrPath) -> None:
        """Write one JSON file, which holds the tools' results but no key. `ptc.load` opens it."""
        self._copy.save(files.locate(path))

    def resume(
        self,
        decisions: resuming.Decisions = None,
        *,
        tools: Tools | None = None,
        model: Model | str | None = None,
        user: UserOption | None = None,
        settings: Mapping[str, Any] | None = None,
        approver: Approver | None = None,
        on_event: Listener | None = None,
        keep: bool | None = None,
    ) -> Run:
        """Continue a run that is paused or interrupted, or that failed on a request. It works once.

        Finished calls come from the record. A call that was cut off runs again only if its tool is marked
        as a read. Any other pauses for a decision: True runs it again under the same id, and False skips it.

        Args:
            decisions: True or False for all pending calls, or `{call.id: bool}`. Any left out stay pending.
                True covers a write that was cut off only if nothing else is left to decide or to run.
            tools: The run's tools, which a loaded run needs.
            model: The run's model, which a loaded run needs unless its name alone will do.
            user: A conversation's user, which a loaded run needs unless it is lines or a model's name.
            settings: The run's settings, which a loaded run needs if they held headers or a key.
            approver: A function that decides on the calls that `decisions` leaves, and on later ones.
            on_event: A function that gets the events from here on.
            keep: Whether to keep the new run in the store. By default it is kept if this one is.
        """
        plan = resuming.plan(self._copy, self._context, tools, model, user, settings)
        keep = self._is_kept() if keep is None else keep
        return LAUNCHER.block(resuming.claim(self._copy, plan, decisions, approver, on_event, keep))

    async def aresume(
        self,
        decisions: resuming.Decisions = None,
        *,
        tools: Tools | None = None,
        model: Model | str | None = None,
        user: UserOption | None = None,
        settings: Mapping[str, Any] | None = None,
        approver: Approver | None = None,
        on_event: Listener | None = None,
        keep: bool | None = None,
    ) -> Run:
        """Do as `resume` does, on the caller's event loop."""
        plan = resuming.plan(self._copy, self._context, tools, model, user, settings)
        keep = self._is_kept() if keep is None else keep
        return await LAUNCHER.wait(resuming.claim(self._copy, plan, decisions, approver, on_event, keep))

    def check_resume(
        self,
        *,
        tools: Tools | None = None,
        model: Model | str | None = None,
        user: UserOption | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        """Raise the `ConfigError` that `resume` would raise with these. Nothing runs, or is used up."""
        resuming.plan(self._copy, self._context, tools, model, user, settings)

    def _tools(self) -> Toolbox:
        """Return the tools that the run was started with, or raise if it was loaded without them."""
        return resuming.same_tools(self.record.setup, self._context.tools)

    def replay(
        self,
        code: str | None = None,
        *,
        program: int = -1,
        overrides: Mapping[str, Any] | None = None,
        live: bool = False,
        tools: Tools | None = None,
        approver: Approver | None = None,
        on_event: Listener | None = None,
        keep: bool | None = None,
    ) -> Run:
        """Run a program again on the recorded results, with no model and no tool.

        Args:
            code: A program to run in its place.
            program: Which of the run's programs.
            overrides: `{call.id: value}`, to give a call another result.
            live: Runs the tool for a call that was not recorded. Writes still pass their gates.
            tools: For `live`; by default the run's own. To try a changed tool, use `check`.
            approver: For `live`.
            on_event: A function that gets the replay's events.
            keep: Whether to keep the replay in the store. By default only a live replay of a kept run is.
        """
        toolbox = replaying.tools_for(self.record, self._context, tools, live)
        specs = toolbox.specs if live else ()
        record, opening, tape = plan_replay(
            self.record, code, program=program, overrides=overrides, live=live, tools=specs
        )
        context = Context(tools=toolbox, approver=approver, tape=tape)
        keep = live and self._is_kept() if keep is None else keep
        replayed = LAUNCHER.block(Launch(record, context, on_event, opening, keep=keep))
        if tools is not None:
            replaying.warn_of_uncalled_tools(replayed.record, self._context.tools, toolbox)
        replaying.warn_of_unused_overrides(self.record, replayed.record, program, overrides or ())
        return replayed

    def check(self, tools: Tools) -> Check:
        """Run the recorded programs against today's tools, with no model.

        Reads are live. A write, or a tool of unknown effect, has its arguments validated and is answered
        from the record. The result's `ok` is false, and its `problems` say where, if a tool is gone,
        arguments are refused, a field that was read is absent, or a program fails.

        Args:
            tools: The tools as they are now.
        """
        return self._analyses.check(Toolbox.of(tools, programs_call_plain=True))

    @cached_property
    def _analyses(self) -> Analyses:
        from ptc_notebook.api.analysing import Analyses

        return Analyses(self.record)

    def findings(self) -> Findings:
        """List the mistakes in the run's programs, each with its `code`, `line` and `message`."""
        from ptc_notebook.views.hints import about_run

        found = self._analyses.checked(in_full=True)[1]
        if any(finding.code == "hosted-divergence" for finding in found):  # Only its message has a hint.
            found.hints = about_run(self)
        return found

    def evidence(self, require: Iterable[object] = ()) -> Evidence:
        """Show what tools returned, what programs read of it, and what reached the model.

        Args:
            require: Values that must reach the model. Those that did not are in `missing`.
        """
        return self._analyses.evidence(require)

    def rehearse(self, *, program: int = -1) -> Rehearsal:
        """Replay a program with each tool failing, each list empty and each nullable field null."""
        return self._analyses.rehearsal(program)

    def diff(self, other: Run) -> Diff:
        """Show what changes from this run to `other`."""
        if not isinstance(other, Run):
            raise ConfigError(
                f"diff takes another run, not {other!r:.80}. ptc.load(path) opens a saved one.",
                code="not-a-run",
            )
        return self._analyses.diff(other.record)

    def inspect(self) -> Inspector[Run]:
        """Return a widget in which to look through the calls, edit the run, and replay it."""
        from ptc_notebook.views.inspector import Inspector

        return Inspector(self)

    def to_html(self, path: files.StrPath | None = None, *, interactive: bool = False) -> str:
        """Return the run as one self-contained page, with every call whole.

        Args:
            path: The page is also written to this file.
            interactive: The page is a read-only inspector. By default it has no script, and shows evidence.
        """
        return files.page(self._analyses.page(interactive=interactive), path)

    def to_dataframe(self) -> pandas.DataFrame:
        """Return a pandas frame with a row for each call, in the order issued."""
        return self._analyses.dataframe()

    def __repr__(self) -> str:
        from ptc_notebook.views.text import account

        return account(self.record)

    def __str__(self) -> str:
        from ptc_notebook.views.text import account

        return account(*self._analyses.checked())

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        from ptc_notebook.views.hints import about_run

        return {"text/plain": repr(self), "text/html": self._analyses.html(about_run(self), self._notice)}


LAUNCHER = Launcher(Run._of)
