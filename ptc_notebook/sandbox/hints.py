"""Name the likely fix for an error that V8 reports. Models read hints, and so do users."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from ptc_notebook.record.errors import Failure
from ptc_notebook.record.limits import Limits

EMPTY = Failure(
    "syntax", "The program is empty. Write JavaScript that calls tools and passes its result to text().", 1
)

_STALLED = (
    "The program waits for a promise that nothing will settle. Await only tool calls, "
    "and call resolve on every path of a new Promise."
)
_UNAWAITED = (
    "Nothing awaited the promise that this rejected. Use `await`, or `await Promise.all(...)` for a list."
)
_FAILED_ALLOCATION = re.compile(
    r"RangeError: (Array buffer allocation failed|Invalid (string|typed array|array buffer) length"
    r"|\w+ maximum size exceeded|.*Out of memory)"
)
_TYPESCRIPT = (
    r"^\s*(declare|interface|enum|type \w+ =)"
    r"|[\w)?]\s*:\s*(string|number|boolean|any|Promise<|\w+\[\])|\bas \w"
)
_HOST = "require|process|fetch|Buffer|XMLHttpRequest|window|document|module|exports"
_ABSENT = (
    "structuredClone|TextEncoder|TextDecoder|URL|URLSearchParams|atob|btoa|setInterval|performance|crypto"
)

# A pattern for V8's message, a pattern for the line of code, and the hint. The first match wins.
_HINTS = [
    (r"^SyntaxError.*(import|export)", "", "There are no modules. `tools` and `text` are already defined."),
    (
        r"^SyntaxError.*(await is only valid|Unexpected reserved word|missing \) after)",
        r"\bawait\b",
        "`await` cannot be used in a callback that is not async. Use a `for (const x of list)` loop.",
    ),
    (
        r"^SyntaxError",
        _TYPESCRIPT,
        "This looks like TypeScript. Write plain JavaScript, with no types or declarations.",
    ),
    (r"^SyntaxError.*end of input", "", "A bracket or quote is not closed."),
    (r"^SyntaxError.*already been declared", "", "Declare each name once."),
    (
        r"^SyntaxError.*is not valid JSON",
        r"JSON\.parse",
        "Tool results are already parsed; leave out JSON.parse.",
    ),
    (r"Assignment to constant", "", "Declare the variable with `let` instead of `const`."),
    (
        rf"^ReferenceError: ({_HOST}) ",
        "",
        "There is no Node, browser, file or network. Use `tools` and `text`.",
    ),
    (
        rf"^ReferenceError: ({_ABSENT}) ",
        "",
        "Only the JavaScript language itself is available, without web APIs.",
    ),
    (r"^ReferenceError: print ", "", "Use text(value) to emit a result."),
    (
        r"^ReferenceError.* is not defined",
        "",
        "Declare it with `let`. Nothing is kept from an earlier program.",
    ),
    (r"text is not a function|Cannot access 'text'", "", "A variable named `text` hides text(). Rename it."),
    (
        r"^TypeError",
        r"tools\.\w+\((?:[^()]|\([^()]*\))*\)\s*(?:\[|\.(?!then|catch|finally))",
        "A tool call gives a promise. Store it first, `const result = await tools.name({...});`, "
        "then use `result`.",
    ),
    (
        r"is not iterable|\.(map|filter|forEach|reduce|find|some|every|sort|join|slice) is not a function",
        "",
        "The value is not an array. Check that the call is awaited, "
        "and which field of its result holds the array.",
    ),
    (
        r"Cannot (read|destructure) propert",
        "",
        "Check the field's name, that the call is awaited, and that it did not return {error}.",
    ),
    (r"Maximum call stack", "", "Look for recursion that never ends, or a value nested too deeply."),
    (r"circular structure", "", "Pass only the fields that are needed."),
    (r"serialize a BigInt", "", "Convert it with String() first."),
]


def explain(reported: dict[str, Any], code: str, tools: Collection[str], limits: Limits) -> Failure:
    kind, message = reported["kind"], reported["message"]
    lines = code.split("\n")
    line = reported["line"] or _only_throw(message, lines)
    if line is not None:
        # An unclosed bracket is reported on the wrapper's last line, just past the program.
        last = len(code.rstrip().split("\n"))
        if line > last and kind == "syntax":
            message = "SyntaxError: Unexpected end of input"
        line = min(line, last)
    if kind == "limit":
        return limits.breach(message, line)
    if kind == "stalled":
        return Failure(kind, _STALLED)
    if _FAILED_ALLOCATION.match(message):
        return Failure("limit", f"{message}. {limits.breach('memory_mb').message}", line)
    hint = _hint(message, lines[line - 1][:500] if line else "", tools)
    if kind == "unawaited":
        kind, hint = "exception", f"{hint or ''} {_UNAWAITED}".lstrip()
    return Failure(kind, f"{message.rstrip('.')}. {hint}" if hint else message, line)


def _only_throw(message: str, lines: list[str]) -> int | None:
    """Find the only `throw`, for a thrown value that is no Error and so has no stack."""
    throws = [number for number, line in enumerate(lines, 1) if re.search(r"\bthrow\b", line)]
    return throws[0] if message.startswith("Uncaught") and len(throws) == 1 else None


def _hint(message: str, source: str, tools: Collection[str]) -> str | None:
    undefined = re.match(r"ReferenceError: (\S+) is not defined", message)
    if undefined and undefined[1] in tools:
        return f"Call it as `await tools.{undefined[1]}({{...}})`."
    for in_message, in_source, hint in _HINTS:
        if re.search(in_message, message) and re.search(in_source, source):
            return hint
    return None
