"""Choose a replay's tools, and warn if it ignored part of what it was given."""

from __future__ import annotations

import warnings
from collections.abc import Iterable

from ptc_notebook.engine.context import Context
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.state import Record
from ptc_notebook.tools.toolbox import Toolbox, Tools

_USERS_FRAME = 3


def tools_for(record: Record, own: Context, given: Tools | None, live: bool) -> Toolbox:
    """Put the given tools in place of the run's own. One with no mark gets the recorded gates."""
    tools = Toolbox.of(given, programs_call_plain=True)
    for spec in record.setup.tools:
        tool = tools.get(spec.full_name)
        if spec.writes and tool is not None and not tool.spec.writes and "writes" not in tool.options:
            tools[spec.full_name] = tool.with_defaults(writes=True, needs_approval=spec.needs_approval)
    if live and not (own.tools or tools):
        raise ConfigError(
            "A live replay runs tools, and a loaded run has none. Pass them in tools=[...].", code="no-tools"
        )
    return Toolbox(own.tools | tools)


def warn_of_uncalled_tools(replay: Record, own: Toolbox, used: Toolbox) -> None:
    """Warn of given tools that the record answered for. In a live replay, only replaced tools count."""
    played = {call.tool for call in replay.calls if call.played}
    changed = {name for name, tool in own.items() if used[name].function is not tool.function}
    if names := sorted(played & used.keys() & (changed if replay.setup.live else changed or played)):
        warnings.warn(
            f"{', '.join(names)} {'were' if names[1:] else 'was'} not called where the record had a result: "
            "a replay answers from the record. To run the program against today's tools, use "
            "run.check(tools) or %ptc_check.",
            stacklevel=_USERS_FRAME,
        )


def warn_of_unused_overrides(source: Record, replay: Record, replayed: int, overrides: Iterable[str]) -> None:
    unused = set(overrides) - replay.calls_by_id.keys()
    for index, program in enumerate(source.programs):
        call = next((call for call in program.calls if call.id in unused), None)
        if call is not None and program is not source.programs[replayed]:
            warnings.warn(
                f"The override of {call.label} was not used, because another of the run's programs made "
                f"that call. Replay that one, with program={index}.",
                stacklevel=_USERS_FRAME,
            )
