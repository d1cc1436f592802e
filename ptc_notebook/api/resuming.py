"""This module checks a run's decisions, tools and model before it goes on."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any

from ptc_notebook.api import checks
from ptc_notebook.engine.cassette import Cassette
from ptc_notebook.engine.context import Context
from ptc_notebook.engine.output_type import OutputType
from ptc_notebook.engine.replaying import rest_of_tape
from ptc_notebook.models.base import Model
from ptc_notebook.models.restoring import model_from_info
from ptc_notebook.record.endings import covered_by_approve_all, waiting
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.events import CallHeld, RunStarted
from ptc_notebook.record.setup import tool_changes
from ptc_notebook.record.state import Record
from ptc_notebook.store import files
from ptc_notebook.tools.toolbox import Toolbox, Tools

Decisions = bool | Mapping[str, bool] | None

# Each resume replays its program from the top, so the time for a loop of pauses grows with its square.
_MOST_PAUSES = 200


def check_resumable(record: Record) -> None:
    if record.setup.mode == "import":
        raise ConfigError("An imported run can be resumed only where it ran. Here, replay() its program.")
    if record.status == "running":
        raise ConfigError(
            "This run is still running, so it cannot be resumed. Wait for it, or stop its kernel."
        )
    if not record.resumable:
        raise ConfigError(
            f"This run has the status {record.status}, and only one that is paused or interrupted, or that "
            "failed on a model request, can be resumed. Continue its conversation with after=, or start a "
            "new run."
        )


def _check_pauses(record: Record) -> None:
    edges = (event.kind for event in record.events if isinstance(event, CallHeld | RunStarted))
    if sum(kind == "call_held" for kind, _ in itertools.groupby(edges)) > _MOST_PAUSES:
        raise ConfigError(
            f"This run has paused for new calls more than the limit of {_MOST_PAUSES} times, and each resume "
            "takes longer than the last. It is still paused: resume it with approver=, a function that "
            "decides on each call, for which there is no limit."
        )


def decisions_from(decisions: Decisions, record: Record, has_approver: bool) -> dict[str, bool]:
    if not has_approver and len(record.starts) > _MOST_PAUSES:
        _check_pauses(record)
    pending = {call.id: call for call in (covered_by_approve_all if decisions is True else waiting)(record)}
    if isinstance(decisions, bool):
        return dict.fromkeys(pending, decisions)
    can_go_on = has_approver and any(call.reason != "unknown" for call in pending.values())
    if record.status == "paused" and not decisions and not can_go_on:
        raise ConfigError(
            "This run waits for a decision. Pass True to approve its pending calls, False to reject them, "
            "or {call.id: True or False} for each of run.pending."
        )
    if not isinstance(decisions, Mapping | None):
        raise ConfigError(
            f"decisions must be True, False or {{call.id: True or False}}, not {decisions!r:.80}."
        )
    for call_id, approved in (decisions or {}).items():
        if call_id not in pending:
            raise ConfigError(
                f"{call_id!r} is not the id of a pending call. Those are: {', '.join(pending)}."
            )
        if not isinstance(approved, bool):
            raise ConfigError(f"The decision on {call_id} must be True or False, not {approved!r}.")
    return dict(decisions or {})


def same_tools(record: Record, given: Toolbox) -> Toolbox:
    """The run's own tools out of those given. Their descriptions may have changed, and nothing else."""
    names = [tool.full_name for tool in record.setup.tools]
    tools = Toolbox({name: given[name] for name in names if name in given})
    if changes := list(tool_changes(record.setup.tools, tools.specs, ignore=("description",))):
        raise ConfigError(
            f"The run cannot go on: {'; '.join(changes)}. Pass its tools, as they were, in tools=[...]."
        )
    return tools


def tools_to_replay_with(record: Record, context: Context, given: Tools | None) -> Toolbox:
    """The given tools replace the run's own. One that says nothing of its gates gets the recorded ones."""
    tools = Toolbox.of(given, programs_call_plain=True)
    for spec in record.setup.tools:
        tool = tools.get(spec.full_name)
        if spec.writes and tool is not None and not tool.spec.writes and "writes" not in tool.options:
            tools[spec.full_name] = tool.with_defaults(writes=True, needs_approval=spec.needs_approval)
    return Toolbox(context.tools | tools)


def model_to_go_on_with(record: Record, context: Context) -> Model | None:
    """This gives an earlier run's model. Of a loaded run only the name is known, which may not do."""
    info = record.setup.model
    if context.model is not None:
        return context.model
    return None if info is None else model_from_info(info)


def model_to_resume_with(record: Record, context: Context, given: Model | str | None) -> Model | None:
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
            "Pass that model, or start a new run."
        )
    model.check()
    return model


def record_to_resume(record: Record, model: Model | None) -> Record:
    """This gives a copy. Until a model has answered, the copy takes the name of the new model."""
    if model is None or record.response_spans:
        return record.copy()
    going_on = record.with_setup(dataclasses.replace(record.setup, model=model.info))
    checks.check_setup(going_on.setup)
    return going_on


def context_to_resume_with(record: Record, context: Context) -> Context:
    """This makes again, from the record, what a loaded run has lost: its cassette, tape and output type."""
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
