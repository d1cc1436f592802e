"""Define `User`, a model that plays the person in a conversation."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from ptc_notebook.api import checks
from ptc_notebook.engine.users import ModelUser, UserOption, spec_of
from ptc_notebook.engine.users import user_from as user_from
from ptc_notebook.models.base import Model
from ptc_notebook.models.restoring import model_from_info
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.setup import STOP_WORD, Setup
from ptc_notebook.record.text import shorten


class User(ModelUser):
    """A model that plays the user. It sees the spoken turns, and no call, program or result.

    Args:
        instructions: Who it is and what it wants, such as "You want to cancel order 7, if that is free."
        model: The model that plays the part: a name or a model object.
        stop: The word with which it ends the conversation.
        settings: Further parameters of its API, such as `{"temperature": 0}`.
    """

    def __init__(
        self,
        instructions: str,
        model: Model | str | None = None,
        *,
        stop: str = STOP_WORD,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        instructions, stop = (
            checks.text_from(instructions, "instructions"),
            checks.text_from(stop, "stop word"),
        )
        if not (instructions.strip() and stop.strip()):
            raise ConfigError("A User's instructions and its stop word cannot be empty.", code="bad-user")
        if model is None:
            raise ConfigError(
                "A User needs its own model, so that every version meets the same person: "
                'User(instructions, model="...").',
                code="no-model",
            )
        body, transport = checks.split_settings(settings)
        super().__init__(instructions, checks.model_from(model), stop, body | transport)

    def __repr__(self) -> str:
        return f"User({shorten(self.instructions, 80)!r}, model={self.model.info.name!r})"


def describe_user(user: UserOption | None) -> Any:
    """Return a user as JSON for a key: its lines as a list, or an object for a function or a `User`.

    A function and a script are code, which this does not cover.
    """
    spec = spec_of(user)
    if spec is None or spec.lines:
        return spec and list(spec.lines)
    described = dataclasses.asdict(spec) | {"model": spec.model and list(spec.model.kind)}
    return {name: value for name, value in described.items() if value}


def user_to_resume_with(setup: Setup, own: UserOption | None, given: object) -> UserOption | None:
    """Return the user that a run goes on with: the one given, its own, or one rebuilt from its record."""
    spec, user = setup.user, user_from(given) or own
    if spec is None:
        if user is not None:
            raise ConfigError(
                "This run has no user. Resume it without one, and then continue it with after= and user=.",
                code="user-changed",
            )
        return None
    if user is None and spec.model and (spec.model.name_is_enough or setup.played):
        if setup.played:  # The cassette speaks for it.
            return None
        user = User(spec.instructions, model_from_info(spec.model), stop=spec.stop, settings=spec.settings)
    user = user or list(spec.lines)
    if not user:
        what = f"The function {spec.function}" if spec.function else "The model that plays the user"
        raise ConfigError(
            f"{what} is not saved with a run. Pass it again, in user= (--user).", code="user-not-saved"
        )
    if isinstance(user, list) and tuple(user) != spec.lines:
        raise ConfigError(
            "These are not the lines that the run began with. Leave out user=, or pass a function.",
            code="user-changed",
        )
    if isinstance(user, ModelUser) and not setup.played:
        user.model.check((), user.settings)
    return user
