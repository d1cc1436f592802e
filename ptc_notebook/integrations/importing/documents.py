"""Define the two forms that a log passes through: JSON documents, and exchanges with a model."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import pydantic

from ptc_notebook.models.base import Response
from ptc_notebook.record.errors import ConfigError, Failure
from ptc_notebook.record.setup import Item
from ptc_notebook.tools.schemas import describe_errors

ENDING = "ptc_notebook.ending"
"""The type of a document that says which calls an Agents SDK run left waiting for approval."""
CUT_SHORT = "ptc_notebook.cut_short"
"""The type of a document that stands for a last line that was still being written, and says its `problem`."""


class Document(NamedTuple):
    """One JSON object of a log."""

    value: dict[str, Any]
    place: str
    """What an error calls it, such as "log.jsonl, line 3"."""
    container: object
    """The same for the documents of one list, or the lines of one file."""


class LeftOut(dict[str, str]):
    """Each kind of thing that could not be imported, with the first place that holds one."""

    def add(self, what: str, place: str) -> None:
        self.setdefault(what, place)

    def extend(self, other: LeftOut) -> None:
        for what, place in other.items():
            self.setdefault(what, place)

    def lines(self) -> tuple[str, ...]:
        return tuple(
            f"{what} (first at {place.replace('The source', 'the source', 1)})"
            for what, place in self.items()
        )


@dataclass(slots=True)
class Exchange:
    """A request, a response or both, in the same terms whichever API was logged."""

    place: str
    form: Literal["request", "follow_up", "list", "loose"] | None = None
    """What `items` are: the whole conversation so far, what is new to a stored conversation, a list
    that begins with a prompt, or any other items. It is None where there is only a response or an error."""
    items: list[Item] = field(default_factory=list)
    response: Response | None = None
    outputs: list[Item] = field(default_factory=list)
    """Results of the response's calls that a trace has, and that no later request may hold."""
    error: Failure | None = None
    pending: list[str] | None = None
    model: str | None = None
    instructions: str | None = None
    definitions: list[dict[str, Any]] = field(default_factory=list)
    left_out: LeftOut = field(default_factory=LeftOut)
    conversation_id: str | None = None
    request_id: str | int | None = None
    previous_response_id: str | None = None
    follows_in_trace: bool = False
    """Its trace has an earlier request, so a reply that it quotes is counted there, or was no request."""

    def leave_out(self, what: str) -> None:
        self.left_out.add(what, self.place)

    def take_reply(self, reply: Exchange) -> None:
        """Join a request to the response or the error that was logged apart from it."""
        self.response, self.error = reply.response, reply.error
        self.model = reply.model or self.model
        self.instructions = self.instructions or reply.instructions
        self.definitions += reply.definitions
        self.left_out.extend(reply.left_out)


@contextlib.contextmanager
def shaped_as(api: str, place: str) -> Iterator[None]:
    """Turn a missing or wrong field, within the block, into an error that names it and its place."""
    try:
        yield
    except ConfigError:
        raise
    except pydantic.ValidationError as error:
        raise ConfigError(
            f"{place} does not have the shape of {api}: {describe_errors(error)}.", code="malformed-log"
        ) from None
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ConfigError(
            f"{place} does not have the shape of {api}: {error!r:.200}.", code="malformed-log"
        ) from None
