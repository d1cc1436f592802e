"""Make one request through `pydantic_ai.direct`. It is imported only when that is used."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import functools
import inspect
import json
import pkgutil
from collections.abc import Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx2
from pydantic_ai import direct, exceptions, models, providers
from pydantic_ai import messages as ai
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from ptc_notebook.models import provider_messages, quirks
from ptc_notebook.models.base import BROKEN_STREAM, Request, Response, reply_cut_off
from ptc_notebook.models.drafts import Drafts
from ptc_notebook.models.failures import Kind, RequestError
from ptc_notebook.record.errors import ConfigError, did_you_mean
from ptc_notebook.record.setup import Schema
from ptc_notebook.record.usage import Tokens, add_up

_SETTING_PREFIXES = tuple(f"{module.name}_" for module in pkgutil.iter_modules(models.__path__))
TAKE_OUR_POOL = ("anthropic", "google")
_MOST_PAUSES = 10
_KINDS: dict[type[Exception], Kind] = {
    exceptions.ModelAuthenticationError: "bad-key",  # Gemini refuses a key with a 400.
    exceptions.ModelQuotaExceededError: "spent",
    exceptions.ModelTimeoutError: "timeout",
    exceptions.ModelConnectionError: "connection",
}


def build(name: str, options: dict[str, str], pool: Any = None) -> models.Model:
    """Return the pydantic-ai model called `name`. `options` are its `api_key` and `base_url`."""

    def make_provider(prefix: str) -> providers.Provider[Any]:
        shared = {"http_client": pool} if pool is not None and prefix in TAKE_OUR_POOL else {}
        if prefix.startswith("gateway/") and not options:
            return providers.infer_provider(prefix)
        kind = providers.infer_provider_class(prefix)
        for option in options.keys() - inspect.signature(kind).parameters.keys():
            raise ConfigError(
                f"it takes no {option}. Pass ProviderModel a pydantic-ai model object.",
                code="provider-option",
            )
        # The clients insist on a key, which a local server does not have.
        keyless = "base_url" in options and not kind.credential_from_env()
        try:
            return kind(**({"api_key": "none"} if keyless else {}) | options | shared)
        except exceptions.UserError:
            if options or kind.credential_from_env() or not kind.credential_env_vars:
                raise
            raise ConfigError(
                f"it has no key. Set {kind.credential_env_vars[0]}, or pass api_key=.", code="no-key"
            ) from None

    try:
        return models.infer_model(name, make_provider)
    except (exceptions.UserError, ValueError) as error:
        raise ConfigError(
            f"{name} cannot be used: {error}", code=getattr(error, "code", None) or "bad-provider"
        ) from None


@functools.lru_cache(maxsize=16)
def check_builds(name: str, options: tuple[tuple[str, str], ...], environment: Hashable) -> None:
    """Build the model once, to show a missing key or package. That is too slow for every trial."""
    build(name, dict(options))


def check_settings(names: Iterable[str]) -> None:
    """Refuse a setting that pydantic-ai would ignore without a word."""
    known = ModelSettings.__annotations__.keys() - {"max_retries"}
    for name in names:
        if name not in known and not name.startswith(_SETTING_PREFIXES):
            raise ConfigError(
                f"ProviderModel has no setting `{name}`.{did_you_mean(name, known)} It takes those of "
                "pydantic-ai's ModelSettings. The API's own fields go in settings={\"extra_body\": {...}}.",
                code="unknown-setting",
            )


async def send(model: models.Model, request: Request, *, stream: bool, timeout: float | None) -> Response:
    model._refresh_http_client()  # A client may outlive its event loop.
    messages = provider_messages.messages_from(request.items)
    options: dict[str, Any] = {
        "model_settings": _settings(model, request, timeout),
        "model_request_parameters": _parameters(model, request),
    }
    replies: list[ai.ModelResponse] = []
    try:
        # Claude pauses a long turn of its own tools, and goes on when it is sent what it has written.
        while not replies or (_finish_reason(replies[-1]) == "pause_turn" and len(replies) <= _MOST_PAUSES):
            drafts = request.drafts if stream and _can_stream(model) else None
            replies.append(await _reply(model, [*messages, *replies], options, drafts))
            request.drafts.progress()
    except (exceptions.ModelAPIError, exceptions.FallbackExceptionGroup) as error:
        raise _translated(error) from error
    return _response_of(replies)


async def _reply(
    model: models.Model, messages: list[ai.ModelMessage], options: dict[str, Any], drafts: Drafts | None
) -> ai.ModelResponse:
    if drafts is None:
        return await direct.model_request(model, messages, **options)
    async with direct.model_request_stream(model, messages, **options) as events:
        names: dict[int, str] = {}
        async for event in events:
            _show(event, names, drafts)
        return events.get()


def _translated(error: Exception) -> RequestError:
    while isinstance(error, ExceptionGroup):  # Of a model's fallbacks, the last had the last word.
        error = error.exceptions[-1]
    if isinstance(error, exceptions.ModelFeatureUnsupportedError):
        message = str(error)
        if error.feature == "tool_choice":
            message = (
                f"{error.model_name} cannot be forced to call a tool, at least with these settings. "
                "Leave out tool_choice, and ask for the call in the instructions."
            )
        return RequestError("unsupported", message=message)
    kind = next((kind for base, kind in _KINDS.items() if isinstance(error, base)), None)
    if kind == "bad-key" and getattr(error, "status_code", None) == 403:
        kind = None  # The key is good, but may not use this model.
    return RequestError(kind, retry_after=getattr(error, "retry_after", None))


def request_body(name: str, request: Request, *, stream: bool) -> dict[str, Any]:
    """Return what the provider's real client sends, caught by a transport that reaches no network."""
    sent: list[bytes] = []

    def catch(outgoing: httpx2.Request) -> httpx2.Response:
        sent.append(outgoing.read())
        return httpx2.Response(400, json={"error": {"message": "Not sent."}})

    async def attempt() -> None:
        async with httpx2.AsyncClient(transport=httpx2.MockTransport(catch), timeout=None) as pool:
            await send(build(name, {"api_key": "none"}, pool), request, stream=stream, timeout=None)

    with ThreadPoolExecutor(1) as thread:  # The caller's thread may be running an event loop.
        error = thread.submit(asyncio.run, attempt()).exception()
    if not sent:
        raise ConfigError(f"{name} cannot take this request: {error}", code="no-request-body") from error
    return dict(json.loads(sent[0]))


