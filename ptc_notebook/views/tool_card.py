"""Show tools as the model will see them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import orjson

from ptc_notebook.engine.searching import findable, search_tool
from ptc_notebook.models.definitions import api_definitions
from ptc_notebook.record.setup import ToolSpec
from ptc_notebook.record.text import count, shorten
from ptc_notebook.tools.declarations import member
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.tracebacks import where_defined
from ptc_notebook.views import wording
from ptc_notebook.views.markup import View, fit, render
from ptc_notebook.views.palette import TOOL_COLOURS
from ptc_notebook.views.text import printable

_MOST_IN_FULL = 12  # A card of more tools gives each a line.
_MOST_LINES = 1000
_LARGE_PROMPT = 50_000
_SOURCE_LENGTH = 6000
_NEW_RUN = (
    "A run never repeats a write unasked. Once it has completed, running its cell again is new work, which "
    "writes again."
)
_UNKNOWN_EFFECT = (
    "A tool of unknown effect is never reused or run by a check, and nothing stops a run from repeating it. "
    "Mark it with `reads=` or `writes=`; in `%ptc_tools --add`, with `--reads` or `--writes`."
)
_NOT_STRICT = (
    "An output that is not strict works locally. Only a strict object (a pydantic model, a dataclass or a "
    "TypedDict) is known to work on the hosted runtime and in the Agents SDK."
)


@dataclass(frozen=True, slots=True)
class _Entry:
    spec: ToolSpec
    colour: str
    source: str
    traits: list[tuple[str, str]]
    """Each trait is a text and its colour."""
    declaration: str
    """Empty for a tool that no program can call."""
    definition: str
    local_bytes: int
    hosted_bytes: int

    @property
    def usage(self) -> str:
        return self.declaration or "  " + _compact(self.spec, False).decode()

    @property
    def summary(self) -> str:
        return shorten(self.spec.description.strip().partition("\n")[0], 70)


@dataclass(frozen=True, slots=True)
class _Group:
    """The tools of one source."""

    source: str
    entries: list[_Entry]
    traits: list[tuple[str, str]]
    """What every tool of the group has."""
    local_bytes: int


def tool_card(tools: Sequence[Tool], removed: Sequence[str] = ()) -> View:
    """Show each tool's source, callers, declaration, API definition and size in a request."""
    entries = [_entry(tool, TOOL_COLOURS[n % len(TOOL_COLOURS)]) for n, tool in enumerate(tools)]
    groups = _groups(tools, entries) if len(tools) > _MOST_IN_FULL else []
    specs = [entry.spec for entry in entries]
    notes = [f"Removed: {shorten(', '.join(removed), 1000)}."] if removed else []
    if groups:
        notes.append(f"Name a tool to see it in full, as in `%ptc_tools {specs[0].full_name}`.")
    if any(spec.unknown_effect for spec in specs):
        notes.append(_UNKNOWN_EFFECT)
    if any(map(_is_loose, specs)):
        notes.append(_NOT_STRICT)
    if any(spec.writes for spec in specs):
        notes.append(_NEW_RUN)
    if any(spec.defer_loading for spec in specs):
        notes.append(_deferral(entries))
    elif sum(entry.local_bytes for entry in entries) > _LARGE_PROMPT:
        notes.append(
            "Every request carries all of this. With `--defer`, the model searches for what it needs."
        )
    if not tools:
        notes.append("Define functions in a `%%ptc_tool` cell.")
    sent = [entry for entry in entries if not findable([entry.spec])]
    local = sum(entry.local_bytes for entry in sent) + _search_bytes(specs)
    total = _sizes(local, sum(entry.hosted_bytes for entry in entries)) if tools else ""
    title = count(len(tools), "tool")

    def draw(scale: float) -> str:
        return render(
            "tools.html",
            title=title,
            total=total,
            entries=[] if groups else entries,
            groups=groups,
            # Declarations shrink first, since every tool's name matters more.
            rows=max(1, int(_MOST_LINES * min(1, scale * 32))),
            length=max(200, int(_SOURCE_LENGTH * scale)),
            sizes=_sizes,
            notes=notes,
        )

    lines = _as_list(groups) if groups else _in_full(tools, entries)
    heading = " · ".join(filter(None, [title, total]))
    return View(printable("\n".join([heading, *lines, *notes])), fit(draw))


