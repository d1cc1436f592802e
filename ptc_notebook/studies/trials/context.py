"""Tell tools, guardrails, approvers, users and graders which trial they serve."""

from __future__ import annotations

import contextlib
import contextvars
import copy
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.tools.capture import current_call

if TYPE_CHECKING:
    from ptc_notebook.studies.cases.case import Case


class TrialContext:
    """The trial that is running, being checked or being graded.

    Attributes:
        arm: The name of its arm or version, such as "v2".
        repeat: Its repeat, from 1.
    """

    def __init__(self, case: Case, arm: str, repeat: int, state: Any = None) -> None:
        self._case, self.arm, self.repeat, self._state = case, arm, repeat, state
        self.asked_by: set[str | None] = set()
        """The calls that asked for the trial, so that their results are not another trial's."""
        self.used_by: set[str | None] = set()
        """The calls that used the state. A check replays no other write."""

    @cached_property
    def case(self) -> Case:
        """Its `ptc.Case`, with a copy of `data`, which a set-up may take as its state and change."""
        if self._case.data is None:
            return self._case
        case = copy.copy(self._case)
        case.data = copy.deepcopy(case.data)
        return case

    @property
    def state(self) -> Any:
        """What `setup=` gave for this trial, or None without it."""
        self.used_by.add(_call_id())
        return self._state

    def set_state(self, state: Any) -> None:
        self._state = state

    @contextlib.contextmanager
    def as_current(self) -> Iterator[None]:
        token = CURRENT.set(self)
        try:
            yield
        finally:
            with contextlib.suppress(ValueError):  # An abandoned coroutine is closed in another context.
                CURRENT.reset(token)

    def __repr__(self) -> str:
        return f"<Trial of {self._case!r:.80} in {self.arm}, repeat {self.repeat}>"


CURRENT: contextvars.ContextVar[TrialContext | None] = contextvars.ContextVar("ptc_trial", default=None)


def _call_id() -> str | None:
    return call.id if (call := current_call()) else None


def current_trial() -> TrialContext:
    """Return the trial that the calling tool, guardrail, approver, user or grader serves.

    It has the trial's `case`, `arm`, `repeat` and `state`. Outside a trial, raise `ConfigError`.
    """
    if (trial := CURRENT.get()) is None:
        raise ConfigError(
            "There is no trial here. ptc.current_trial() works in the tools, guardrails, approvers, users "
            "and graders of ptc.evaluate, ptc.compare and ptc.optimize. To use such a tool outside a study, "
            "make it a method: evaluate with tools_from(Shop) and setup=, and run with tools_from(a_shop).",
            code="no-trial",
        )
    trial.asked_by.add(_call_id())
    return trial
