"""Check a set-up before anything is sent or run. Each check raises `ConfigError`."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

from ptc_notebook.engine.routes import PROGRAMMATIC, DirectRoute, for_programs, is_api_search, route_of
from ptc_notebook.engine.routes import ROUTES as ROUTES
from ptc_notebook.models.base import TRANSPORT_SETTINGS, Model
from ptc_notebook.models.openai_model import OpenAIModel
from ptc_notebook.record import secrets
from ptc_notebook.record.errors import ConfigError, did_you_mean
from ptc_notebook.record.items import PROGRAM_TOOL
from ptc_notebook.record.searches import SEARCH_TOOL
from ptc_notebook.record.setup import Route, Setup
from ptc_notebook.record.text import shorten, valid_json, valid_unicode
from ptc_notebook.tools.encoding import InvalidResult, encode

_OWNED = {
    "tools": "Pass tools=.",
    "tool_choice": "Pass tool_choice=.",
    "model": "Pass model=.",
    "instructions": "Pass instructions=.",
    "store": "Pass store=.",
    "stream": "Use OpenAIModel(stream=...).",
    **dict.fromkeys(["input", "messages"], "Pass a prompt, and after= to continue a run."),
    **dict.fromkeys(["previous_response_id", "conversation"], "Pass after= to continue a run."),
    "background": "A run waits for each response.",
}


def model_from(model: Model | str | None) -> Model:
    if model is None:
        raise ConfigError(
            'No model was given. Pass model="gpt-5.6", a ptc.OpenAIModel, a ptc.ProviderModel, or a '
            "ptc.ScriptedModel, which needs no key. In a notebook, set %config PTC.model.",
            code="no-model",
        )
    if not isinstance(model, Model | str):
        raise ConfigError(
            "model must be a name, a ptc.OpenAIModel, a ptc.ProviderModel, a ptc.ScriptedModel or a "
            f"ptc.Model of your own, not {model!r:.80}.",
            code="bad-model",
        )
    return OpenAIModel(model) if isinstance(model, str) else model


def check_model(model: Model, setup: Setup) -> None:
    """Check that the model has its key, and takes these settings and tool names."""
    route = route_of(setup)
    offered = setup.tools if route.hosted else route.direct_tools()
    names = [tool.name if route.hosted else tool.full_name for tool in offered if tool.kind != "hosted"]
    model.check(names, setup.settings)


def text_from(text: object, what: str) -> str:
    if not isinstance(text, str):
        raise ConfigError(f"The {what} must be a string, not {text!r:.80}.", code="not-text")
    return valid_unicode(text)


def inputs_from(inputs: Mapping[str, Any] | None) -> bytes | None:
    if inputs is None:
        return None
    if not isinstance(inputs, Mapping) or not all(isinstance(name, str) for name in inputs):
        raise ConfigError(
            f'inputs must map names to values, as in {{"sku": "dock"}}, not {inputs!r:.80}.',
            code="bad-inputs",
        )
    try:
        return encode(dict(inputs))
    except InvalidResult as error:
        raise ConfigError(
            f"A program cannot be given these inputs: {error}".replace("result.", "inputs."),
            code="bad-inputs",
        ) from None


def split_settings(settings: Mapping[str, Any] | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split settings into those that are recorded, and those that are only sent, such as credentials."""
    if not isinstance(settings, Mapping | None):
        raise ConfigError(
            f'settings must be a dict, such as {{"temperature": 0}}, not {settings!r:.80}.',
            code="bad-settings",
        )
    body = dict(settings or {})
    transport = {name: body.pop(name) for name in TRANSPORT_SETTINGS & body.keys()}
    for name in "extra_body", "extra_headers", "extra_query":
        if not isinstance(given := (body | transport).get(name), Mapping | None):
            raise ConfigError(
                f"{name} in settings must be a dict, not a {type(given).__name__}.", code="bad-settings"
            )
    for name in [*body, *(body.get("extra_body") or ())]:
        if name in _OWNED:
            raise ConfigError(
                f"settings cannot hold `{name}`, which the run sets itself. {_OWNED[name]}",
                code="reserved-setting",
            )
    secrets.register_headers(transport.get("extra_headers"))
    secrets.register_headers(transport.get("extra_query"))  # An api-version is no credential.
    body = _plain(body, "settings")
    kept = secrets.without_secrets(body)
    return kept, transport | {name: value for name, value in body.items() if kept.get(name) != value}


def unsaved_names(transport: Mapping[str, Any]) -> tuple[str, ...]:
    """Name the settings, of those that are only sent, without which a request would differ."""
    return tuple(sorted(name for name, value in transport.items() if value and name != "timeout"))


def tool_choice_from(choice: str | Mapping[str, Any] | None) -> str | dict[str, Any] | None:
    """Check `tool_choice`, and reduce a dict that only names the program or a function to that name."""
    if isinstance(choice, str | None):
        return choice
    if not isinstance(choice, Mapping) or "type" not in choice:
        raise ConfigError(
            f'tool_choice must be "{PROGRAMMATIC}", "auto", "required", "none" or a tool\'s name.',
            code="bad-tool-choice",
        )
    if choice["type"] == PROGRAMMATIC:
        return PROGRAMMATIC
    named = choice["type"] in ("function", "custom")
    return (
        str(choice.get(choice["type"], choice).get("name")) if named else _plain(dict(choice), "tool_choice")
    )


def _plain(value: dict[str, Any], what: str) -> dict[str, Any]:
    try:
        return dict(valid_json(value))
    except (TypeError, ValueError) as error:
        raise ConfigError(f"{what} must hold only JSON values: {error}.", code="not-json") from None


