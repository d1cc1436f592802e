"""Pick among the tools that a source offers, and settle each one's effect and callers."""

from __future__ import annotations

import fnmatch
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ptc_notebook.record.errors import ConfigError, did_you_mean
from ptc_notebook.record.setup import identifier, qualify
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.options import check_options

Patterns = str | Iterable[str] | None
Kind = Literal["tool", "toolset", "mcp-server", "mcp-client", "web-app", "runnable"]
"""What a connector's `kind_of` says that an object of its library is."""

_OF_ONE_TOOL = {"name", "description", "output_type", "output_json_schema", "input_json_schema", "returns"}
_GUARDRAILS = ("tool_input_guardrails", "tool_output_guardrails")


@dataclass(frozen=True, slots=True)
class Candidate:
    """A tool that a source offers. It is built only if it is picked."""

    name: str
    build: Callable[..., Tool]
    """A function of the options of `ptc.tool`, as keywords."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The options that the source itself sets."""
    aliases: tuple[str, ...] = ()
    """Other names by which a pattern can pick the tool."""
    remote: bool = False
    """By default, programs may call a remote tool only if it is a read."""
    optional: bool = False
    """An optional tool that cannot be built is left out with a warning, unless `include` names it."""


class Selection:
    """What the user asked for: which tools, which of them write, and their options."""

    def __init__(
        self,
        caller: str,
        options: Mapping[str, Any],
        include: Patterns = None,
        exclude: Patterns = None,
        reads: Patterns = None,
        writes: Patterns = None,
    ) -> None:
        self.options = {option: value for option, value in options.items() if value is not None}
        for option in self.options.keys() & _OF_ONE_TOOL:
            raise ConfigError(
                f"{caller} cannot give every tool one {option}. Use tool.with_options({option}=...).",
                code="option-of-one-tool",
            )
        check_options(caller, self.options)
        self._include = None if include is None else _patterns("include", include)
        self._exclude = _patterns("exclude", exclude)
        self._reads, self._writes = _patterns("reads", reads), _patterns("writes", writes)
        for pattern in set(self._reads) & set(self._writes):
            raise ConfigError(
                f"{pattern} is in both reads and writes. Take it out of one.", code="read-and-write"
            )

    def tools(self, candidates: Sequence[Candidate], unseen: Iterable[str] = ()) -> list[Tool]:
        """Build the candidates that are picked. `unseen` names servers that were not listed."""
        named = [(candidate, self._names(candidate)) for candidate in candidates]
        self._check_patterns({name for _, names in named for name in names}, tuple(unseen))
        tools = []
        for candidate, names in named:
            included = self._include is None or _strength(self._include, names)
            if not included or _strength(self._exclude, names):
                continue
            try:
                tools.append(candidate.build(**self._options(candidate, names)))
            except ConfigError as error:
                if not candidate.optional or names.intersection(self._include or ()):
                    raise
                warnings.warn(f"{candidate.name} is left out. {error}", stacklevel=3)
        return tools

    def servers(self, names: Collection[str]) -> list[str]:
        """Leave out the servers that the patterns rule out whole, which then need not be started."""

        def may_match(pattern: str, name: str) -> bool:
            head, qualified, _ = pattern.partition("__")
            if not qualified and pattern not in names:
                return True  # It may be a tool's own name, on any server.
            return bool(_strength([head], {name, identifier(name)}))

        def is_excluded(name: str) -> bool:
            return any(p == name or (p.endswith("__*") and may_match(p, name)) for p in self._exclude)

        return [
            name
            for name in names
            if not is_excluded(name)
            and (self._include is None or any(may_match(pattern, name) for pattern in self._include))
        ]

    def _names(self, candidate: Candidate) -> set[str]:
        namespace = self.options.get("namespace", candidate.options.get("namespace"))
        names = {candidate.name, qualify(candidate.name, namespace)}
        return {*names, *map(identifier, names), *candidate.aliases}

    def _check_patterns(self, known: set[str], unseen: tuple[str, ...]) -> None:
        """Refuse a name that matches no tool, since it could leave a write unmarked."""
        lists = {
            "include": self._include,
            "exclude": self._exclude,
            "reads": self._reads,
            "writes": self._writes,
        }
        for option, patterns in lists.items():
            for pattern in patterns or ():
                if _strength([pattern], known | set(unseen)) or pattern.partition("__")[0] in unseen:
                    continue
                message = f"{option} has {pattern!r}, which matches no tool.{did_you_mean(pattern, known)}"
                if not unseen and set(pattern).isdisjoint("*?["):
                    raise ConfigError(message, code="unknown-tool")
                warnings.warn(message, stacklevel=4)

    def _options(self, candidate: Candidate, names: set[str]) -> dict[str, Any]:
        own = candidate.options
        as_read, as_write = _strength(self._reads, names), _strength(self._writes, names)
        writes = as_write >= as_read if as_read or as_write else own.get("writes")
        options = {**own, "writes": writes, **self.options}
        # Once the user has listed the writes, a tool of unknown effect is not one of those to approve.
        may_write = options["writes"] or (options["writes"] is None and not self._writes)
        asked = self.options.get("needs_approval") if may_write else None
        options["needs_approval"] = gate = asked is True or own.get("needs_approval") or asked or None
        for option in own.keys() & self.options.keys() & set(_GUARDRAILS):
            options[option] = [*own[option], *self.options[option]]
        if not options.get("allowed_callers"):
            options["allowed_callers"] = [
                "direct" if (writes if candidate.remote else gate) else "programmatic"
            ]
        return {option: value for option, value in options.items() if value is not None}


def _patterns(option: str, given: Patterns) -> list[str]:
    patterns = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if given is not None and not all(isinstance(pattern, str) for pattern in patterns):
        raise ConfigError(
            f'{option} must be a list of names or patterns, such as ["get_*"], not {given!r:.80}.',
            code="bad-patterns",
        )
    return [pattern for pattern in patterns if pattern is not None]


def _strength(patterns: Sequence[str], names: set[str]) -> int:
    """Return 2 if a pattern is one of the names, 1 if one matches as a glob, and 0 if none does."""
    if names.intersection(patterns):
        return 2
    return int(any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns for name in names))
