"""Inject a case's faults into its tools, alike in every arm."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Literal, get_args

import orjson

from ptc_notebook.record.calls import Call
from ptc_notebook.record.errors import ConfigError, did_you_mean
from ptc_notebook.record.json_bytes import dumps
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.lifecycle import Outcome

FaultKind = Literal["error", "incomplete", "delay"]
_KINDS = get_args(FaultKind)


@dataclass(frozen=True)
class Fault:
    """A fault that makes the first calls of a tool go wrong, in every trial of a case.

    Args:
        tool: The tool, or its name.
        kind: With "error" the tool does not run, and its caller is told to try again. With "incomplete" its
            result loses the second half of each list or, having no list, its last field by name. With "delay"
            it starts late, and times out if `seconds` reaches its timeout.
        times: How many calls are hit.
        seconds: The length of a delay.
        arguments: Hits only calls that have these, so that arms which call in another order meet the same.
    """

    tool: str
    kind: FaultKind = "error"
    _: KW_ONLY
    times: int = 1
    seconds: float = 1.0
    arguments: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        given: object = self.tool
        name = given.spec.full_name if isinstance(given, Tool) else getattr(given, "__name__", given)
        if not isinstance(name, str):
            raise ConfigError(
                f'A fault needs a tool\'s name, as in ptc.Fault("get_stock"), not {given!r:.80}.',
                code="bad-fault",
            )
        if self.kind not in _KINDS:
            near = did_you_mean(str(self.kind), _KINDS)
            raise ConfigError(
                f'A fault is "error", "incomplete" or "delay", not {self.kind!r:.80}.{near}', code="bad-fault"
            )
        if not isinstance(self.times, int) or self.times < 1:
            raise ConfigError(
                f"A fault's times must be a whole number above zero, not {self.times!r}.", code="bad-fault"
            )
        if not isinstance(self.seconds, int | float) or not 0 < self.seconds < math.inf:
            raise ConfigError(
                f"A fault's seconds must be a number above zero, not {self.seconds!r}.", code="bad-fault"
            )
        try:
            arguments = orjson.loads(orjson.dumps(dict(self.arguments))) if self.arguments else None
        except (TypeError, ValueError):
            raise ConfigError(
                'A fault\'s arguments must be a dict of JSON, such as {"sku": "dock"}.', code="bad-fault"
            ) from None
        vars(self).update(tool=name, arguments=arguments)

    def aims_at(self, call: Call) -> bool:
        if call.tool != self.tool or self.arguments is None:
            return call.tool == self.tool
        given = call.arguments
        return isinstance(given, dict) and all(given.get(name) == v for name, v in self.arguments.items())


Faults = Fault | Sequence[Fault] | Mapping[str, FaultKind]


def faults_from(given: object) -> tuple[Fault, ...]:
    """Read a `Fault`, `{tool: kind}`, "tool:kind", a dict of a fault's fields, or a list of those."""
    if isinstance(given, Fault):
        return (given,)
    if isinstance(given, list | tuple | None):
        return tuple(fault for part in given or () for fault in faults_from(part))
    if isinstance(given, str):
        tool, _, kind = given.partition(":")
        return faults_from([{"tool": tool.strip(), "kind": kind.strip() or "error"}])
    if not isinstance(given, Mapping):
        raise ConfigError(
            f'faults must be ptc.Fault objects, or as {{"get_stock": "error"}}; not {given!r:.80}.',
            code="bad-fault",
        )
    if "tool" not in given:
        return tuple(Fault(tool, kind) for tool, kind in given.items())
    known = [field.name for field in fields(Fault)]
    for name in given.keys() - known:
        raise ConfigError(f"A fault has no field `{name}`.{did_you_mean(str(name), known)}", code="bad-fault")
    return (Fault(**given),)


class Injector:
    """Spoil the calls of one trial that its faults aim at, and gather their ids in `hit`."""

    def __init__(self, faults: Sequence[Fault], tools: Mapping[str, Tool]) -> None:
        self.hit: list[str] = []
        self._faults, self._tools = faults, tools
        self._left = [fault.times for fault in faults]

    async def __call__(self, call: Call, execute: Callable[[], Awaitable[Outcome]]) -> Outcome | None:
        """Return None for a call that no fault hits."""
        for position, fault in enumerate(self._faults):
            if self._left[position] and fault.aims_at(call):
                self._left[position] -= 1
                self.hit.append(call.id)
                outcome = await self._spoil(fault, execute)
                outcome.detail = f"Injected by the case: {fault.kind}.\n{outcome.detail}".strip()
                return outcome
        return None

    async def _spoil(self, fault: Fault, execute: Callable[[], Awaitable[Outcome]]) -> Outcome:
        if fault.kind == "error":
            return Outcome.of_error("error", f"{fault.tool} is temporarily unavailable. Try again.")
        if fault.kind == "incomplete":
            outcome = await execute()
            if outcome.status == "ok" and outcome.result_json is not None:
                outcome.result_json = dumps(cut_short(orjson.loads(outcome.result_json)))
            return outcome
        tool = self._tools[fault.tool]
        timeout = tool.options.get("timeout") or math.inf
        await asyncio.sleep(min(fault.seconds, timeout))
        outcome = await execute()
        return outcome if fault.seconds < timeout else Outcome.of_timeout(tool, outcome.took_effect)


def cut_short(value: Any) -> Any:
    if (halved := _lists_halved(value)) != value:
        return halved
    if isinstance(value, dict):
        last = max(value, default=None)  # By name, so that reordering a dict makes no kept trial stale.
        return {key: part for key, part in value.items() if key != last}
    return value[: len(value) // 2] if isinstance(value, str) else None


def _lists_halved(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _lists_halved(part) for key, part in value.items()}
    return value[: len(value) // 2] if isinstance(value, list) else value
