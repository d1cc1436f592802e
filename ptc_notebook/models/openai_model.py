"""Reach OpenAI, or any server that speaks one of its two APIs."""

from __future__ import annotations

import copy
import dataclasses
import os
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from ptc_notebook.models import chat_api, quirks, responses_api
from ptc_notebook.models.base import TRANSPORT_SETTINGS, Model, Request, Response, check_base_url
from ptc_notebook.models.failures import ReplyError
from ptc_notebook.models.prices import Prices
from ptc_notebook.record import secrets
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.setup import ModelInfo

if TYPE_CHECKING:
    from openai import AsyncOpenAI, OpenAI

_OPENAI = "https://api.openai.com/v1"
_LONGEST_NAME = {"chat": (64, "Chat Completions"), "responses": (128, "the Responses API")}
_PROVIDER_OF_NAME = {"claude": "anthropic", "gemini": "google"}
_PREFIXED = re.compile(r"(anthropic|google(-cloud)?|bedrock|groq|cohere|xai|openrouter|openai):.")
_ADVICE = {
    None: "Check the model's base_url and api.",
    401: "Check OPENAI_API_KEY, or the model's api_key.",
    404: 'Check the name of the model and base_url. A server without the Responses API needs api="chat".',
}


class OpenAIModel(Model):
    """A model reached through the `openai` client.

    Args:
        name: The model, as the server knows it.
        api: "responses", or "chat" for Chat Completions, which Ollama, vLLM and llama.cpp serve.
        programs: How it sends a program on the local route: as a "tool" call, or as a fenced block in the
            "text" of its reply, which suits small models.
        base_url: The server; by default OPENAI_BASE_URL, or OpenAI. With one, a key is optional.
        api_key: By default OPENAI_API_KEY, which is read for each request.
        client: An `OpenAI` or `AsyncOpenAI` of your own, in place of `base_url` and `api_key`.
        stream: False for a server that cannot stream.
        timeout: How many seconds to wait for a reply, or for the next piece of one that streams. By default
            the client's own limit holds, which is ten minutes.
        max_retries: How often to repeat a request after a 408, 429, 5xx, timeout or failed connection. The
            hosted route never repeats one.
        prices: US dollars for a million tokens, as `{"input": 1.25, "cached": 0.125, "output": 10}`, in
            place of the prices that `genai-prices` lists for `name`.
    """

    def __init__(
        self,
        name: str,
        *,
        api: Literal["responses", "chat"] = "responses",
        programs: Literal["tool", "text"] = "tool",
        base_url: str | None = None,
        api_key: str | None = None,
        client: OpenAI | AsyncOpenAI | None = None,
        stream: bool = True,
        timeout: float | None = None,
        max_retries: int = 3,
        prices: Prices | None = None,
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise ConfigError(
                f'A model needs a name, such as "gpt-5.6", not {name!r}.', code="bad-model-name"
            )
        if api not in ("responses", "chat"):
            raise ConfigError(f'api must be "responses" or "chat", not {api!r}.', code="bad-api")
        if client is not None and (base_url or api_key):
            raise ConfigError(
                "A client has its own base_url and api_key. Pass the client, or those two.",
                code="client-and-endpoint",
            )
        check_base_url(base_url)
        self.name, self.programs = name, programs
        self.timeout, self.max_retries, self.prices = timeout, max_retries, prices
        self._check_options()
        own_endpoint = bool(base_url or api_key or client)
        self.info = ModelInfo(name=name, api=api, programs=programs, own_endpoint=own_endpoint)
        self._base_url, self._api_key, self._client, self._stream = base_url, api_key, client, stream

    def __repr__(self) -> str:
        return f"OpenAIModel({self.name!r}, api={self.info.api!r}, programs={self.programs!r})"

    @property
    def address(self) -> str:  # type: ignore[override]
        own = self._base_url or getattr(self._client, "base_url", None)
        return str(own or os.environ.get("OPENAI_BASE_URL") or _OPENAI).rstrip("/")

    def renamed(self, name: str, *, programs: Literal["tool", "text"] | None = None) -> OpenAIModel:
        twin = copy.copy(self)
        twin.name, twin.programs = name, programs or self.programs
        twin.prices = self.prices if name == self.name else None
        twin.info = dataclasses.replace(self.info, name=name, programs=twin.programs)
        return twin

    def check(self, tool_names: Sequence[str] = (), settings: Iterable[str] = ()) -> None:
        if self._client is None and not self._key():
            advice = self._other_provider() or (
                'Or use a local server with ptc.OpenAIModel(name, api="chat", base_url=...); '
                "or try ptc.ScriptedModel, which needs neither."
            )
            raise ConfigError(f"There is no key for {self.name}. Set OPENAI_API_KEY. {advice}", code="no-key")
        # Imported here, on the caller's thread, where the second that it takes can be interrupted.
        import openai

        if not isinstance(self._client, openai.OpenAI | openai.AsyncOpenAI | None):
            raise ConfigError(
                f"client must be an openai.OpenAI or AsyncOpenAI, not {self._client!r:.80}.",
                code="bad-client",
            )
        own_address = bool(self._base_url or self._client) and not quirks.is_openai(self.address)
        quirks.check_tool_names(tool_names, *_LONGEST_NAME[self.info.api], own_address=own_address)

    async def respond(self, request: Request) -> Response:
        from ptc_notebook.models import transport

        api = self._api
        reader = api.StreamReader(request.drafts)

        def feed(event: dict[str, Any]) -> None:
            request.drafts.progress()
            reader.feed(event)

        whole = await transport.send(await self._connected(), self.info.api, self._arguments(request), feed)
        if whole is not None and whole.get("error") and "output" not in whole:
            raise ReplyError(whole["error"])
        response: Response = reader.response() if whole is None else api.response_of(whole)
        return response

    @property
    def _api(self) -> Any:
        return chat_api if self.info.api == "chat" else responses_api

    def request_body(self, request: Request) -> dict[str, Any]:
        body = {"model": self.name, "stream": self._stream, **self._api.body_of(request, self._stream)}
        if request.output_schema is not None and self._takes_output_schema(request):
            body |= self._api.answer_format(request.output_schema)
        settings = {name: value for name, value in request.settings.items() if name not in TRANSPORT_SETTINGS}
        extra = settings.pop("extra_body", None) or {}
        for name, value in [*settings.items(), *extra.items()]:
            # These hold a field of ours, such as the answer's format, beside the user's.
            shared = name in ("text", "stream_options") and isinstance(value, dict)
            body[name] = (body.get(name) or {}) | value if shared else value
        return body

    def _takes_output_schema(self, request: Request) -> bool:
        """Say whether to send the schema. Another server may hold calls to it too, so that none fits."""
        is_object = (request.output_schema or {}).get("type") == "object"
        may_write_program = request.drafts.fenced or request.record.setup.route == "hosted"
        return is_object and quirks.is_openai(self.address) and not may_write_program

    async def _connected(self) -> OpenAI | AsyncOpenAI:
        import openai

        from ptc_notebook.models.clients import shared_client

        # The client's own retries are off: it cannot know that a hosted request may have run a program.
        if self._client is not None:
            return self._client.with_options(max_retries=0)
        key, address = self._key(), self._base_url
        return await shared_client(
            (OpenAIModel, key, str(address)),
            lambda pool: openai.AsyncOpenAI(api_key=key, base_url=address, max_retries=0, http_client=pool),
        )

    def _key(self) -> str | None:
        # The client insists on a key, which a local server does not have.
        return self._api_key or os.environ.get("OPENAI_API_KEY") or ("none" if self._base_url else None)

    def _arguments(self, request: Request) -> dict[str, Any]:
        """Put the body in `extra_body`, which the client sends as it is, without walking every item."""
        arguments: dict[str, Any] = {} if self.timeout is None else {"timeout": self.timeout}
        arguments |= {name: request.settings[name] for name in TRANSPORT_SETTINGS & request.settings.keys()}
        arguments |= {"model": self.name, "stream": self._stream, "extra_body": self.request_body(request)}
        return arguments | {"messages": []} if self.info.api == "chat" else arguments

    def _other_provider(self) -> str | None:
        """Suggest `ProviderModel` for a name that OpenAI does not serve."""
        provider = _PROVIDER_OF_NAME.get(re.split(r"[^a-z]", self.name.lower())[0])
        name = self.name if _PREFIXED.match(self.name) else provider and f"{provider}:{self.name}"
        return name and f'If you meant its own provider, use ptc.ProviderModel("{name}").'

    def _advice(self, status: int | None) -> str | None:
        hint = self._other_provider() if status in (400, 401, 404) else None
        return " ".join(filter(None, (_ADVICE.get(status), hint))) or None

    def _keys(self) -> Iterable[str | None]:
        headers = getattr(self._client, "default_headers", {})
        sent = (value for name, value in headers.items() if secrets.names_a_secret(name, str(value)))
        return self._api_key, getattr(self._client, "api_key", None), *sent
