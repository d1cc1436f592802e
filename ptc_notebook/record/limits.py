"""Define what one run and each of its programs may use."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields

from ptc_notebook.record.errors import ConfigError, Failure


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """The bounds of a run. A breach ends the program or the run with an error that names the field.

    Attributes:
        cpu_seconds: Processor time in JavaScript, per program.
        wall_seconds: Elapsed time, tools included, per program.
        memory_mb: JavaScript memory, per program.
        max_calls: Tool calls, per program.
        code_bytes: Size of a program.
        output_bytes: Text and images emitted, per program.
        result_bytes: Size of one tool result as JSON.
        concurrency: Calls in flight at once.
        max_turns: Responses in which the model writes something, per turn of the user's.
        max_user_turns: Turns of the user's in a conversation, the prompt included.
        max_requests: Model requests, those that only resume a hosted program included, per run.
    """

    cpu_seconds: float = 30
    wall_seconds: float = 600
    memory_mb: int = 512
    max_calls: int = 10_000
    code_bytes: int = 256 * 1024
    output_bytes: int = 1024 * 1024
    result_bytes: int = 64 * 1024 * 1024
    concurrency: int = 32
    max_turns: int = 20
    max_user_turns: int = 30
    max_requests: int = 1000

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            whole = field.type == "int"
            is_number = isinstance(value, int if whole else int | float) and not isinstance(value, bool)
            if not (is_number and 0 < value < math.inf):
                wanted = "whole number" if whole else "finite number"
                raise ConfigError(
                    f"Limits.{field.name} must be a {wanted} above zero, not {value!r}.", code="bad-limits"
                )

    def breach(self, name: str, line: int | None = None) -> Failure:
        """Return the failure for going past the limit `name`."""
        what, fix = _BREACHES[name]
        return Failure(
            "limit", f"{what} Limits.{name}={getattr(self, name)}. {fix}, or raise the limit.", line
        )


def limits_from(limits: Limits | None) -> Limits:
    if not isinstance(limits, Limits | None):
        raise ConfigError(
            f"limits must be a ptc.Limits, such as ptc.Limits(cpu_seconds=5), not {limits!r:.80}.",
            code="bad-limits",
        )
    return limits or Limits()


_BREACHES = {
    "cpu_seconds": ("The program computed for longer than", "Look for a loop that never ends"),
    "wall_seconds": ("The program ran for longer than", "Look for a slow tool or an endless wait"),
    "memory_mb": ("The program needed more memory than", "Hold less data at once"),
    "max_calls": ("The program made more tool calls than", "Make fewer calls"),
    "code_bytes": ("The program is longer than", "Fetch data with a tool instead of writing it out"),
    "output_bytes": ("The program emitted more than", "Filter or summarise before calling text()"),
    "result_bytes": ("A tool's result is larger than", "Ask for less at a time"),
    "max_turns": ("The model had not answered within", "Read its last turns to see where it is stuck"),
    "max_user_turns": ("The conversation had not ended within", "Tell the user when to stop"),
    "max_requests": ("The run needed more model requests than", "Have the program call tools in parallel"),
}
