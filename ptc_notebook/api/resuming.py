"""Decide what a resumed run goes on with: its calls' decisions, its tools, its model and its user.

`store/resume_once.py` sees to it that a run is resumed only once. A resume then treats each call so:

    the call was                           on resume
    -------------------------------------  ------------------------------------------------
    finished                               its result comes from the record
    not started                            it runs, or waits, as if nothing had happened
    decided and not started                the decision stands
    cut off, and its tool is a read        it runs again
    cut off, and its tool is any other     it may have happened, so it waits for a decision

`record.endings.covered_by_approve_all` says which of the waiting calls a bare True decides on.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import json
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ptc_notebook.api import checks
from ptc_notebook.api.launch import Launch, reads_of, sent_settings
from ptc_notebook.api.user import user_to_resume_with
from ptc_notebook.engine.cassette import Cassette
from ptc_notebook.engine.context import Context
from ptc_notebook.engine.output_type import OutputType
from ptc_notebook.engine.replaying import rest_of_tape
from ptc_notebook.models.base import Model
from ptc_notebook.models.restoring import model_from_info
from ptc_notebook.record.endings import covered_by_approve_all, waiting
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.events import CallHeld, RunStarted
from ptc_notebook.record.recorder import Listener
from ptc_notebook.record.setup import Setup, ToolSpec, identifier, tool_changes
from ptc_notebook.record.state import Record
from ptc_notebook.store import files
from ptc_notebook.store.keeper import Keeper
from ptc_notebook.store.resume_once import Copy
from ptc_notebook.tools.format_1 import as_read_now
from ptc_notebook.tools.lifecycle import Approver
from ptc_notebook.tools.toolbox import Toolbox, Tools

Decisions = bool | Mapping[str, bool] | None

# Each resume replays its program from the top, so the time for a loop of pauses grows with its square.
_MOST_PAUSES = 200


@dataclass(frozen=True)
class Plan:
    """A resume that has passed its checks. Nothing has been marked or claimed yet."""

    record: Record
    """A copy to go on with."""
    context: Context
    left_out: list[str]
    """The run's tools that were not given, and that it does not need."""


def claim(
    copy: Copy,
    plan: Plan,
    decisions: Decisions,
    approver: Approver | None,
    on_event: Listener | None,
    keep: bool,
) -> Launch:
    """Use up a run, and return its successor ready to go."""
    context = dataclasses.replace(plan.context, approver=approver or plan.context.approver)
    decided = decisions_from(decisions, plan.record, context.approver is not None)
    launch = Launch(plan.record, context, on_event, decisions=decided, keep=keep)
    if plan.left_out:
        message = f"The run goes on without {', '.join(plan.left_out)}: not given, and never called by it."
        warnings.warn(message, stacklevel=3)
    with contextlib.ExitStack() as if_unmarked:
        with copy.marking():  # It is last, so that a wrong argument does not use up the run.
            launch.keeper.claim_resume(decided)
            if_unmarked.callback(launch.close)  # The parent is used up, so the history needs this run.
        if_unmarked.pop_all()
    return launch


def plan(
    copy: Copy,
    own: Context,
    tools: Tools | None,
    model: Model | str | None,
    user: object,
    settings: Mapping[str, Any] | None,
) -> Plan:
    """Return what a run would go on with, or raise `ConfigError` if it cannot go on."""
    record, setup = copy.record, copy.record.setup
    _check_resumable(record)
    given = own.tools if tools is None else Toolbox.of(tools, programs_call_plain=setup.mode != "run")
    Keeper(record, reads=reads_of(given)).check_resume()
    copy.check()
    # With none of its tools, the user has more likely forgotten them than meant to do without.
    can_spare = not setup.cassette and any(spec.full_name in given for spec in setup.tools)
    absent = [spec for spec in setup.tools if can_spare and spec.full_name not in given]
    left_out = [spec.full_name for spec in absent if not _needs(record, spec)]
    setup = dataclasses.replace(setup, tools=tuple(t for t in setup.tools if t.full_name not in left_out))
    context = dataclasses.replace(
        _restored(record, own),
        tools=same_tools(setup, given),
        model=_model_to_resume_with(record, own, model),
        user=user_to_resume_with(setup, own.user, user),
        transport_settings=_settings_to_resume_with(setup, own, settings),
    )
    return Plan(_record_to_resume(record, setup, context), context, left_out)


