"""Reach Claude, Gemini and the other providers that pydantic-ai knows."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from ptc_notebook.extras import importing_for
from ptc_notebook.models import quirks
from ptc_notebook.models.base import Model, Request, Response, check_base_url
from ptc_notebook.models.prices import Prices
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.setup import ModelInfo

if TYPE_CHECKING:
    import pydantic_ai.models

_EXAMPLE = '"anthropic:claude-sonnet-4-6" or "google:gemini-3.8-flash"'
_LONGEST_NAME = {"anthropic": 128, "google": 128, "google-cloud": 128, "bedrock": 64, "openai-chat": 64}


class ProviderModel(Model):
    """A model reached through its provider's own API, by way of pydantic-ai.

    It serves the local and direct routes. A run's `settings` are those of pydantic-ai's `ModelSettings`.

    Args:
        model: "provider:name", such as "anthropic:claude-sonnet-4-6", or a pydantic-ai model object.
        programs: How it sends a program on the local route: as a "tool" call, or as a fenced block in the
            "text" of its reply.
        base_url: The server, if it is not the provider's own. With one, a key is optional.
        api_key: By default the provider's variable, such as ANTHROPIC_API_KEY, is read for each request.
        stream: False asks for each reply whole. Claude's is then whole only under a modest `max_tokens`.
        timeout: How many seconds to wait for a reply, or for the next piece of one that streams. By default
            the client's own limit holds.
        max_retries: How often to repeat a request after a 408, 429, 5xx, timeout or failed connection.
        prices: US dollars for a million tokens, as `{"input": 3, "cached": 0.3, "output": 15}`, in place of
            the prices that `genai-prices` lists.
    """

    def __init__(
        self,
        model: str | pydantic_ai.models.Model,
        *,
        programs: Literal["tool", "text"] = "tool",
        base_url: str | None = None,
        api_key: str | None = None,
        stream: bool = True,
        timeout: float | None = None,
        max_retries: int = 3,
        prices: Prices | None = None,
    ) -> None:
        check_base_url(base_url)
        given = {"base_url": base_url, "api_key": api_key}
        self._model, self._stream = model, stream
        self._options = {option: str(value) for option, value in given.items() if value}
        if isinstance(model, str):
            self._provider, _, self.name = model.partition(":")
        else:
            self._provider, self.name = (getattr(model, part, "") for part in ("system", "model_name"))
            if self._options:
                raise ConfigError(
                    "A model object has its own base_url and api_key. Pass it, or those two.",
                    code="client-and-endpoint",
                )
        if not (self._provider and self.name):
            raise ConfigError(
                f"ProviderModel needs a provider and a name, such as {_EXAMPLE}, or a pydantic-ai model "
                f"object; not {model!r:.80}.",
                code="bad-model-name",
            )
        self.programs, self.timeout, self.max_retries, self.prices = programs, timeout, max_retries, prices
        self._check_options()
        self.info = ModelInfo(
            name=self.name,
            api="chat",
            programs=programs,
            provider=self._provider,
            own_endpoint=bool(self._options) or not isinstance(model, str),
        )

    def __repr__(self) -> str:
        return f"ProviderModel({f'{self._provider}:{self.name}'!r}, programs={self.programs!r})"

    @property
    def address(self) -> str | None:  # type: ignore[override]
        if not isinstance(self._model, str):
            return self._model.base_url
        # The client would say, but it cannot be built without a key, and a stored study opens with none.
        prefix = self._family.upper()
        named = (n for n in sorted(os.environ) if n.startswith(prefix) and n.endswith(("_URL", "_ENDPOINT")))
        return self._options.get("base_url") or next((os.environ[name] for name in named), None)

    def renamed(self, name: str, *, programs: Literal["tool", "text"] | None = None) -> Model:
        if not isinstance(self._model, str):
            return super().renamed(name, programs=programs)
        return ProviderModel(
            f"{self._provider}:{name}",
            programs=programs or self.programs,
            base_url=self._options.get("base_url"),
            api_key=self._options.get("api_key"),
            stream=self._stream,
            timeout=self.timeout,
            max_retries=self.max_retries,
            prices=self.prices if name == self.name else None,
        )

    def check(self, tool_names: Sequence[str] = (), settings: Iterable[str] = ()) -> None:
        # Imported here, on the caller's thread, where the seconds that it takes can be interrupted.
        with importing_for(f"ProviderModel for {self._provider}", self._requirement()):
            from ptc_notebook.models import clients, provider_api

            if isinstance(self._model, str):
                provider_api.check_builds(self._model, tuple(self._options.items()), clients.environment())
        provider_api.check_settings(settings)
        if longest := _LONGEST_NAME.get(self._provider):
            own_address = "base_url" in self._options or not isinstance(self._model, str)
            quirks.check_tool_names(tool_names, longest, self._provider, own_address=own_address)

    async def respond(self, request: Request) -> Response:
        from ptc_notebook.models import clients, provider_api

        model = given = self._model
        if isinstance(given, str):
            model = await clients.shared_client(
                (ProviderModel, given, *self._options.items()),
                lambda pool: provider_api.build(given, self._options, pool),
            )
        assert not isinstance(model, str)
        return await provider_api.send(model, request, stream=self._stream, timeout=self.timeout)

    def request_body(self, request: Request) -> dict[str, Any]:
        with importing_for(f"ProviderModel for {self._provider}", self._requirement()):
            from ptc_notebook.models import provider_api

        if self._provider not in provider_api.TAKE_OUR_POOL or not isinstance(self._model, str):
            return super().request_body(request)
        return provider_api.request_body(self._model, request, stream=self._stream)

    def _requirement(self) -> str:
        if self._family in ("anthropic", "google"):
            return f"ptc-notebook[{self._family}]"
        has_extra = self._family in ("bedrock", "cohere", "groq", "huggingface", "mistral", "xai")
        return f"pydantic-ai-slim[{self._family if has_extra else 'openai'}]"

    @property
    def _family(self) -> str:
        return self._provider.partition("-")[0]

    def _advice(self, status: int | None) -> str | None:
        variable = f"{self._family.upper()}_API_KEY"
        return {
            None: "Check the model's name, its address and `settings`.",
            401: f"Check {variable}, or the model's api_key.",
            404: "Check the model's name and base_url. For Anthropic and Google it ends before /v1.",
        }.get(status)

    def _keys(self) -> Iterable[str | None]:
        provider = getattr(self._model, "provider", None)
        client = getattr(provider, "client", None)
        # Google's client keeps its key one level down.
        holders = (client, getattr(client, "_api_client", None))
        return self._options.get("api_key"), *(getattr(holder, "api_key", None) for holder in holders)
