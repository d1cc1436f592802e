"""Write as code what a record cannot hold, so that a hint to resume still works after a restart."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

from ptc_notebook.engine.context import Context
from ptc_notebook.models.base import Model
from ptc_notebook.record.setup import Setup, ToolSpec
from ptc_notebook.tools.definition import Tool

_MOST_NAMED = 6
_LONGEST_CODE = 400


def needs_of(setup: Setup, own: Context) -> dict[str, str | None]:
    """Return the code for each argument that `resume` needs after a restart, or None where there is none."""
    variables = _public(sys.modules["__main__"])
    names = {id(value): name for name, value in variables.items() if value is not None}
    needs: dict[str, str | None] = {}
    if setup.tools:
        needs["tools"] = _tools(setup, own, variables)
        if own.tools and not needs["tools"]:
            needs["tools"] = _tools(setup, own, _within(variables, own))
    if setup.model and not setup.model.name_is_enough and not setup.played:
        models = (value for value in variables.values() if _is(value, Model))
        model = own.model or _only(model for model in models if model.info == setup.model)
        # A resume could not tell that a variable holds a new script.
        needs["model"] = None if own.model and setup.model.scripted else names.get(id(model))
    if (user := setup.user) and (user.function or (user.model and not user.model.name_is_enough)):
        needs["user"] = names.get(id(own.user or variables.get(user.function or "")))
    if setup.unsaved_settings:
        sent = setup.settings | own.transport_settings
        dicts = (value for value in variables.values() if type(value) is dict and own.transport_settings)
        needs["settings"] = names.get(id(_only(d for d in dicts if d.keys() == sent.keys() and d == sent)))
    return needs


def _tools(setup: Setup, own: Context, variables: dict[str, Any]) -> str | None:
    """Return a list that gives each of the run's tools once, or None if the variables lack one."""
    offers = {
        name: [value] for name, value in variables.items() if _is(value, Tool | FunctionType | MethodType)
    }
    for name, value in variables.items():
        if _is(value, list | tuple) and value and all(_is(part, Tool | FunctionType) for part in value):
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
    code = f"[{', '.join(parts)}]"
    return None if missing or len(code) > _LONGEST_CODE or "`" in code else code


def _within(variables: dict[str, Any], own: Context) -> dict[str, Any]:
    """Add code for what the variables lead to: a module's members, and the tools that were made in place."""
    found = dict(variables)
    for name, value in variables.items():
        if _is(value, ModuleType):
            found |= {f"{name}.{member}": held for member, held in _public(value).items()}
    names = {id(value): code for code, value in reversed(found.items())}
    for code, value in found.items():
        if type(value) is Tool:
            names.setdefault(id(value.function), f"{code}.function")
    for tool in own.tools.values():
        if type(tool) is Tool and id(tool) not in names:
            found |= dict.fromkeys(_making(tool, names), tool)
    return found


def _making(tool: Tool, names: dict[int, str]) -> Iterator[str]:
    """Yield the call that makes a tool, if its function and each of its options can be written."""

    def code_of(value: Any) -> str:
        if type(value) in (str, int, float, bool):
            return repr(value)
        if type(value) in (list, tuple):
            return f"[{', '.join(map(code_of, value))}]"
        if type(value) is MethodType and getattr(value.__self__, value.__name__, None) == value:
            return f"{names[id(value.__self__)]}.{value.__name__}"
        return names[id(value)]

    try:
        options = [f"{name}={code_of(value)}" for name, value in tool.options.items()]
        yield f"ptc.tool({', '.join([code_of(tool.function), *options])})"
    except KeyError:
        return


def _given_for(setup: Setup, spec: ToolSpec, own: Tool | None, offered: list[Any]) -> object:
    """Return what was passed for a tool. A lookalike may lack a guardrail, so a doubt gives None."""
    plain_caller = "direct" if setup.mode == "run" else "programmatic"
    may_be_plain = not spec.writes and spec.allowed_callers == (plain_caller,)
    if own is not None:
        is_bare = may_be_plain and own.options.keys() <= {"allowed_callers"}
        return own.function if is_bare and not any(tool is own for tool in offered) else own
    same = [tool for tool in offered if isinstance(tool, Tool) and tool.spec == spec]
    plain = (tool for tool in offered if may_be_plain and not isinstance(tool, Tool))
    return _only(same or (function for function in plain if function.__name__ == spec.full_name))


def _public(module: ModuleType) -> dict[str, Any]:
    return {name: value for name, value in vars(module).copy().items() if name[0] != "_"}


def _is(value: object, kind: Any) -> bool:
    return issubclass(type(value), kind)  # `isinstance` would wake a lazy proxy.


def _only(found: Iterable[object]) -> object:
    distinct = {id(one): one for one in found}
    return distinct.popitem()[1] if len(distinct) == 1 else None