def _check_resumable(record: Record) -> None:
    if record.setup.mode == "import":
        raise ConfigError(
            "An imported run can be resumed only where it ran. Here, replay() its program.",
            code="not-resumable",
        )
    if record.status == "running":
        raise ConfigError(
            "This run is still running, so it cannot be resumed. Wait for it, or stop its kernel.",
            code="still-running",
        )
    if not record.resumable:
        raise ConfigError(
            f"This run has the status {record.status}, and only one that is paused or interrupted, or that "
            "failed on a model request, can be resumed. Continue its conversation with after=, or start a "
            "new run.",
            code="not-resumable",
        )


def _needs(record: Record, tool: ToolSpec) -> bool:
    """Tell whether the run has called a tool, or has named it in what it has yet to carry out."""
    if any(call.tool == tool.full_name for call in record.calls):
        return True
    ahead = [
        program.code for program in record.programs if program.status != "completed" and not program.error
    ]
    asked = record.items[record.response_spans[-1].start :] if record.unanswered else []
    ahead.append(json.dumps([asked, None if record.response_spans else record.setup.tool_choice]))
    names = "|".join(map(re.escape, {tool.name, tool.full_name, identifier(tool.full_name)}))
    return bool(re.search(rf"(?<![\w$])({names})(?![\w$])", "\n".join(ahead)))


def _record_to_resume(record: Record, setup: Setup, context: Context) -> Record:
    if context.model is not None and not record.response_spans:  # It may be another model.
        setup = dataclasses.replace(setup, model=context.model.info)
        checks.check_setup(setup)
    copy = record.with_setup(setup)
    # The record knows the writes. Only the live tools say which of the others are reads.
    settled = setup.may_write | reads_of(context.tools)
    for call in copy.cut_off:
        if call.took_effect and call.tool not in settled:
            copy.apply(CallHeld(at=copy.duration, call_id=call.id, reason="unknown"))
    return copy


def decisions_from(decisions: Decisions, record: Record, has_approver: bool) -> dict[str, bool]:
    """Return the decision on each call that `decisions` names or covers. `record` is a plan's."""
    if not has_approver and len(record.starts) > _MOST_PAUSES:
        _check_pauses(record)
    calls = {call.id: call for call in waiting(record)}
    if decisions is True:
        covered = covered_by_approve_all(record)
        if not covered and record.status == "paused":
            raise ConfigError(
                f"{len(calls)} writes were cut off, and each may have happened. Look in your own system, and "
                "decide on each: {call.id: True or False} for the calls in run.pending, or "
                "%ptc_resume ID --approve N with a call's number.",
                code="decide-each-write",
            )
        return {call.id: True for call in covered}
    if decisions is False:
        return dict.fromkeys(calls, False)
    if not isinstance(decisions, Mapping | None):
        message = f"decisions must be True, False or {{call.id: True or False}}, not {decisions!r:.80}."
        raise ConfigError(message, code="bad-decision")
    can_go_on = has_approver and any(call.reason != "unknown" for call in calls.values())
    if record.status == "paused" and not decisions and not can_go_on:
        raise ConfigError(
            "This run waits for a decision. Pass True to approve its pending calls, False to reject them, "
            "or {call.id: True or False} for each of run.pending.",
            code="decision-needed",
        )
    for call_id, approved in (decisions or {}).items():
        if call_id not in calls:
            message = f"{call_id!r} is not the id of a pending call. Those are: {', '.join(calls) or 'none'}."
            raise ConfigError(message, code="not-pending")
        if not isinstance(approved, bool):
            message = f"The decision on {call_id} must be True or False, not {approved!r}."
            raise ConfigError(message, code="bad-decision")
    return dict(decisions or {})


