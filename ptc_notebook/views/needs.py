"""Name the variables that hold what a record cannot, so that a hint to resume still works after a restart."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from types import FunctionType
from typing import Any

from ptc_notebook.engine.context import Context
from ptc_notebook.models.base import Model
from ptc_notebook.record.setup import Setup, ToolSpec
from ptc_notebook.tools.definition import Tool

_MOST_NAMED = 6


def needs_of(setup: Setup, own: Context) -> tuple[str, ...]:
    """Return arguments of `resume`, such as `tools=[pay]`. One that no variable holds is left out."""
    variables = {
        name: value for name, value in vars(sys.modules["__main__"]).copy().items() if name[0] != "_"
    }
    others: dict[str, object] = {}
    if setup.model and not setup.model.name_is_enough:
        models = (value for value in variables.values() if issubclass(type(value), Model))
        others["model"] = own.model or _only(model for model in models if model.info == setup.model)
        if (
            own.model and setup.model.scripted
        ):  # A resume could not tell that its variable holds a new script.
            del others["model"]
    if setup.user and not setup.user.lines:
        others["user"] = own.user or variables.get(setup.user.function or "")
    names = {id(value): name for name, value in variables.items() if value is not None}
    needs = {"tools": _tools(setup, own, variables)} | {
        key: names.get(id(one)) for key, one in others.items()
    }
    return tuple(f"{argument}={code}" for argument, code in needs.items() if code)


def _tools(setup: Setup, own: Context, variables: dict[str, Any]) -> str | None:
    """Return a list that gives each of the run's tools once, or None if the variables lack one."""
    offers = {name: [value] for name, value in variables.items() if _may_be_a_tool(value)}
    for name, value in variables.items():
        if issubclass(type(value), list | tuple) and value and all(map(_may_be_a_tool, value)):
            offers[f"*{name}"] = value
    offered = [tool for held in offers.values() for tool in held]
    missing = {id(_given_for(setup, spec, own.tools.get(spec.full_name), offered)) for spec in setup.tools}
    # A list such as `tools` is soon made anew, so it is named only if it saves words or has to be.
    if len(missing) <= _MOST_NAMED and missing <= {id(value) for value in variables.values()}:
        offers = {code: held for code, held in offers.items() if code in variables}
    parts = []
    for code, held in sorted(offers.items(), key=lambda offer: -len(offer[1])):
        if (ids := set(map(id, held))) <= missing:
            parts.append(code)
            missing -= ids
    return f"[{', '.join(parts)}]" if parts and not missing else None


def _given_for(setup: Setup, spec: ToolSpec, own: Tool | None, offered: list[Any]) -> object:
    """Return what was passed for a tool. A lookalike may lack a guardrail, so a doubt gives None."""
    may_be_plain = not spec.writes and spec.allowed_callers == (
        "direct" if setup.mode == "run" else "programmatic",
    )
    if own is not None:
        is_bare = may_be_plain and own.options.keys() <= {"allowed_callers"}
        return own.function if is_bare and not any(tool is own for tool in offered) else own
    same = [tool for tool in offered if isinstance(tool, Tool) and tool.spec == spec]
    plain = (tool for tool in offered if may_be_plain and not isinstance(tool, Tool))
    return _only(same or (function for function in plain if function.__name__ == spec.full_name))


def _may_be_a_tool(value: object) -> bool:
    return issubclass(type(value), Tool | FunctionType)  # `isinstance` would wake a lazy proxy.


def _only(found: Iterable[object]) -> object:
    distinct = {id(one): one for one in found}
    return distinct.popitem()[1] if len(distinct) == 1 else None
