"""Define `Model`, which turns a `Request` into a `Response`."""

from __future__ import annotations

import functools
import inspect
import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from ptc_notebook.models.chat_messages import messages_from
from ptc_notebook.models.drafts import Drafts
from ptc_notebook.models.prices import Prices, check_prices
from ptc_notebook.record.errors import ConfigError, Failure
from ptc_notebook.record.items import assistant_message, function_call, reply_text
from ptc_notebook.record.setup import Item, ModelInfo, Schema
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import valid_unicode
from ptc_notebook.record.usage import Tokens

TRANSPORT_SETTINGS = frozenset({"extra_headers", "extra_query", "timeout"})
"""Settings that go to the client and not in the body. They can hold secrets, so none is saved."""
OWN_PROVIDER = "custom"
"""A record's name for the provider of a model that the user wrote."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """All that a model needs to write its next reply.

    Attributes:
        instructions: The system prompt, if there is one.
        tools: The functions that the model may call, each a dict with `name`, `description` and
            `parameters`. On the local route the first takes a program, unless `programs` is "text".
        tool_choice: None, "auto", "none", "required", or `{"type": "function", "name": ...}`.
        settings: The `settings` of the run.
        output_schema: The JSON Schema of the run's `output_type`. The instructions already ask for it.
    """

    instructions: str | None = None
    tools: Sequence[dict[str, Any]] = ()
    tool_choice: str | dict[str, Any] | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    output_schema: Schema | None = None

    # The fields below are for this package's own models.
    items: Sequence[Item]
    """The whole conversation, in the shapes of the Responses API."""
    store: bool = False
    stored: tuple[str, int] | None = None
    """The id of a stored response, and how many of `items` it already holds."""
    may_retry: bool = True
    record: Record = field(repr=False)
    """The run so far, from which a script or a cassette finds its place."""
    drafts: Drafts = field(default_factory=Drafts, repr=False)

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The whole conversation as Chat Completions messages, with the instructions first."""
        return messages_from(self.instructions, self.items)

    def show(self, text: str) -> None:
        """Show the next piece of the reply's `text` in the live view, and restart the `timeout`."""
        self.drafts.text(text)


@dataclass(slots=True, init=False)
class Response:
    """One reply of a model.

    Args:
        text: What the model said. With no call and no program, this is the run's answer.
        calls: The functions that it calls, each as `(name, arguments)`, with a dict or JSON text.
        input_tokens: How many tokens it read, if that is known.
        output_tokens: How many tokens it wrote, if that is known.
        cut_off: Whether it stopped at its limit on tokens. Nothing of such a reply runs.
        model: The model's name as the server reported it, if it did.

    The other arguments are for this package's own models.
    """

    id: str | None
    items: list[Item]
    tokens: Tokens | None
    """None when no response came."""
    error: Failure | None
    """Why none of `items` may be acted on."""
    model: str | None
    cause: BaseException | None
    service_tier: str | None
    retries: int

    def __init__(
        self,
        text: str | None = None,
        *,
        calls: Iterable[tuple[str, Mapping[str, Any] | str]] = (),
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cut_off: bool = False,
        model: str | None = None,
        id: str | None = None,
        items: Iterable[Item] = (),
        tokens: Tokens | None = None,
        error: Failure | None = None,
        cause: BaseException | None = None,
        service_tier: str | None = None,
        retries: int = 0,
    ) -> None:
        if not isinstance(text, str | None):
            raise TypeError(f"the text of a Response must be a string, not {text!r:.80}")
        self.items = [*items, *([assistant_message(text)] if text else ())]
        self.items += [call_from(name, arguments) for name, arguments in calls]
        if input_tokens is not None and output_tokens is not None:
            read, written = int(input_tokens), int(output_tokens)
            tokens = Tokens(input_tokens=read, output_tokens=written, total_tokens=read + written)
        self.error = reply_cut_off(TOKEN_LIMIT) if cut_off else error
        self.model = valid_unicode(model) if isinstance(model, str) and model else None
        self.id, self.tokens, self.cause = id, tokens, cause
        self.service_tier, self.retries = service_tier, retries

    @property
    def text(self) -> str:
        """All that the model said."""
        return reply_text(self.items)


# Inside `Model`, the plain names mean its own two attributes.
_Request: TypeAlias = Request
_Response: TypeAlias = Response