def _check_pauses(record: Record) -> None:
    edges = (event.kind for event in record.events if isinstance(event, CallHeld | RunStarted))
    if sum(kind == "call_held" for kind, _ in itertools.groupby(edges)) > _MOST_PAUSES:
        raise ConfigError(
            f"This run has paused for new calls more than the limit of {_MOST_PAUSES} times, and each resume "
            "takes longer than the last. It is still paused: resume it with approver=, a function that "
            "decides on each call, for which there is no limit.",
            code="too-many-pauses",
        )


def same_tools(setup: Setup, given: Toolbox) -> Toolbox:
    """Pick a run's tools out of those given. Only their descriptions may have changed."""
    specs = as_read_now(setup.tools, given) if setup.format_1_tools else setup.tools
    tools = Toolbox({spec.full_name: given[spec.full_name] for spec in specs if spec.full_name in given})
    if changes := list(tool_changes(specs, tools.specs, ignore=("description",))):
        raise ConfigError(
            f"The run cannot go on: {'; '.join(changes)}. Pass its tools, as they were, in tools=[...].",
            code="tools-changed",
        )
    return tools


def model_to_go_on_with(record: Record, context: Context) -> Model | None:
    """Return an earlier run's model. Of a loaded run only the name is known, which may not do."""
    info = record.setup.model
    if context.model is not None:
        return context.model
    return None if info is None else model_from_info(info)


def _model_to_resume_with(record: Record, context: Context, given: Model | str | None) -> Model | None:
    setup = record.setup
    if setup.model is None or setup.played:  # A played run began without the model, and must not reach it.
        return None
    model = checks.model_from(given) if given else model_to_go_on_with(record, context)
    assert model is not None
    kinds = [setup.model.kind, model.info.kind]
    # Until a model has answered, any will do: the first request may have failed on a misspelt name.
    if kinds[0] != kinds[1] and record.response_spans:
        raise ConfigError(
            f"This run began on {' / '.join(kinds[0])} and cannot go on with {' / '.join(kinds[1])}. "
            "Pass that model, or start a new run.",
            code="model-changed",
        )
    model.check()
    return model


def _settings_to_resume_with(setup: Setup, own: Context, given: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return the settings that are sent and never saved. A request must not go without them unasked."""
    if given is None:
        transport = own.transport_settings or sent_settings.get(setup.id, {})
        if setup.unsaved_settings and not (transport or setup.played):
            raise ConfigError(
                f"The run's requests had {' and '.join(setup.unsaved_settings)}, which may hold a key and so "
                "cannot be saved. Pass its settings again, in settings= (in a magic, --settings VAR). "
                "An empty dict goes on with only what was saved.",
                code="settings-not-saved",
            )
        return transport
    recorded, transport = checks.split_settings(given)
    if changed := [name for name, value in recorded.items() if setup.settings.get(name) != value]:
        raise ConfigError(
            f"A run keeps its settings, and these differ in {', '.join(changed)}. Pass them as they were.",
            code="settings-changed",
        )
    return transport


def _restored(record: Record, context: Context) -> Context:
    """Rebuild from the record what a loaded run has lost: its cassette, tape and output type."""
    setup = record.setup
    found: dict[str, Any] = {}
    if setup.cassette and not (context.cassette or context.cassette_path):
        path = files.locate(setup.cassette)
        found["cassette_path"] = None if setup.played else path
        if setup.cassette_mode != "record":
            found["cassette"] = Cassette(files.read(path).record, setup.cassette, extends=not setup.played)
    if setup.mode == "replay" and (context.tape is None or record.status == "interrupted"):
        found["tape"] = rest_of_tape(record)
    if setup.output_schema is not None and context.output_type is None:
        found["output_type"] = OutputType(setup.output_schema)
    return dataclasses.replace(context, **found)
