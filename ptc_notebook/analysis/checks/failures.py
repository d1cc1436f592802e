"""Check for `failure-dropped`: a call failed, and the output shows no sign of it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ptc_notebook.analysis.checks import Detected
from ptc_notebook.analysis.matching import Haystack, contains, readable
from ptc_notebook.analysis.observation import Observation
from ptc_notebook.analysis.shapes import values_in
from ptc_notebook.analysis.syntax import ancestors, inside, part, text
from ptc_notebook.record.call_key import canonical
from ptc_notebook.record.calls import Call
from ptc_notebook.record.text import count, shorten

_WORD_OF_FAILURE = (
    r"fail\w*|errors?|errored|unavailable|unknown|missing|skipped|incomplete|partial|rejected|denied|unable"
    r"|timed.out|not.(?:found|available|approved)|could.?n.?t|can.?not|n/a|problems?|warnings?"
)
# `"failed":0`, `errors: []` and "no errors" say the opposite.
_SAYS_FAILED = re.compile(
    rf"(?<![a-z])(?<!\b0 )(?<!\bno )(?:{_WORD_OF_FAILURE})(?![a-z])"
    rf'(?!\w*"?\s*[:=]\s*(?:0\b|\[\]|\{{\}}|null|false|none|""|$))'
    r'|"(?:ok|success|complete)":\s*false',
    re.IGNORECASE | re.MULTILINE,
)
# `.filter((r) => r.error)`, or `if (r.error)` and then a count or a list that grows
_KEEPS_FAILURES = re.compile(
    r"""\.filter\([^=\n]{1,40}=>\s*(?:[\w.?\[\]]+\.error\b(?!\s*==)|["']error["'] in)"""
    r"""|if \((?:[\w.?\[\]]+\.error|["']error["'] in \w+)\)\s*\{?\s*(?:\+\+|[\w.]+(?:\+\+|\s*\+=|\.push))"""
)
_MESSAGE_START = 24


def dropped_failures(observed: Observation) -> Iterator[Detected]:
    by_site: dict[tuple[int | None, str], list[Call]] = defaultdict(list)
    for call in unreported(observed):
        by_site[call.line, call.tool].append(call)
    for (line, _), calls in by_site.items():
        first = min(calls, key=lambda call: call.arguments_json)
        said = shorten((first.result_json or b"").decode(), 200)
        place, others = f" on line {line}" if line else "", f", as did {count(len(calls) - 1, 'other')}"
        yield Detected(
            line,
            f"`{first.label}`{place} failed with `{said}`{others if calls[1:] else ''}, "
            "and the output shows no sign of it. "
            "Collect failures, `if (result.error) failed.push(result.error);`, and emit them.",
            first.tool,
        )


def unrecovered(observed: Observation) -> list[tuple[int, Call]]:
    """List the failed calls, with their positions, that no retry or fallback made good."""
    calls = observed.replayed.calls
    failed = [(n, call) for n, call in enumerate(calls) if call.failed and call.result_json]
    if not failed:
        return []
    succeeded = [(n, call) for n, call in enumerate(calls) if call.status == "ok"]
    last_success = {(call.tool, canonical(call.arguments_json)): n for n, call in succeeded}
    lines = {
        line for line in {call.line for _, call in succeeded} if line and _handles_failure(observed, line)
    }
    fallbacks = [n for n, call in succeeded if call.line in lines]
    left = []
    for position, call in reversed(failed):
        if last_success.get((call.tool, canonical(call.arguments_json)), -1) > position:
            continue
        if position in observed.checked and fallbacks and fallbacks[-1] > position:
            fallbacks.pop()
        else:
            left.append((position, call))
    return left[::-1]


def _handles_failure(observed: Observation, line: int) -> bool:
    """Say whether a line's calls are made only when something has an error."""
    for call in observed.syntax.tool_calls(line):
        for outer in ancestors(call):
            condition = text(part(outer, "condition")).strip("( ")
            branch = part(outer, "alternative" if condition.startswith("!") else "consequence")
            if outer.type == "catch_clause" or ("error" in condition and inside(call, branch)):
                return True
    return False


def unreported(observed: Observation) -> list[Call]:
    """List the unrecovered calls of which the output gives no message, argument or count."""
    failed = unrecovered(observed)
    if not failed:
        return []
    program = observed.replayed
    output, words = program.output, Haystack(program.output)
    good = [call for call in program.calls if call.status == "ok"]
    tools = {call.tool for _, call in failed}
    shared_arguments = {value for call in good if call.tool in tools for value in _leaves(call.arguments)}
    data = {value for call in good for value in _leaves(call.result)}
    in_general = _says_failed(output, data) or _gives_count(
        observed, [call for _, call in failed], good, data
    )

    def is_reported(position: int, call: Call) -> bool:
        messages = [value for value in _leaves(call.result) if isinstance(value, str)]
        if any(
            words.has(m) or (len(m) > _MESSAGE_START and m[:_MESSAGE_START] in readable(output))
            for m in messages
        ):
            return True
        own = [value for value in _leaves(call.arguments) if value not in shared_arguments]
        return _noticed(observed, position, call) and (in_general or any(map(words.has, own)))

    return [call for position, call in failed if not is_reported(position, call)]


def _noticed(observed: Observation, position: int, call: Call) -> bool:
    """Say whether the program told this result from a good one. If not, `{sku, units: 0}` is no report."""
    result = call.result
    if position in observed.checked or not (isinstance(result, dict) and result.keys() == {"error"}):
        return True
    reads = (observed.syntax.read_at(*read) for read in observed.blind.get(position, ()))
    return any(read is not None and observed.syntax.guard(read) in ("test", "default") for read in reads)


def _says_failed(output: str, data: set[Any]) -> bool:
    """Look for a word of failure that is the program's own, and not a value that a tool returned."""
    returned = {value.lower() for value in data if isinstance(value, str)}
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", readable(output))
    return any(word[0].lower() not in returned for word in _SAYS_FAILED.finditer(spaced))


def _gives_count(observed: Observation, failed: list[Call], good: list[Call], data: set[Any]) -> bool:
    """Look for the number that failed, or for both the number that succeeded and the number tried."""
    output = observed.replayed.output
    different = len({(call.tool, call.arguments_json) for call in failed})
    succeeded = sum(call.tool == failed[0].tool for call in good)
    if (
        contains(output, succeeded)
        and contains(output, succeeded + different)
        and not {succeeded, succeeded + different} <= data
    ):
        return True
    # A bare number, or one that a tool returned, may equal the count by chance.
    by_chance = output.strip().isdigit() or different in data
    return contains(output, different) and (not by_chance or bool(_KEEPS_FAILURES.search(observed.source)))


def _leaves(value: Any) -> list[str | float]:
    return [leaf for _, leaf in values_in(value) if type(leaf) in (str, int, float) and leaf != ""]