class Model(ABC):
    """The base class of every model. A model of your own defines `respond`, and may set these.

    Attributes:
        name: The name in views, saved runs and price lists. By default it is the name of the class.
        programs: How the model sends a program on the local route: as a "tool" call, or as a fenced `js`
            block in the "text" of its reply, which suits small models.
        timeout: How many seconds to wait for a reply, or for the next piece of one that streams.
        max_retries: How often to repeat a request after a 408, 429, 5xx, timeout or failed connection.
        prices: US dollars for a million tokens, as `{"input": 1.25, "cached": 0.125, "output": 10}`, in
            place of the prices that `genai-prices` lists for `name`.
        address: The server's base URL, if there is one. An evaluation's version keeps a digest of it.
    """

    Request: TypeAlias = _Request
    Response: TypeAlias = _Response

    name: str
    programs: Literal["tool", "text"] = "tool"
    timeout: float | None = None
    max_retries: int = 3
    prices: Prices | None = None
    address: str | None = None

    @abstractmethod
    async def respond(self, request: Request) -> Response | str:
        """Ask the model for one reply, and return a `Model.Response` or just the reply's text.

        An exception fails the run, which can then be resumed. The request is first repeated if the exception
        is a `TimeoutError` or a `ConnectionError`, or has a `status_code` of 408, 429 or 5xx.

        Args:
            request: A `Model.Request`. Runs that share the model call this at the same time.
        """

    @functools.cached_property
    def info(self) -> ModelInfo:
        """What a saved run keeps of the model."""
        self._check_options()
        name = getattr(self, "name", None) or type(self).__name__
        return ModelInfo(
            name=name, api="chat", programs=self.programs, provider=OWN_PROVIDER, own_endpoint=True
        )

    def check(self, tool_names: Sequence[str] = (), settings: Iterable[str] = ()) -> None:
        """Raise `ConfigError` if the model could not take a request with these tools and settings."""
        if not inspect.iscoroutinefunction(inspect.unwrap(self.respond)):
            raise ConfigError(
                f"{type(self).__name__}.respond must be an `async def`. "
                "Call blocking code from it with `await asyncio.to_thread(function, ...)`.",
                code="respond-not-async",
            )

    def renamed(self, name: str, *, programs: Literal["tool", "text"] | None = None) -> Model:
        """Return the model called `name` on the same server, with this one's key and client settings.

        Raises:
            ConfigError: If only the user's code knows what a name stands for, as in a subclass.
        """
        if (name, programs or self.programs) == (self.info.name, self.programs):
            return self
        raise ConfigError(
            f"{type(self).__name__} cannot be made into the model {name}. Pass that model itself.",
            code="model-not-rebuildable",
        )

    def request_body(self, request: Request) -> dict[str, Any]:
        """Return the JSON body that `request` is sent as, without sending it. It needs no key."""
        raise ConfigError(
            f"{self.info.name} has no request body that can be shown. Use an OpenAIModel, or a "
            "ProviderModel for Anthropic or Google.",
            code="no-request-body",
        )

    def _check_options(self) -> None:
        if self.programs not in ("tool", "text"):
            raise ConfigError(
                f'programs must be "tool" or "text", not {self.programs!r}.', code="bad-programs"
            )
        if not isinstance(self.max_retries, int) or self.max_retries < 0:
            raise ConfigError(
                f"max_retries must be a whole number, not {self.max_retries!r}.", code="bad-max-retries"
            )
        if self.timeout is not None and not (isinstance(self.timeout, int | float) and self.timeout > 0):
            raise ConfigError(
                f"timeout must be a number of seconds above 0, or None, not {self.timeout!r}.",
                code="bad-timeout",
            )
        if self.prices is not None:
            check_prices(self.prices)

    def _advice(self, status: int | None) -> str | None:
        """Return the model's own fix for an HTTP status, or with None for a reply that made no sense."""
        return None

    def _keys(self) -> Iterable[str | None]:
        """Return the model's own secrets, which must stay out of a saved error."""
        return ()


def check_base_url(base_url: str | None) -> None:
    if base_url is not None and not str(base_url).startswith(("http://", "https://")):
        raise ConfigError(
            'base_url must be a whole address, such as "http://localhost:11434/v1".', code="bad-base-url"
        )


def call_from(name: str, arguments: Any, call_id: str | None = None) -> Item:
    """Return the item for a call. A call that has no id is given one."""
    text = arguments if isinstance(arguments, str) and arguments else json.dumps(arguments or {})
    return function_call(call_id or f"call_{secrets.token_hex(8)}", name, text)


def model_failure(message: str) -> Failure:
    return Failure("model", message)


TOKEN_LIMIT = "the limit on output tokens"
CONTENT_FILTER = "a content filter"
SERVER_FAULT = "a fault in the server"
SERVER_STOP = "the server stopped it and gave no reason"


def reply_cut_off(reason: str) -> Failure:
    """Return the failure for a reply that the server ended early, for the given `reason`."""
    fix = "Raise that limit in `settings`, or ask for less." if "token" in reason else "Rephrase the prompt."
    if (transient := reason == SERVER_FAULT) or reason == SERVER_STOP:
        fix = "Resume the run to try again."
    message = f"The model's reply was cut off ({reason}), so nothing of it ran. {fix}"
    return Failure("model", message, transient=transient, cut_off=True)


BROKEN_STREAM = Failure(
    "model",
    "The reply was cut off before its end, so nothing of it ran. Try again.",
    transient=True,
    cut_off=True,
)