def route_from(route: Route) -> Route:
    if str(route) not in ROUTES:
        near = did_you_mean(str(route), ROUTES)
        raise ConfigError(
            f'route must be "local", "hosted" or "direct", not {route!r}.{near}', code="unknown-route"
        )
    return route


def check_setup(setup: Setup) -> None:
    route = route_of(setup)
    if not (setup.prompt or "").strip():
        raise ConfigError(
            "The prompt is empty. Write the question that the model should answer.", code="no-prompt"
        )
    if route.hosted and route.chat:
        other = "is not OpenAI's" if setup.model and setup.model.provider else "uses Chat Completions"
        raise ConfigError(
            f'The hosted route needs the Responses API, and this model {other}. Use route="local".',
            code="needs-responses-api",
        )
    if route.hosted and setup.review:
        raise ConfigError(
            "review=True needs the local route, since the hosted runtime gives a program's output straight "
            'to the model. Use route="local", or leave it out.',
            code="review-needs-local",
        )
    if route.runs_programs_here and any(tool.full_name == PROGRAM_TOOL for tool in route.direct_tools()):
        raise ConfigError(
            f"The local route has its own tool called {PROGRAM_TOOL}. Give yours another name.",
            code="reserved-name",
        )
    check_hosted_tools(setup)
    _check_search(setup, route)
    api_may_add = route.hosted and (
        "prompt" in setup.settings or any(tool.defer_loading or is_api_search(tool) for tool in setup.tools)
    )
    if route.has_programs and not for_programs(setup.tools) and not api_may_add:
        names = shorten(", ".join(tool.full_name for tool in setup.tools), 200)
        fix = (
            f'Only the model may call {names}. Give one allowed_callers=["programmatic"], '
            "or --callers programmatic under %%ptc_tool"
            if names
            else 'Pass one marked @ptc.tool(allowed_callers=["programmatic"]), or define one under %%ptc_tool'
        )
        raise ConfigError(
            f'No tool can be called from a program. {fix}; or use route="direct".',
            code="no-programmatic-tool",
        )
    _check_tool_choice(setup, route)


def check_hosted_tools(setup: Setup) -> None:
    route = route_of(setup)
    for tool in setup.tools:
        if tool.kind == "hosted" and tool.full_name in setup.stop_after:
            raise ConfigError(
                f"stop_after cannot name {tool.name}, which runs at OpenAI in the middle of a response. "
                "Name a tool of your own; for an MCP server, use interop.from_mcp.",
                code="hosted-tool-in-stop-after",
            )
        if tool.kind != "hosted" or is_api_search(tool):
            continue
        if route.chat:
            raise ConfigError(
                f"{tool.name} runs at OpenAI, which needs the Responses API, and this model uses Chat "
                "Completions. Use a Responses model; or, for an MCP server, interop.from_mcp.",
                code="needs-responses-api",
            )
        if route.runs_programs_here and "programmatic" in tool.allowed_callers:
            raise ConfigError(
                f"{tool.name} runs at OpenAI, so a local program cannot call it. Give it "
                'allowed_callers=["direct"], or use route="hosted"; or, for an MCP server, interop.from_mcp.',
                code="hosted-tool-in-program",
            )


def _check_search(setup: Setup, route: DirectRoute) -> None:
    findable = any(tool.defer_loading or tool.namespace for tool in setup.tools)
    if any(map(is_api_search, setup.tools)) and not findable and "prompt" not in setup.settings:
        raise ConfigError(
            "Tool search has nothing to find. Give some tools defer_loading=True, or take the search out.",
            code="nothing-to-search",
        )
    if route.offers_search and any(tool.full_name == SEARCH_TOOL for tool in setup.tools):
        raise ConfigError(
            f"Deferred tools are found through {SEARCH_TOOL}. Give your tool another name.",
            code="reserved-name",
        )


def _check_tool_choice(setup: Setup, route: DirectRoute) -> None:
    choice = setup.tool_choice
    direct = [tool.full_name for tool in route.direct_tools(setup.history)]
    direct += [SEARCH_TOOL] if route.offers_search else []
    if not isinstance(choice, str) or choice in ("auto", "none", *direct):
        return
    if choice in (PROGRAMMATIC, "required"):
        if not route.has_programs and (choice == PROGRAMMATIC or not direct):
            lacks = "runs no program" if choice == PROGRAMMATIC else "has no tools"
            raise ConfigError(
                f'tool_choice="{choice}" cannot be met: this direct run {lacks}. Leave it out.',
                code="tool-choice-unmet",
            )
    elif any(tool.full_name == choice for tool in route.direct_tools()):
        raise ConfigError(
            f'tool_choice="{choice}" cannot be met: that tool is deferred, and no search has loaded it. '
            "Leave out its defer_loading, or the tool_choice.",
            code="tool-choice-unmet",
        )
    elif any(tool.full_name == choice for tool in setup.tools):
        raise ConfigError(
            f'tool_choice="{choice}" cannot be met: only a program can call that tool. '
            f'Use tool_choice="{PROGRAMMATIC}", or add "direct" to its allowed_callers.',
            code="tool-choice-unmet",
        )
    else:
        near = did_you_mean(choice, [PROGRAMMATIC, "auto", "none", "required", *direct])
        raise ConfigError(
            f'tool_choice="{choice}" is not a tool, "{PROGRAMMATIC}", "auto", "required" or "none".{near}',
            code="bad-tool-choice",
        )


def warn_of_unverified_outputs(setup: Setup) -> None:
    loose = [t.full_name for t in for_programs(setup.tools) if t.output_schema and not t.strict_output]
    if loose and route_of(setup).hosted:
        warnings.warn(
            f"The output schema of {', '.join(loose)} is not a strict object, "
            "the only shape known to work on "
            "the hosted runtime. Return a pydantic model, a dataclass or a TypedDict to be sure.",
            stacklevel=5,
        )
