"""Cut conversations into stretches: requests in a row that one program could replace."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from ptc_notebook.forecasting.conversations import Conversation, LoggedCall, Origin, Request


@dataclass(eq=False, slots=True)
class Stretch:
    conversation: Conversation
    requests: list[Request]

    @property
    def saved(self) -> list[Request]:
        """The requests that could go. The first stays, to write the program."""
        return self.requests[1:]

    @property
    def calls(self) -> list[LoggedCall]:
        return [call for request in self.requests for call in request.calls]

    def knew(self, origin: Origin) -> bool:
        """Return whether the value was there when the stretch began, so that a program could be given it."""
        return origin.call is None or origin.call.request < self.requests[0].index


def stretches_in(conversation: Conversation, writes: Collection[str]) -> Iterator[Stretch]:
    current = None
    for request in conversation.requests:
        only_reads = (
            request.calls and not request.has_program and all(c.tool not in writes for c in request.calls)
        )
        speaks = request.follows_user or request.said
        if current and only_reads and not speaks and all(_adds_nothing(c, current) for c in request.calls):
            current.requests.append(request)
            continue
        if current and current.saved:
            yield current
        current = Stretch(conversation, [request]) if only_reads else None
    if current and current.saved:
        yield current


def _adds_nothing(call: LoggedCall, stretch: Stretch) -> bool:
    # No path leads a program to a value in the middle of a text.
    kinds = [
        {each.source.kind for each in argument.origins if stretch.knew(each) or each.source.kind != "text"}
        for argument in call.arguments
    ]
    # A constant is a setting beside a known value. Words that stand alone were the model's own idea.
    is_own_idea = all(each == {"constant"} for each in kinds) and any(
        argument.value and isinstance(argument.value, str) for argument in call.arguments
    )
    return all(kinds) and not is_own_idea
