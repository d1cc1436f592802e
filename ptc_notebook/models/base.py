"""What the engine asks of a model, and what it gets back."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any

from ptc_notebook.models.drafts import Drafts
from ptc_notebook.record.errors import Failure
from ptc_notebook.record.setup import Item, ModelInfo
from ptc_notebook.record.state import Record
from ptc_notebook.record.usage import Tokens

TRANSPORT_SETTINGS = frozenset({"extra_headers", "extra_query", "timeout"})
"""The settings that go to the client and not in the body. They can hold secrets, so none is saved."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """In the shapes of the Responses API."""

    items: Sequence[Item]
    """The whole conversation."""
    instructions: str | None = None
    tools: Sequence[dict[str, Any]] = ()
    tool_choice: str | dict[str, Any] | None = None
    store: bool = False
    stored: tuple[str, int] | None = None
    """A stored response, and how many of `items` it already holds."""
    settings: dict[str, Any] = field(default_factory=dict)
    may_retry: bool = True


@dataclass(slots=True, kw_only=True)
class Response:
    id: str | None = None
    items: list[Item] = field(default_factory=list)
    tokens: Tokens | None = None
    """None when no response came."""
    retries: int = 0
    error: Failure | None = None
    """Why none of `items` may be acted on."""
    cause: BaseException | None = None


Respond = Callable[[Request, Drafts], Awaitable[Response]]


class Model(ABC):
    info: ModelInfo

    def check(self) -> None:  # noqa: B027 (most models have nothing to check)
        """Raises `ConfigError` if it could not take a request."""

    @abstractmethod
    def connect(self, record: Record) -> AbstractAsyncContextManager[Respond]:
        """Holds what one run needs, on that run's event loop."""


def tokens_in(document: dict[str, Any], given: str, written: str) -> Tokens:
    """A reply's usage. The two APIs differ only in their names for what was `given` and `written`."""
    usage = document.get("usage") or {}
    of_input, of_output = (usage.get(f"{name}_details") or {} for name in (given, written))
    return Tokens(
        input_tokens=usage.get(given),
        cached_tokens=of_input.get("cached_tokens"),
        cache_write_tokens=of_input.get("cache_write_tokens"),
        output_tokens=usage.get(written),
        reasoning_tokens=of_output.get("reasoning_tokens"),
        total_tokens=usage.get("total_tokens"),
    )


def model_failure(message: str) -> Failure:
    return Failure("model", message)


def cut_off(reason: str) -> Failure:
    fix = "Raise that limit in `settings`, or ask for less." if "token" in reason else "Rephrase the prompt."
    return model_failure(f"The model's reply was cut off ({reason}), so nothing of it ran. {fix}")


BROKEN_STREAM = model_failure("The reply was cut off before its end, so nothing of it ran. Try again.")
