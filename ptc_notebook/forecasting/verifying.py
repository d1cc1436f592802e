"""Run a program in V8 on the results that a stretch logged, and compare its calls with the logged ones."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any, Literal

import orjson

from ptc_notebook.forecasting.conversations import LoggedCall
from ptc_notebook.record.call_key import CallKey, CallKeys
from ptc_notebook.record.limits import Limits
from ptc_notebook.sandbox.session import Determinism, Sandbox

Outcome = Literal["same", "more", "fewer", "failed", "no results"]
_LIMITS = Limits(cpu_seconds=5, output_bytes=Limits().result_bytes)


async def replay(program: str, inputs: dict[str, Any], calls: Sequence[LoggedCall], key: CallKeys) -> Outcome:
    """Return how the program's calls compare with `calls`, in whatever order it makes them."""
    logged: dict[CallKey, deque[bytes]] = defaultdict(deque)
    for call in calls:
        if call.call.result_json is None:
            return "no results"
        logged[key(call.tool, orjson.dumps(call.given))].append(orjson.dumps(call.result))
    with Sandbox(_LIMITS) as sandbox:
        tools, made = {call.tool for call in calls}, 0
        step = await sandbox.start(program, tools, Determinism(0, 0), inputs=orjson.dumps(inputs))
        while step.calls and not step.done:
            results = []
            for position, (tool, arguments, _) in enumerate(step.calls, made):
                if not (answers := logged[key(tool, arguments.encode())]):
                    return "more"
                results.append((position, answers.popleft()))
            made += len(results)
            step = await sandbox.settle(results)
    return "failed" if step.failure or not step.done else "same" if made == len(calls) else "fewer"
