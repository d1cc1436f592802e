"""Define what the kinds of tool share."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Mapping
from typing import Any, Self, Unpack

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.setup import ToolKind, ToolSpec
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.options import SCHEMA_OPTIONS, ToolOptions

_NOT_BUILT_IN = ("namespace", "defer_loading", *SCHEMA_OPTIONS)
BUILT_IN_OPTIONS = ToolOptions.__annotations__.keys() - {*_NOT_BUILT_IN, "name", "writes"}


def refuse_options(options: Mapping[str, Any], refused: Collection[str], what: str) -> None:
    for option in refused:
        if options.get(option):
            raise ConfigError(
                f"{what} cannot take `{option}`: the API has no such setting. Leave it out.",
                code="option-not-allowed",
            )


class BuiltInTool(Tool):
    """A tool that the API defines, and the user's `handler` carries out."""

    kind: ToolKind

    def __init__(self, handler: Any, **options: Unpack[ToolOptions]) -> None:
        self.handler = handler
        super().__init__(self._function(), **options)

    def _check_options(self, name: str) -> None:
        what = f"The {self.kind} tool"
        refuse_options(self.options, _NOT_BUILT_IN, what)
        if self.options.get("name", self.kind) != self.kind:
            raise ConfigError(
                f"{what} is always called {self.kind}, as in the API. Leave `name` out.",
                code="option-not-allowed",
            )
        if self.options.get("writes") is False:
            raise ConfigError(
                f"{what} always counts as a write. Leave `writes` out.", code="option-not-allowed"
            )
        super()._check_options(name)

    def _function(self) -> Callable[..., Any]:
        raise NotImplementedError

    def _describe(self, name: str, description: str) -> ToolSpec:
        spec = super()._describe(self.kind, description)
        return dataclasses.replace(spec, kind=self.kind, writes=True)

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        return self
