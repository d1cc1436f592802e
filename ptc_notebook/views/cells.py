"""Write an edit of a run's program as a notebook cell that replays it."""

from __future__ import annotations

import itertools
import pprint
import sys
from collections.abc import Mapping
from typing import Any

from ptc_notebook.views.hints import IMPORT, Hints
from ptc_notebook.views.subject import Inspectable


def replay_cell(
    run: Inspectable,
    hints: Hints,
    code: str,
    program: int,
    results: Mapping[int, Any],
    word: str | None = None,
) -> str:
    """Write a cell that names its run and its result.

    A cell stays in the notebook, so it names the run by a variable if it can: Run All makes a new id.

    Args:
        run: The run to replay.
        hints: The run's hints, which say whether to write a magic.
        code: The edited program.
        program: The index of the program that it replaces.
        results: Each edited result, by the index of its call.
        word: The user's own way of naming the run to a magic.
    """
    variables = dict(vars(sys.modules["__main__"]))
    output = next(
        n
        for n in itertools.chain(["edited"], map("edited{}".format, itertools.count(2)))
        if n not in variables
    )
    held_by = next((name for name, value in variables.items() if value is run and name[0] != "_"), None)
    chosen = program not in (-1, len(run.record.programs) - 1) and bool(run.record.programs)
    if hints.in_magic and not results:
        flag = f" --program {program + 1}" * chosen
        return f"%%ptc_js -o {output} --replay {word or held_by or hints.word}{flag}\n{code}"
    name, arguments = held_by or hints.expression, [f"{_string(code)},", *[f"program={program},"] * chosen]
    if results:
        values = ((n, pprint.pformat(value, sort_dicts=False)) for n, value in results.items())
        arguments += ["overrides={", *(f"    {name}.calls[{n}].id: {value}," for n, value in values), "},"]
    opening = [] if held_by else [IMPORT.rstrip("; ")]
    return "\n".join([*opening, f"{output} = {name}.replay(", *(f"    {a}" for a in arguments), ")", output])


def _string(code: str) -> str:
    """Write a program as a Python string that keeps its lines where it can, to be edited further."""
    is_plain = code.replace("\n", "").isprintable() and "'''" not in code and not code.endswith(("'", "\\"))
    return f"r'''{code}'''" if is_plain else repr(code)
