"""Make tools of a class's methods, whose `self` is found in the running trial's state at each call."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from ptc_notebook.integrations.connectors.python_objects import (
    function_candidate,
    is_function,
    public_names,
    tool_candidate,
)
from ptc_notebook.integrations.connectors.selection import Candidate
from ptc_notebook.record.errors import ConfigError, EndsRun
from ptc_notebook.studies.trials.context import current_trial
from ptc_notebook.tools.capture import current_call
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.imported import ImportedTool


def candidates(kind: type) -> Iterator[Candidate]:
    origin = f"class {kind.__name__}"
    for name in public_names(kind):
        declared = inspect.getattr_static(kind, name)
        if not is_function(declared):
            continue
        function = declared.function if isinstance(declared, Tool) else declared
        if isinstance(function, staticmethod | classmethod | functools.partial) or inspect.ismethod(function):
            yield function_candidate(getattr(kind, name), name, origin, optional=True)
            continue
        method = StateMethod(kind, name)
        # A method can call any other, so the whole class is its source.
        if isinstance(declared, Tool):
            tool = Tool(method, **declared.options)
            tool.source_parts = [kind].copy
            yield tool_candidate(tool)
        else:
            build = functools.partial(ImportedTool, method, origin, source_parts=[kind].copy, name=name)
            yield Candidate(name, build, optional=True)


class StateMethod:
    """A method of `kind`, called on the instance that the running trial holds."""

    connector = "state"

    def __init__(self, kind: type, name: str) -> None:
        self.kind, self._name = kind, name
        # Bound to a stand-in, so that its signature has no `self`.
        functools.update_wrapper(self, _bound(kind, name, kind), updated=())

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            owner = self._owner()
        except ConfigError as error:
            if current_call() is None:
                raise
            raise EndsRun from error  # No model can mend this, so none is told of it.
        return _bound(type(owner), self._name, owner)(*arguments, **keywords)

    def _owner(self) -> Any:
        name, state = self.kind.__name__, None
        with contextlib.suppress(ConfigError):  # There is no trial.
            state = current_trial().state
        if isinstance(state, self.kind):
            return state
        if state is None:
            raise ConfigError(
                f"The tools of the class {name} need a trial's state. Give the study a setup= that makes "
                f"one, or give tools_from an instance, as in tools_from({name}()).",
                code="no-state",
            )
        held = [*state.values()] if isinstance(state, Mapping) else state
        if not isinstance(held, list | tuple):
            held = [*getattr(state, "__dict__", {}).values()]
        found = {id(value): value for value in held if isinstance(value, self.kind)}
        if len(found) == 1:
            return found.popitem()[1]
        if not found and any(type(value).__name__ == name for value in (state, *held)):
            raise ConfigError(
                f"{name} was defined again after its tools were made. Run tools_from({name}) again.",
                code="class-redefined",
            )
        raise ConfigError(
            f"The state from setup= is a {type(state).__name__} that holds {len(found)} instances of {name}. "
            f"Make it a {name}, or a dict, list or tuple with exactly one.",
            code="state-lacks-instance",
        )


def _bound(kind: type, name: str, owner: Any) -> Any:
    declared = inspect.getattr_static(kind, name)
    return (declared.function if isinstance(declared, Tool) else declared).__get__(owner, kind)
