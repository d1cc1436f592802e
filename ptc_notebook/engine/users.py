"""Get the user's next line in a conversation: from a list, a function, or a model that plays the part."""

from __future__ import annotations

import dataclasses
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from ptc_notebook.engine import prompts
from ptc_notebook.models.asking import ask
from ptc_notebook.models.base import TRANSPORT_SETTINGS, Model, Request
from ptc_notebook.record import secrets
from ptc_notebook.record.errors import ConfigError, Failure
from ptc_notebook.record.events import TurnFinished, UserSpoke
from ptc_notebook.record.items import assistant_message, refusal_in, user_message
from ptc_notebook.record.setup import STOP_WORD, Setup, UserSpec
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import valid_unicode
from ptc_notebook.tools.threads import CallerThread, Interrupted
from ptc_notebook.tools.tracebacks import summary, where_raised


@dataclasses.dataclass(frozen=True)
class ModelUser:
    """A model that plays the user. `ptc.User` checks the arguments of one."""

    instructions: str
    model: Model
    stop: str
    settings: Mapping[str, Any]


UserFunction = Callable[[list[dict[str, str]]], str | Awaitable[str | None] | None]
UserOption = Sequence[str] | UserFunction | ModelUser
Heard = tuple[UserSpoke, BaseException | None]
"""The user's turn, without its time, and the exception behind its error."""


def user_from(given: object) -> UserOption | None:
    """Check the `user` of a run or a case. Lines come back as a list, and no lines as None."""
    if given is None or isinstance(given, ModelUser) or callable(given):
        return given
    if not isinstance(given, list | tuple) or not all(isinstance(x, str) and x.strip() for x in given):
        raise ConfigError(
            'user must be a list of lines, such as ["It is order 7.", "Yes."], a function of the messages, '
            f"or ptc.User(instructions, model=...); not {given!r:.80}.",
            code="bad-user",
        )
    return [valid_unicode(line) for line in given] or None


def spec_of(user: UserOption | None) -> UserSpec | None:
    """Return what a saved run keeps of a user."""
    if isinstance(user, ModelUser):
        settings = {name: value for name, value in user.settings.items() if name not in TRANSPORT_SETTINGS}
        saved, info = secrets.without_secrets(settings), user.model.info
        if saved != {name: value for name, value in user.settings.items() if name != "timeout"}:
            info = dataclasses.replace(info, own_endpoint=True)  # Rebuilt by name, it would send less.
        return UserSpec(instructions=user.instructions, model=info, stop=user.stop, settings=saved)
    if callable(user):
        return UserSpec(function=getattr(user, "__name__", type(user).__name__))
    return None if user is None else UserSpec(lines=tuple(user))


async def hear(user: UserOption, record: Record, caller_thread: CallerThread) -> Heard:
    """Ask `user` to answer the model's last reply."""
    if isinstance(user, ModelUser):
        return await _ask_model(user, record)
    if not callable(user):
        said = sum(bool(turn.items) for turn in record.user_turns)
        return _turn(user[said] if said < len(user) else ""), None
    try:
        line = await caller_thread.callback(user, record.messages)
        if not isinstance(line, str | None):
            raise TypeError(f"it must return the user's line, or None to end, not {line!r:.80}.")
    except Interrupted:
        raise
    except Exception as error:
        message = f"The user function raised {summary(error)}\n{where_raised(error)}".strip()
        return UserSpoke(at=0, error=_failure(message)), error
    return _turn(valid_unicode(line or "")), None


def _turn(line: str, stop: str = STOP_WORD) -> UserSpoke:
    if stop in line or not line.strip():
        return UserSpoke(at=0, last_words=line.replace(stop, "").strip())
    return UserSpoke(at=0, items=(user_message(line),))


def _failure(message: str) -> Failure:
    return Failure("user", secrets.clean(valid_unicode(message)), transient=True)


async def _ask_model(user: ModelUser, record: Record) -> Heard:
    # The model that plays the user is the assistant of its own conversation, so the roles swap.
    swapped = [
        assistant_message(turn.text) if turn.role == "user" else user_message(turn.text)
        for turn in record.spoken
        if turn.text
    ]
    # A script finds its place from the responses that it has given.
    own_side = Record(Setup.new(mode="run", route="direct", model=user.model.info))
    own_side.turns += (
        TurnFinished(at=0, response_id=t.response_id, error=t.error) for t in record.user_turns
    )
    request = Request(
        instructions=prompts.play_the_user(user.instructions, user.stop),
        items=[user_message(prompts.GREETING), *swapped],  # Some APIs refuse to begin with the assistant.
        settings=dict(user.settings),
        record=own_side,
    )
    response = await ask(user.model, request)
    line = response.text.strip()
    problem = response.error or refusal_in(response.items) or (None if line else "Its reply is empty.")
    turn = _turn(line, user.stop)
    if problem:
        turn = UserSpoke(at=0, error=_failure(f"The model that plays the user failed. {problem}"))
    turn.response_id, turn.model = response.id, response.model
    turn.tokens, turn.retries, turn.requested = response.tokens, response.retries, True
    return turn, response.cause
