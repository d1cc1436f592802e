"""Open logs, and hand their runs to the forecast."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from ptc_notebook.api.handle import Run
from ptc_notebook.forecasting.effects import Writes, effects_of
from ptc_notebook.forecasting.forecast import Forecast
from ptc_notebook.integrations.importing.recorded import tools_recorded_in
from ptc_notebook.integrations.importing.runs import import_runs
from ptc_notebook.integrations.importing.sources import is_path
from ptc_notebook.models.base import Model
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.signatures import named_options
from ptc_notebook.tools.toolbox import Toolbox, Tools
from ptc_notebook.views.hints import literal


@named_options()
def forecast(
    logs: object, *, tools: Tools | None = None, writes: Writes = None, model: Model | str | None = None
) -> Forecast:
    """Say what programs would save an agent that calls its tools directly. No model or tool is called.

    Args:
        logs: Anything that `interop.import_runs` takes, or runs.
        tools: The agent's tools, for their definitions and effects. By default, recorded ones.
        writes: The names, or patterns such as "cancel_*", of the tools that change something. Without it,
            the effect of a tool that is not marked is guessed from its name.
        model: The model whose prices count: a name, or a model with `prices`. By default, the logged one.
    """
    if not isinstance(model, Model | str | None):
        raise ConfigError(
            f'model must be a name, such as "gpt-5.6", or a ptc.Model; not {model!r:.80}.', code="bad-model"
        )
    given = Toolbox.of(tools)
    writes = list(writes) if isinstance(writes, Iterator) else writes
    runs = _runs_in(logs)
    records = [run.record for run in runs]
    if not any(record.turns for record in records):
        raise ConfigError(
            "These runs hold no request to a model, so there is nothing to save. Log its messages too.",
            code="no-requests",
        )
    effects = effects_of(records, given, writes)
    remade_by = None
    if isinstance(logs, str | os.PathLike) and is_path(logs) and not given:
        named = "" if writes is None else f", writes=[{', '.join(map(literal, sorted(effects.writes)))}]"
        remade_by = f"ptc.forecast({literal(os.fspath(logs))}{named})"
    chosen = list(given.values()) or tools_recorded_in(records, effects.writes)
    return Forecast(runs, chosen, effects, model, are_recorded=not given, remade_by=remade_by)


def _runs_in(logs: object) -> list[Run]:
    given = list(logs) if isinstance(logs, list | tuple | Iterator) else [logs]
    if runs := [each for each in given if isinstance(each, Run)]:
        rest = [each for each in given if not isinstance(each, Run)]
        return [*runs, *(import_runs(rest) if rest else ())]
    if isinstance(logs, Iterable) and not given:
        raise ConfigError("There are no logs. Pass a file, a folder, messages or runs.", code="empty-log")
    return import_runs(given if isinstance(logs, Iterator) else logs)
