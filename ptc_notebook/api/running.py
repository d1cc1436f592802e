"""Start a run: `run`, `execute` and their async forms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ptc_notebook.api.handle import LAUNCHER, Run
from ptc_notebook.api.options import RunOptions, SavedSetup
from ptc_notebook.api.preparing import prepare_execute, prepare_run
from ptc_notebook.engine.users import UserOption
from ptc_notebook.models.base import Model
from ptc_notebook.models.messages import Prompt
from ptc_notebook.record.budget import BudgetOption
from ptc_notebook.record.limits import Limits
from ptc_notebook.record.recorder import Listener
from ptc_notebook.record.setup import Route
from ptc_notebook.record.signatures import named_options
from ptc_notebook.store.files import StrPath
from ptc_notebook.tools.lifecycle import Approver
from ptc_notebook.tools.toolbox import Tools

_USE_SETTINGS = " Further parameters of the API go in settings={...}."


@named_options(_USE_SETTINGS)
def run(
    prompt: Prompt,
    *,
    tools: Tools | None = None,
    model: Model | str | None = None,
    route: Route | None = None,
    instructions: str | None = None,
    tool_choice: str | Mapping[str, Any] | None = None,
    store: bool | None = None,
    user: UserOption | None = None,
    stop_after: Sequence[str] | None = None,
    version: SavedSetup | None = None,
    after: Run | None = None,
    cassette: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    output_type: Any = None,
    review: bool | None = None,
    budget: BudgetOption = None,
    keep: bool | None = None,
    limits: Limits | None = None,
    approver: Approver | None = None,
    on_event: Listener | None = None,
) -> Run:
    """Have a model answer `prompt` with the tools. A mistake in the set-up raises `ConfigError`.

    Args:
        prompt: The question, which is sent as it is; or a list of `{"role": ..., "content": ...}`.
        tools: Functions, plain or made with `ptc.tool`.
        model: A name, a `ptc.OpenAIModel`, a `ptc.ProviderModel`, or any other `ptc.Model`.
        route: Where programs run: "local" (the default) in V8 here, "hosted" at OpenAI. "direct" has none.
        instructions: A system prompt.
        tool_choice: "programmatic_tool_calling", "required" or a tool's name, for the first turn; or
            "auto" or "none".
        store: Whether the provider keeps the responses, so that a request holds only what is new.
        user: Who answers when the model speaks: a list of lines, `f(messages) -> str | None`, or a
            `ptc.User`. The run is then a conversation, which ends with the list, None or the stop word.
        stop_after: Names of tools. The run is complete once one of them has succeeded.
        version: A version of an evaluation, whose set-up is used over `tools`. Other options override it.
        after: A run to continue. Its model, tools, route and instructions hold unless others are given.
        cassette: A file. The first run records the responses and writes in it, and later runs play them.
        settings: Further parameters of the API, such as `{"temperature": 0}`.
        output_type: A pydantic model, a dataclass or a TypedDict. `Run.value` is then the validated answer.
            An answer that does not fit goes back to the model once, and then fails the run.
        review: Whether the model is told of the mistakes found in its program, so that it can repair them.
        budget: US dollars, or `{"total_tokens": n}`. Once it is spent no request starts, and the run fails.
        keep: Whether to keep the run in the store as it goes. By default it is kept only if `after` is.
        limits: A `ptc.Limits`.
        approver: `f(call) -> bool`, which decides on approvals so that the run need not pause.
        on_event: `f(event)`, which is called on the run's event loop as things happen.
    """
    options = RunOptions(
        tools=tools,
        model=model,
        route=route,
        instructions=instructions,
        tool_choice=tool_choice,
        store=store,
        user=user,
        stop_after=stop_after,
        version=version,
        after=after,
        cassette=cassette,
        settings=settings,
        output_type=output_type,
        review=review,
        budget=budget,
        keep=keep,
        limits=limits,
        approver=approver,
        on_event=on_event,
    )
    return LAUNCHER.block(prepare_run(prompt, options))


@named_options(_USE_SETTINGS)
async def arun(
    prompt: Prompt,
    *,
    tools: Tools | None = None,
    model: Model | str | None = None,
    route: Route | None = None,
    instructions: str | None = None,
    tool_choice: str | Mapping[str, Any] | None = None,
    store: bool | None = None,
    user: UserOption | None = None,
    stop_after: Sequence[str] | None = None,
    version: SavedSetup | None = None,
    after: Run | None = None,
    cassette: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    output_type: Any = None,
    review: bool | None = None,
    budget: BudgetOption = None,
    keep: bool | None = None,
    limits: Limits | None = None,
    approver: Approver | None = None,
    on_event: Listener | None = None,
) -> Run:
    """Do what `run` does, on the caller's event loop. A plain `def` tool blocks that loop while it runs."""
    options = RunOptions(
        tools=tools,
        model=model,
        route=route,
        instructions=instructions,
        tool_choice=tool_choice,
        store=store,
        user=user,
        stop_after=stop_after,
        version=version,
        after=after,
        cassette=cassette,
        settings=settings,
        output_type=output_type,
        review=review,
        budget=budget,
        keep=keep,
        limits=limits,
        approver=approver,
        on_event=on_event,
    )
    return await LAUNCHER.wait(prepare_run(prompt, options))


@named_options()
def execute(
    code: str,
    *,
    tools: Tools | None = None,
    inputs: Mapping[str, Any] | None = None,
    keep: bool = False,
    limits: Limits | None = None,
    approver: Approver | None = None,
    on_event: Listener | None = None,
) -> Run:
    """Run a JavaScript program in local V8, with no model.

    Args:
        code: The program. It calls `await tools.name({...})`, and emits with `text(value)`.
        tools: Functions, plain or made with `ptc.tool`. The program may call a plain one.
        inputs: Values for the program's global `inputs`. They are recorded. The hosted runtime has none.
        keep: Whether to keep the run in the store as it goes.
        limits: A `ptc.Limits`.
        approver: `f(call) -> bool`, to decide on approvals instead of pausing.
        on_event: `f(event)`, called on the run's event loop as things happen.
    """
    options = RunOptions(tools=tools, keep=keep, limits=limits, approver=approver, on_event=on_event)
    return LAUNCHER.block(prepare_execute(code, inputs, options))


@named_options()
async def aexecute(
    code: str,
    *,
    tools: Tools | None = None,
    inputs: Mapping[str, Any] | None = None,
    keep: bool = False,
    limits: Limits | None = None,
    approver: Approver | None = None,
    on_event: Listener | None = None,
) -> Run:
    """Do what `execute` does, on the caller's event loop. A plain `def` tool blocks that loop meanwhile."""
    options = RunOptions(tools=tools, keep=keep, limits=limits, approver=approver, on_event=on_event)
    return await LAUNCHER.wait(prepare_execute(code, inputs, options))