def _can_stream(model: models.Model) -> bool:
    """Say whether the model can stream, with all that it wraps or falls back on. Cohere's cannot."""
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
    """Say whether the model can still call tools while its answer is held to `schema`."""
    if model.system not in ("anthropic", "google") or request.drafts.fenced or request.tool_choice:
        return False
    beside_tools = model.system == "anthropic" or model.profile.get("google_supports_tool_combination")
    supported = model.profile.get("supports_json_schema_output") and (beside_tools or not request.tools)
    return bool(supported) and schema.get("type") == "object" and _is_plain(schema)


def _is_plain(schema: Schema) -> bool:
    """Say whether Claude takes the schema unchanged: no open object, reference, union or optional field."""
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


def _finish_reason(reply: ai.ModelResponse) -> str:
    """Return the provider's own word for why the reply ended."""
    return str((reply.provider_details or {}).get("finish_reason", ""))


def _response_of(replies: list[ai.ModelResponse]) -> Response:
    last, own_reason = replies[-1], _finish_reason(replies[-1])
    if last.state != "complete" and own_reason != "pause_turn":
        return Response(error=BROKEN_STREAM)
    # pydantic-ai has no word of its own for Gemini's OTHER.
    reason = quirks.CUT_OFF_REASONS.get(str(last.finish_reason or own_reason).lower())
    if last.finish_reason == "error":  # Here it is the model's own fault, such as a malformed call.
        reason = own_reason or "an error"
    if own_reason == "pause_turn":
        reason = f"it paused more than {_MOST_PAUSES} times"
    total = add_up(list(map(_tokens, replies)), turns=0, requests=0, retries=0)
    return Response(
        id=last.provider_response_id,
        model=last.model_name,
        items=[item for reply in replies for item in provider_messages.items_from(reply)],
        tokens=Tokens(**{field.name: getattr(total, field.name) for field in dataclasses.fields(Tokens)}),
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
