"""This module makes one request through `pydantic_ai.direct`. It is imported only when that is used."""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
import pkgutil
from collections.abc import Hashable, Iterable
from typing import Any

from pydantic_ai import direct, exceptions, models, providers
from pydantic_ai import messages as ai
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from ptc_notebook.models import provider_messages, quirks
from ptc_notebook.models.base import BROKEN_STREAM, Request, Response, reply_cut_off
from ptc_notebook.models.drafts import Drafts
from ptc_notebook.record.errors import ConfigError, did_you_mean
from ptc_notebook.record.setup import Schema
from ptc_notebook.record.usage import Tokens

_SETTING_PREFIXES = tuple(f"{module.name}_" for module in pkgutil.iter_modules(models.__path__))
_TAKE_OUR_POOL = ("anthropic", "google")


def build(name: str, options: dict[str, str], pool: Any = None) -> models.Model:
    """This returns the pydantic-ai model called `name`. `options` are its `api_key` and `base_url`."""

    def make_provider(prefix: str) -> providers.Provider[Any]:
        shared = {"http_client": pool} if pool is not None and prefix in _TAKE_OUR_POOL else {}
        if prefix.startswith("gateway/") and not options:
            return providers.infer_provider(prefix)
        kind = providers.infer_provider_class(prefix)
        for option in options.keys() - inspect.signature(kind).parameters.keys():
            raise ConfigError(f"it takes no {option}. Pass ProviderModel a pydantic-ai model object.")
        # The clients insist on a key, which a local server does not have.
        keyless = "base_url" in options and not kind.credential_from_env()
        try:
            return kind(**({"api_key": "none"} if keyless else {}) | options | shared)
        except exceptions.UserError:
            if options or kind.credential_from_env() or not kind.credential_env_vars:
                raise
            raise ConfigError(
                f"it has no key. Set {kind.credential_env_vars[0]}, or pass api_key=."
            ) from None

    try:
        return models.infer_model(name, make_provider)
    except (exceptions.UserError, ValueError) as error:
        raise ConfigError(f"{name} cannot be used: {error}") from None


@functools.lru_cache(maxsize=16)
def check_builds(name: str, options: tuple[tuple[str, str], ...], environment: Hashable) -> None:
    """A missing key or package shows when the model is built, which is too slow to do for every trial."""
    build(name, dict(options))


def check_settings(names: Iterable[str]) -> None:
    """This refuses a setting that pydantic-ai would ignore without a word."""
    known = ModelSettings.__annotations__.keys() - {"max_retries"}
    for name in names:
        if name not in known and not name.startswith(_SETTING_PREFIXES):
            raise ConfigError(
                f"ProviderModel has no setting `{name}`.{did_you_mean(name, known)} It takes those of "
                'pydantic-ai\'s ModelSettings. Fields of the API itself go in settings={"extra_body": {...}}.'
            )


async def send(model: models.Model, request: Request, *, stream: bool, timeout: float | None) -> Response:
    # As pydantic-ai's own agent does, this renews a client whose event loop has closed.
    getattr(model, "_refresh_http_client", lambda: None)()
    messages = provider_messages.messages_from(request.items)
    options: dict[str, Any] = {
        "model_settings": _settings(model, request, timeout),
        "model_request_parameters": _parameters(model, request),
    }
    if not (stream and _can_stream(model)):
        return _response_of(await direct.model_request(model, messages, **options))
    async with direct.model_request_stream(model, messages, **options) as events:
        names: dict[int, str] = {}
        async for event in events:
            _show(event, names, request.drafts)
        return _response_of(events.get())


def _can_stream(model: models.Model) -> bool:
    """Some models cannot, such as Cohere's, and neither can one that wraps or falls back on such a model."""
    inner = [model.wrapped] if isinstance(model, WrapperModel) else getattr(model, "models", ())
    has_method = type(model).request_stream is not models.Model.request_stream
    return has_method and getattr(model, "stream_function", True) is not None and all(map(_can_stream, inner))