def _groups(tools: Sequence[Tool], entries: Sequence[_Entry]) -> list[_Group]:
    by_origin: dict[str, list[_Entry]] = {}
    for tool, entry in zip(tools, entries, strict=True):
        by_origin.setdefault(tool.origin or "Your functions", []).append(entry)
    return [
        _Group(
            origin,
            members,
            [trait for trait in members[0].traits if all(trait in entry.traits for entry in members)],
            sum(entry.local_bytes for entry in members),
        )
        for origin, members in by_origin.items()
    ]


def _in_full(tools: Sequence[Tool], entries: Sequence[_Entry]) -> Iterator[str]:
    for tool, entry in zip(tools, entries, strict=True):
        # The place of the user's own function is left out: a cell's number changes with each run.
        origin = f" · from {tool.origin}" if tool.origin else ""
        yield f"{entry.spec.full_name}: {', '.join(text for text, _ in entry.traits)}{origin}"
        yield wording.clip(entry.usage, 1000)


def _as_list(groups: Sequence[_Group]) -> Iterator[str]:
    for group in groups:
        yield ", ".join(
            [f"{group.source}: {count(len(group.entries), 'tool')}", *(t for t, _ in group.traits)]
        )
        for entry in group.entries[:_MOST_LINES]:
            own = ", ".join(text for text, tone in entry.traits if (text, tone) not in group.traits)
            yield f"  {entry.spec.full_name}{own and f' ({own})'}  {entry.summary}".rstrip()
        if len(group.entries) > _MOST_LINES:
            yield f"  … {count(len(group.entries) - _MOST_LINES, 'more tool')}"


def _search_bytes(specs: Sequence[ToolSpec]) -> int:
    return len(orjson.dumps(search_tool(specs))) if findable(specs) else 0


def _deferral(entries: Sequence[_Entry]) -> str:
    hosted = "A hosted request holds every definition, and the API keeps deferred ones from the model."
    deferred = [entry for entry in entries if findable([entry.spec])]
    if not deferred:
        return hosted
    kept_out, search = sum(e.local_bytes for e in deferred), _search_bytes([e.spec for e in deferred])
    verdict = f"saves {wording.size(kept_out - search)}" if kept_out > search else "saves nothing"
    return (
        f"Deferring {count(len(deferred), 'tool')} {verdict} in the first local prompt: "
        f"{wording.size(kept_out)} stays out, and the search tool adds {wording.size(search)}. {hosted}"
    )


def _entry(tool: Tool, colour: str) -> _Entry:
    spec = tool.spec
    declaration = member(spec) if "programmatic" in spec.allowed_callers and spec.kind != "hosted" else ""
    as_function = len(_compact(spec, False)) if "direct" in spec.allowed_callers else 0
    hosted = _compact(spec, True)
    readable = orjson.dumps(orjson.loads(hosted), option=orjson.OPT_INDENT_2).decode()
    source = tool.origin or where_defined(tool.function).rpartition(", in ")[0]
    local_bytes = len(declaration.encode()) + as_function
    return _Entry(spec, colour, source, _traits(tool), declaration, readable, local_bytes, len(hosted))


def _compact(spec: ToolSpec, hosted: bool) -> bytes:
    return b"\n".join(map(orjson.dumps, api_definitions([spec], hosted)))


def _traits(tool: Tool) -> list[tuple[str, str]]:
    spec, options = tool.spec, tool.options
    traits: list[tuple[str, str]] = [(caller, "blue") for caller in spec.allowed_callers]
    if spec.kind != "function":
        traits.append(("runs at OpenAI" if spec.kind == "hosted" else spec.kind, "grey"))
    if spec.writes:
        traits.append(("writes", "amber"))
    if spec.unknown_effect:
        traits.append(("unknown effect", "amber"))
    if spec.needs_approval:
        traits.append(
            ("may need approval" if callable(options.get("needs_approval")) else "needs approval", "amber")
        )
    if timeout := options.get("timeout"):
        traits.append((f"timeout {timeout:g} s", "grey"))
    if concurrency := options.get("concurrency"):
        traits.append((f"{concurrency} at once", "grey"))
    if spec.defer_loading:
        traits.append(("deferred", "grey"))
    if _is_loose(spec):
        traits.append(("output not strict", "grey"))
    return traits


def _is_loose(spec: ToolSpec) -> bool:
    return spec.kind == "function" and "programmatic" in spec.allowed_callers and not spec.strict_output


def _sizes(local: int, hosted: int) -> str:
    return f"{wording.size(local)} in a local prompt, {wording.size(hosted)} hosted"
