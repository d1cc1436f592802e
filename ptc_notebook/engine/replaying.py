"""Set up a replay: a run with no model, whose program gets recorded results."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from ptc_notebook.engine.routes import for_programs, route_of
from ptc_notebook.engine.tape import Tape, calls_held_by
from ptc_notebook.record.calls import Program
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.events import ProgramStarted
from ptc_notebook.record.setup import Setup, ToolSpec
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import count, valid_unicode
from ptc_notebook.sandbox.session import Determinism
from ptc_notebook.tools.encoding import InvalidResult, encode


def opening(setup: Setup, code: str, tools: Sequence[str], like: Program | None = None) -> ProgramStarted:
    """Return the event that starts the program of a run with no model, with the seed and clock of `like`."""
    if not isinstance(code, str):
        raise ConfigError(f"A program must be JavaScript in a string, not {code!r:.80}.", code="not-text")
    determinism = like or Determinism.fresh()
    return ProgramStarted(
        at=0,
        program_id=f"program_{setup.id}",
        code=valid_unicode(code),
        tools=tuple(tools),
        seed=determinism.seed,
        epoch_ms=determinism.epoch_ms,
    )


def plan_replay(
    source: Record,
    code: str | None = None,
    *,
    program: int = -1,
    overrides: Mapping[str, Any] | None = None,
    live: bool = False,
    tools: Sequence[ToolSpec] = (),
) -> tuple[Record, ProgramStarted, Tape]:
    """Plan a replay of `source`. `tools` are those at hand now."""
    is_first = code is not None and program == -1 and not source.programs
    original = None if is_first else chosen_program(source, program)
    if code is None and original and (language := source.language_of(original)) != "javascript":
        raise ConfigError(
            f"This program is {language.title()} that ran at its provider, so V8 cannot replay it. "
            "Pass JavaScript of your own to try on its recorded calls.",
            code="not-javascript",
        )
    code = original.code if code is None and original else code
    assert code is not None
    recorded = {tool.full_name: tool for tool in source.setup.tools}
    if not route_of(source.setup).has_programs:  # Its calls are there to try a program on.
        recorded = {
            name: dataclasses.replace(t, allowed_callers=("programmatic",)) for name, t in recorded.items()
        }
    specs = tuple((recorded | {tool.full_name: tool for tool in tools}).values())
    names = [
        *(original.tools if original else (tool.full_name for tool in for_programs([*recorded.values()])))
    ]
    names += [tool.full_name for tool in for_programs(tools) if live]
    setup = Setup.new(
        mode="replay",
        parent_id=source.id,
        ancestors=source.ancestry,
        inputs_json=source.setup.inputs_json,
        tools=specs,
        limits=source.setup.limits,
        earlier_writes=tuple(source.writes),
        live=live,
    )
    start = opening(setup, code, list(dict.fromkeys(names)), original)
    edited = original is None or start.code.rstrip() != original.code.rstrip()
    tape = Tape(source, original, edited=edited, overrides=_encoded(overrides or {}, source), live=live)
    return Record(setup), start, tape


def rest_of_tape(replay: Record) -> Tape:
    """Rebuild the tape of a live replay from the recorded calls that it had not yet used."""
    rest = Record(replay.setup)
    rest.unused = replay.unused
    return Tape(rest, None, edited=True, overrides={}, live=True)


def chosen_program(record: Record, index: int) -> Program:
    total = len(record.programs)
    if isinstance(index, int) and -total <= index < total:
        return record.programs[index]
    fix = f"Choose from 0 to {total - 1}." if total else "Pass code to try on its recorded calls."
    raise ConfigError(
        f"This run has {count(total, 'program')}, so there is none at {index!r}. {fix}", code="no-program"
    )


def _encoded(overrides: Mapping[str, Any], source: Record) -> dict[str, bytes]:
    if not isinstance(overrides, Mapping):
        raise ConfigError(
            "overrides must map the ids of calls to results: {run.calls[0].id: value}.", code="bad-overrides"
        )
    encoded, known = {}, {call.id for call in calls_held_by(source)}
    for call_id, value in overrides.items():
        if call_id not in known:
            raise ConfigError(
                f"This run has no call with the id {call_id!r}. Take one from run.calls[n].id.",
                code="unknown-call",
            )
        try:
            encoded[call_id] = encode(value)
        except InvalidResult as error:
            raise ConfigError(
                f"The override of {call_id} cannot be used: {error}", code="bad-overrides"
            ) from None
    return encoded