def _settings(model: models.Model, request: Request, timeout: float | None) -> dict[str, Any]:
    settings: dict[str, Any] = {} if timeout is None else {"timeout": timeout}
    is_claude = model.system == "anthropic" or "claude" in model.model_name
    if is_claude and "cache" not in (model.settings or {}):
        # The declarations and instructions recur in every request. The rest is often read only once.
        settings["cache"] = {"messages": False}
    if request.tools and (choice := request.tool_choice):
        settings["tool_choice"] = [choice["name"]] if isinstance(choice, dict) else choice
    # The client's own retries would be hidden from the run.
    return settings | request.settings | {"max_retries": 0}


def _parameters(model: models.Model, request: Request) -> models.ModelRequestParameters:
    parameters = models.ModelRequestParameters(
        function_tools=[
            ToolDefinition(
                name=t["name"], description=t["description"], parameters_json_schema=t["parameters"]
            )
            for t in request.tools
        ],
        instruction_parts=[ai.InstructionPart(request.instructions)] if request.instructions else None,
    )
    if request.output_schema is not None and _takes_output_schema(model, request, request.output_schema):
        parameters.output_mode = "native"
        parameters.output_object = OutputObjectDefinition(request.output_schema, name="answer")
    return parameters


def _takes_output_schema(model: models.Model, request: Request, schema: Schema) -> bool:
    """Claude and recent Gemini models can still call tools while their answer is held to a schema."""
    if model.system not in ("anthropic", "google") or request.drafts.fenced or request.tool_choice:
        return False
    beside_tools = model.system == "anthropic" or model.profile.get("google_supports_tool_combination")
    supported = model.profile.get("supports_json_schema_output") and (beside_tools or not request.tools)
    return bool(supported) and schema.get("type") == "object" and _is_plain(schema)


def _is_plain(schema: Schema) -> bool:
    """Claude closes every object, and limits references, unions and optional fields."""
    if schema.get("type") == "array":
        return isinstance(schema.get("items"), dict) and _is_plain(schema["items"])
    if schema.get("type") == "object":
        fields = schema.get("properties") or {}
        closed = fields and not schema.get("additionalProperties")
        return bool(closed and fields.keys() == set(schema.get("required", ()))) and all(
            map(_is_plain, fields.values())
        )
    return isinstance(schema.get("type"), str)


def _show(event: ai.ModelResponseStreamEvent, names: dict[int, str], drafts: Drafts) -> None:
    drafts.progress()
    match event:
        case ai.PartStartEvent(part=ai.TextPart(content=text)):
            drafts.text(text)
        case ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=text)):
            drafts.text(text)
        case ai.PartStartEvent(index=index, part=ai.ToolCallPart(tool_name=name, args=arguments)):
            names[index] = name
            drafts.arguments(index, name, _as_text(arguments))
        case ai.PartDeltaEvent(index=index, delta=ai.ToolCallPartDelta(args_delta=arguments)):
            drafts.arguments(index, names.get(index), _as_text(arguments))


def _as_text(arguments: object) -> str:
    return json.dumps(arguments) if arguments and isinstance(arguments, dict) else str(arguments or "")


def _response_of(reply: ai.ModelResponse) -> Response:
    if reply.state != "complete":
        return Response(error=BROKEN_STREAM)
    reason = quirks.CUT_OFF_REASONS.get(str(reply.finish_reason))
    if reply.finish_reason == "error":  # Here it is the model's own fault, such as a malformed call.
        reason = str((reply.provider_details or {}).get("finish_reason", "an error"))
    return Response(
        id=reply.provider_response_id,
        model=reply.model_name,
        items=provider_messages.items_from(reply),
        tokens=_tokens(reply),
        error=reply_cut_off(reason) if reason else None,
    )


def _tokens(reply: ai.ModelResponse) -> Tokens:
    usage = reply.usage
    if (
        usage.unmeasured_requests or not usage.total_tokens
    ):  # pydantic-ai gives zero for what it was not told.
        return Tokens()
    cost = None
    with contextlib.suppress(LookupError, ValueError):  # The model is not listed.
        cost = float(reply.cost().total_price)
    return Tokens(
        input_tokens=usage.input_tokens,
        cached_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
        reasoning_tokens=usage.output_reasoning_tokens or None,
        total_tokens=usage.total_tokens,
        cost=cost,
    )
