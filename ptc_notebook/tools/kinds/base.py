"""What the kinds share."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Mapping
from typing import Any, Self, Unpack

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.setup import ToolKind, ToolSpec
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.options import ToolOptions


def refuse_options(options: Mapping[str, Any], refused: Collection[str], what: str) -> None:
    for option in refused:
        if options.get(option):
            raise ConfigError(f"{what} cannot take `{option}`: the API has no such setting. Leave it out.")


class BuiltInTool(Tool):
    """A tool that the API defines. `handler` is what the user supplied to carry it out."""

    kind: ToolKind

    def __init__(self, handler: Any, **options: Unpack[ToolOptions]) -> None:
        what = f"The {self.kind} tool"
        refuse_options(options, ("namespace", "defer_loading", "output_type", "output_json_schema"), what)
        if options.get("name", self.kind) != self.kind:
            raise ConfigError(f"{what} is always called {self.kind}, as in the API. Leave `name` out.")
        if options.get("writes") is False:
            raise ConfigError(f"{what} always counts as a write. Leave `writes` out.")
        self.handler = handler
        super().__init__(self._function(), **options)

    def _function(self) -> Callable[..., Any]:
        raise NotImplementedError

    def _describe(self, name: str, description: str) -> ToolSpec:
        spec = super()._describe(self.kind, description)
        return dataclasses.replace(spec, kind=self.kind, writes=True)

    def with_options(self, **options: Unpack[ToolOptions]) -> Self:
        return type(self)(self.handler, **self.options | options)

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        return self
