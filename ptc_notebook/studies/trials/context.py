"""Tell tools, guardrails, approvers, users and graders which trial they serve."""

from __future__ import annotations

import contextvars
from typing import TYPE_CHECKING, Any

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.tools.capture import current_call

if TYPE_CHECKING:
    from ptc_notebook.studies.cases.case import Case


class TrialContext:
    """The trial that is running or being graded.

    Attributes:
        case: Its `ptc.Case`.
        arm: The name of its arm or version, such as "v2".
        repeat: Its repeat, from 1.
    """

    def __init__(self, case: Case, arm: str, repeat: int, state: Any = None) -> None:
        self.case, self.arm, self.repeat, self._state = case, arm, repeat, state
        self._used_by: set[str | None] = set()

    @property
    def state(self) -> Any:
        """What `setup=` gave for this trial, or None without it."""
        # A check replays only the writes that reached for the state.
        call = current_call()
        self._used_by.add(call.id if call else None)
        return self._state

    def __repr__(self) -> str:
        return f"<Trial of {self.case!r:.80} in {self.arm}, repeat {self.repeat}>"


CURRENT: contextvars.ContextVar[TrialContext | None] = contextvars.ContextVar("ptc_trial", default=None)


def current_trial() -> TrialContext:
    """Return the trial that the calling tool, guardrail, approver, user or grader serves."""
    if (trial := CURRENT.get()) is None:
        raise ConfigError(
            "There is no trial here. ptc.current_trial() works in the tools, guardrails, approvers, users "
            "and graders of ptc.evaluate, ptc.compare and ptc.optimize. Give the study setup= for a state.",
            code="no-trial",
        )
    return trial
