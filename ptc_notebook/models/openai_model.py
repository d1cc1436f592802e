"""`OpenAIModel`: OpenAI, or any server that speaks one of its two APIs."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import functools
import os
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any, Literal

from ptc_notebook.models import chat_api, responses_api
from ptc_notebook.models.base import TRANSPORT_SETTINGS, Model, Request, Respond, Response, model_failure
from ptc_notebook.models.drafts import Drafts
from ptc_notebook.models.prices import Prices, check_prices, estimate
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.setup import ModelInfo
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import valid_json

if TYPE_CHECKING:
    from openai import AsyncOpenAI, OpenAI


class OpenAIModel(Model):
    """A model behind the `openai` client.

    Args:
        name: The model, as the server knows it.
        api: "responses", or "chat" for Chat Completions, which Ollama, vLLM and llama.cpp serve.
        programs: How it sends a program on the local route: as a "tool" call, or as a fenced block in the
            "text" of its reply, which suits small models.
        base_url: The server; by default OPENAI_BASE_URL, or OpenAI. With one, a key is optional.
        api_key: By default OPENAI_API_KEY.
        client: An `OpenAI` or `AsyncOpenAI` of your own, in place of `base_url` and `api_key`.
        stream: False for a server that cannot stream.
        max_retries: After a 429, a 5xx or a failed connection. The hosted route never retries.
        prices: US dollars for a million tokens, as `{"input": 1.25, "cached": 0.125, "output": 10}`, in
            place of the prices that `genai-prices` has for `name`.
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
        max_retries: int = 3,
        prices: Prices | None = None,
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise ConfigError(f'A model needs a name, such as "gpt-5.6", not {name!r}.')
        if api not in ("responses", "chat"):
            raise ConfigError(f'api must be "responses" or "chat", not {api!r}.')
        if programs not in ("tool", "text"):
            raise ConfigError(f'programs must be "tool" or "text", not {programs!r}.')
        if client is not None and (base_url or api_key):
            raise ConfigError("A client has its own base_url and api_key. Pass the client, or those two.")
        if base_url is not None and not str(base_url).startswith(("http://", "https://")):
            raise ConfigError('base_url must be a whole address, such as "http://localhost:11434/v1".')
        if not isinstance(max_retries, int) or max_retries < 0:
            raise ConfigError(f"max_retries must be a whole number, not {max_retries!r}.")
        if prices is not None:
            check_prices(prices)
        own_endpoint = bool(base_url or api_key or client)
        self.info = ModelInfo(name=name, api=api, programs=programs, own_endpoint=own_endpoint)
        self._base_url, self._api_key, self._client = base_url, api_key, client
        self._stream, self._max_retries, self._prices = stream, max_retries, prices

    @property
    def name(self) -> str:
        return self.info.name

    def __repr__(self) -> str:
        return f"OpenAIModel({self.name!r}, api={self.info.api!r}, programs={self.info.programs!r})"

    def check(self) -> None:
        if self._client is None and not self._key():
            raise ConfigError(
                f"There is no key for {self.name}. Set OPENAI_API_KEY; or use a local server with "
                'ptc.OpenAIModel(name, api="chat", base_url=...); or try ptc.ScriptedModel, '
                "which needs neither."
            )
        # Imported here, on the caller's thread, where the second that it takes can be interrupted.
        import openai

        if not isinstance(self._client, openai.OpenAI | openai.AsyncOpenAI | None):
            raise ConfigError(f"client must be an openai.OpenAI or AsyncOpenAI, not {self._client!r:.80}.")

    def _key(self) -> str | None:
        # The client insists on a key, which a local server does not have.
        return self._api_key or os.environ.get("OPENAI_API_KEY") or ("none" if self._base_url else None)

    @contextlib.asynccontextmanager
    async def connect(self, record: Record) -> AsyncIterator[Respond]:
        import openai

        # The client's own retries are off: it cannot know that a hosted request may have run a program.
        if self._client is not None:
            yield functools.partial(self._respond, self._client.with_options(max_retries=0))
            return
        async with openai.AsyncOpenAI(api_key=self._key(), base_url=self._base_url, max_retries=0) as client:
            yield functools.partial(self._respond, client)

    async def _respond(self, client: OpenAI | AsyncOpenAI, request: Request, drafts: Drafts) -> Response:
        retries = 0
        while True:
            response, wait = await self._attempt(client, request, drafts, retries)
            if wait is None or not request.may_retry or retries == self._max_retries:
                break
            await asyncio.sleep(wait)
            retries += 1
        response.retries = retries
        if response.tokens is not None:
            cost = estimate(self.name, response.tokens, self._prices)
            response.tokens = dataclasses.replace(response.tokens, cost=cost)
        return response

    async def _attempt(
        self, client: OpenAI | AsyncOpenAI, request: Request, drafts: Drafts, retries: int
    ) -> tuple[Response, float | None]:
        """The response, and how long to wait if it is worth asking again."""
        from ptc_notebook.models import request_errors, transport

        api = chat_api if self.info.api == "chat" else responses_api
        reader, midway = api.StreamReader(drafts), False

        def feed(event: dict[str, Any]) -> None:
            nonlocal midway
            midway = True
            reader.feed(event)

        try:
            arguments = self._arguments(request, api.body_of(request, self._stream))
            whole = await transport.send(client, self.info.api, arguments, feed)
            response: Response = reader.response() if whole is None else api.response_of(whole)
            response.items = [dict(item) for item in valid_json(response.items)]
        except Exception as error:
            failure = model_failure(request_errors.describe(error, client, midway=midway))
            wait = None if midway else request_errors.wait_before_retry(error, retries)
            return Response(error=failure, cause=error), wait
        return response, None

    def _arguments(self, request: Request, body: dict[str, Any]) -> dict[str, Any]:
        """All goes in `extra_body`, which the client sends as it is, without walking every item."""
        settings = dict(request.settings)
        arguments = {name: settings.pop(name) for name in TRANSPORT_SETTINGS & settings.keys()}
        extra = settings.pop("extra_body", None) or {}
        arguments |= {"model": self.name, "stream": self._stream, "extra_body": body | settings | extra}
        return arguments | {"messages": []} if self.info.api == "chat" else arguments
