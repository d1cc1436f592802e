"""Turn the arguments of `run` and `execute` into a launch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from ptc_notebook.api import checks
from ptc_notebook.api.handle import Run
from ptc_notebook.api.launch import Launch
from ptc_notebook.api.options import RunOptions
from ptc_notebook.api.resuming import model_to_go_on_with
from ptc_notebook.engine.cassette import Cassette
from ptc_notebook.engine.context import Context
from ptc_notebook.engine.history import continuation
from ptc_notebook.engine.output_type import OutputType
from ptc_notebook.engine.replaying import opening
from ptc_notebook.engine.requests import opening_request
from ptc_notebook.engine.routes import for_programs
from ptc_notebook.engine.users import ModelUser, spec_of, user_from
from ptc_notebook.models.base import Model, Request
from ptc_notebook.models.messages import Prompt, read_prompt
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.limits import limits_from
from ptc_notebook.record.setup import Setup
from ptc_notebook.record.state import Record
from ptc_notebook.store import files
from ptc_notebook.tools.repeats import guessed_writes
from ptc_notebook.tools.toolbox import Toolbox


def prepare_execute(code: str, inputs: Mapping[str, Any] | None, options: RunOptions) -> Launch:
    tools = Toolbox.of(options.tools, programs_call_plain=True)
    setup = Setup.new(
        mode="execute",
        tools=tools.specs,
        limits=limits_from(options.limits),
        inputs_json=checks.inputs_from(inputs),
    )
    checks.check_hosted_tools(setup)
    program = opening(setup, code, [tool.full_name for tool in for_programs(setup.tools)])
    context = Context(tools=tools, approver=options.approver)
    return Launch(Record(setup), context, options.on_event, program, keep=bool(options.keep))


def prepare_run(prompt: Prompt, options: RunOptions | None = None, /, **named: Any) -> Launch:
    """Check a run's options, given whole or by name, and return the run ready to go."""
    options = replace(options, **named) if options else RunOptions(**named)
    setup, context = describe_run(prompt, options)
    if context.model is not None:
        checks.check_model(context.model, setup)
        checks.warn_of_unverified_outputs(setup)
    if isinstance(context.user, ModelUser) and not setup.played:
        context.user.model.check((), context.user.settings)
    follows = options.after is not None and options.keep is None and options.after._is_kept()
    return Launch(Record(setup), context, options.on_event, keep=bool(options.keep or follows))


def first_request(prompt: Prompt, options: RunOptions) -> tuple[Model, Request]:
    """Return the model of a run and the first request that it would be sent. No key is needed."""
    setup, context = describe_run(prompt, replace(options, cassette=None))
    return cast(Model, context.model), opening_request(setup, context)


def describe_run(prompt: Prompt, options: RunOptions) -> tuple[Setup, Context]:
    """Check a run's options, all but its models' keys, and return what it records and what it runs with."""
    after, has_version = _earlier(options.after), options.version is not None
    if after is not None and options.tools is None:
        options = replace(options, tools=after._tools().values())
    options = options.with_version_applied()
    path = files.locate(name) if (name := options.cassette) else None
    recorded = files.read(path).record if path and path.exists() else None
    if after is not None:
        options = _inheriting(options, after, needs_model=recorded is None)
    if has_version and options.model is None and recorded is None:
        raise ConfigError(
            "This version's model had its own address, key or code, which is not saved. Pass it in model=.",
            code="no-model",
        )
    model = None if options.model is None and recorded else checks.model_from(options.model)
    extends = model is not None and recorded is not None and Cassette.was_cut_short(recorded)
    cassette = Cassette(recorded, str(name), extends=extends) if recorded else None
    info = cast(Model | Cassette, model or cassette).info
    tools, user = Toolbox.of(options.tools), user_from(options.user)
    chosen = options.recorded(tools)
    history, stored = continuation(after.record, chosen["route"], info) if after else ((), None)
    settings, transport_settings = checks.split_settings(options.settings)
    question, messages = read_prompt(prompt)
    output_type = None if options.output_type is None else OutputType.of(options.output_type)
    setup = Setup.new(
        mode="run",
        model=info,
        tools=tools.specs,
        settings=settings,
        unsaved_settings=checks.unsaved_names(transport_settings),
        output_schema=output_type.schema if output_type else None,
        prompt=question,
        messages=messages,
        user=spec_of(user),
        parent_id=after.id if after else None,
        ancestors=after.record.ancestry if after else (),
        history=history,
        earlier_messages=tuple(after.record.messages) if after else (),
        previous_response_id=stored,
        earlier_writes=tuple(after.record.writes) if after else (),
        earlier_guesses=guessed_writes(after.record) if after else (),
        cassette=str(name) if name else None,
        cassette_mode="extend" if extends else "play" if cassette else "record" if name else None,
        **chosen,
    )
    checks.check_setup(setup)
    if cassette is not None:
        cassette.check_setup(setup, tools)
    return setup, Context(
        tools=tools,
        model=None if setup.played else model,
        cassette=cassette,
        cassette_path=None if setup.played else path,
        output_type=output_type,
        user=user,
        approver=options.approver,
        transport_settings=transport_settings,
    )


def _inheriting(options: RunOptions, after: Run, needs_model: bool) -> RunOptions:
    """Give a run the model, route and instructions of the one that it continues, where it has none."""
    if options.model is None and needs_model:
        options = replace(options, model=model_to_go_on_with(after.record, after.context))
    return replace(
        options,
        route=options.route or after.route,
        instructions=after.record.setup.instructions
        if options.instructions is None
        else options.instructions,
    )


def _earlier(after: object) -> Run | None:
    if after is None:
        return None
    if not isinstance(after, Run):
        raise ConfigError(
            f"after must be an earlier Run, not {after!r:.80}. Open a saved one with ptc.load.",
            code="not-a-run",
        )
    if after.status == "running":
        raise ConfigError(
            "That run is still going on. Open it again with ptc.load when it has ended.", code="still-running"
        )
    if after.status == "paused":
        raise ConfigError(
            "That run is paused. Decide on its calls with resume(), and continue from the result.",
            code="run-paused",
        )
    return after
