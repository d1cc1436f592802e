"""Find the values that JavaScript changed without a word, and programs that rely on the order of keys."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Literal

from ptc_notebook.analysis.checks import Detected
from ptc_notebook.analysis.observation import Observation, observe
from ptc_notebook.analysis.shapes import path_text, values_in
from ptc_notebook.record.calls import Program
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import count, shorten

_CONVERSIONS = {
    "Set": "[...set]",
    "Map": "Object.fromEntries(map)",
    "Error": "error.message",
    "RegExp": "String(pattern)",
    "Iterator": "[...iterator]",
}
_SAFE_DIGITS = 15
_LISTS_KEYS = re.compile(r"\.(keys|values|entries|ownKeys|getOwnPropertyNames)\b|\bfor\s*\([^;()]*\sin\s")
_INDEX = re.compile(r"0|[1-9][0-9]{0,8}")
_MOST_ORDERS = 1000


def lost_values(observed: Observation) -> Iterator[Detected]:
    for lost in observed.lost:
        subject = f"Line {lost.line}" if lost.line else "The program"
        action = "passes a tool" if lost.use == "argument" else "turns into JSON"
        what = f"{'an' if lost.kind[0] in 'EI' else 'a'} {lost.kind}"
        where = f" in `{shorten(lost.key, 40)}`" if lost.key and not lost.key.isdigit() else ""
        if isinstance(lost.held, int):
            loss = f"its {count(lost.held, 'item')}" if lost.held else "any items"
        else:
            loss = f"its message, `{shorten(lost.held, 100)}`" if lost.held else "its contents"
        yield Detected(
            lost.line or None,
            f"{subject} {action} {what}{where}. JSON writes that as `{{}}`, and loses {loss}. "
            f"Write `{_CONVERSIONS[lost.kind]}`.",
        )


def text_arithmetic(observed: Observation) -> Iterator[Detected]:
    for line, sign, left, right, tool, path in observed.operands:
        code = f"`{json.dumps(left)} {sign} {json.dumps(right)}`"
        effect = f'joins them into `"{left}{right}"`' if sign == "+" else "compares them letter by letter"
        field = f"`{path_text(path)}` in the result of {tool}" if path_text(path) else f"the result of {tool}"
        is_huge = any(str(side).isdigit() and len(str(side)) > _SAFE_DIGITS for side in (left, right))
        yield Detected(
            line,
            f"Line {line} computes {code}, which {effect}, because {field} is a string. "
            f"Convert it first: `{'BigInt' if is_huge else 'Number'}(value)`.",
            tool,
        )


async def key_order(
    record: Record, program: Program, seconds: float
) -> dict[Literal["not-portable", "lost-value"], Detected]:
    """Replay a program that lists the keys of its results with those in other orders, and compare."""
    if program.hosted or program.status != "completed" or not _LISTS_KEYS.search(program.code):
        return {}
    values = (value for call in program.calls if call.status == "ok" for _, value in values_in(call.result))
    given = [list(keys) for keys in dict.fromkeys(tuple(v) for v in values if isinstance(v, dict))]
    ranked = [keys for keys in given if keys != sorted(keys)][:_MOST_ORDERS]
    hosted = [order for keys in ranked if (order := _as_listed(sorted(keys))) != _as_listed(keys)]
    found: dict[Literal["not-portable", "lost-value"], Detected] = {}
    if change := await _change_with(hosted, record, program, seconds):
        found["not-portable"] = Detected(
            change[0],
            f"Line {change[0]} depends on the order of the keys in the result of {change[1]}, which the "
            "hosted runtime sorts. Sort them in the program, or have the tool return a list.",
            change[1],
        )
    meant = [keys for keys in ranked if keys != _as_listed(keys)]
    if change := await _change_with(meant, record, program, seconds, in_any_order=True):
        found["lost-value"] = Detected(
            change[0],
            f"Line {change[0]} depends on the order of the keys in the result of {change[1]}, but JavaScript "
            "lists whole numbers in rising order. Sort them in the program, or have the tool return a list.",
            change[1],
        )
    return found


def _as_listed(keys: list[str]) -> list[str]:
    """Order keys as JavaScript lists them: whole numbers first."""
    return sorted(keys, key=lambda key: (0, int(key)) if _INDEX.fullmatch(key) else (1, 0))


async def _change_with(
    orders: list[list[str]], record: Record, program: Program, seconds: float, in_any_order: bool = False
) -> tuple[int, str] | None:
    """Return the line and the tool of a listing, if the program ends otherwise with keys in `orders`."""
    if not orders:
        return None
    observed = await observe(record, program, orders=orders, wall_seconds=seconds)
    outputs = [_comparable(each.output) for each in (program, observed.replayed)]
    before, after = (sorted(re.findall(r"\w+", text)) if in_any_order else text for text in outputs)
    if observed.cut_short or not observed.listed or (before == after and not observed.replayed.error):
        return None
    # Spreading a result, or turning it into JSON, lists its keys too.
    lines = [n for n, text in enumerate(program.code.split("\n"), 1) if _LISTS_KEYS.search(text)] or [1]
    return next((each for each in observed.listed if each[0] in lines), (lines[0], observed.listed[0][1]))


def _comparable(output: str) -> str:
    """Sort the keys of any JSON in an output, and round what a sum in another order could change."""
    pieces, at, decoder = [], 0, json.JSONDecoder()
    while (start := output.find('{"', at)) >= 0:
        piece, end = output[at : start + 1], start + 1
        with contextlib.suppress(ValueError, RecursionError):
            value, end = decoder.raw_decode(output, start)
            piece = output[at:start] + json.dumps(value, sort_keys=True)
        pieces.append(piece)
        at = end
    return re.sub(
        r"\d+(\.\d+)?",
        lambda found: f"{float(found[0]):.12g}" if found[1] else found[0],
        "".join(pieces) + output[at:],
    )
