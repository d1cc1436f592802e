"""Put a finished or paused run in the explorer, and answer the explorer's requests."""

from __future__ import annotations

import dataclasses
import json
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.text import shorten
from ptc_notebook.views import bundle, model
from ptc_notebook.views.cells import replay_cell
from ptc_notebook.views.completions import completions
from ptc_notebook.views.hints import Hints, about_run
from ptc_notebook.views.subject import Analysed, Inspectable
from ptc_notebook.views.view_model import WHOLE, run_model
from ptc_notebook.views.waterfall import longest_value

_SENT_CHARACTERS = 4_000_000  # The calls share these. The explorer asks for any value that did not fit.
_MOST_DIFFERING_LINES = 400


Handle = TypeVar("Handle", bound=Inspectable)


def analysed_model(analyses: Analysed, **options: Any) -> model.Run:
    """Build the view model with the findings, and with what each program's variables held."""
    record, findings = analyses.checked()
    run = run_model(record, findings, findings.skipped, **options)
    run["variables"] = [
        [{"name": held.name, "line": held.line, "summary": held.summary} for held in analyses.variables(n)]
        for n in range(len(record.programs))
    ]
    return run


def interactive_page(title: str, analyses: Analysed) -> str:
    """Return a page with every value, and the answer to each request that a view which cannot edit makes."""
    record, _ = analyses.checked(in_full=True)
    run = analysed_model(analyses)
    answers = {f"fates {n}": analyses.fates(call.id) for n, call in enumerate(record.calls, 1)}
    for program, variables in enumerate(run["variables"]):
        for name in (variable["name"] for variable in variables):
            answers[f"variable {program} {name}"] = (analyses.value(program, name) or b"null").decode()
    texts = {key: bundle.as_json(answer) for key, answer in answers.items()}
    return bundle.explorer_page(title, {"run": run, "answers": texts})


class Inspector(Generic[Handle]):
    """A widget in which to look through a run, edit it, and replay it.

    Args:
        run: The run to inspect.
        editable: Whether it offers the editor and replays.
        decide: A function that gives pending calls their buttons. It is called with `{call.id: approved}`.

    Attributes:
        replayed: The run that the latest replay made, or None.
        widget: The widget itself, to place in a layout.
    """

    def __init__(
        self, run: Handle, *, editable: bool = True, decide: Callable[[dict[str, bool]], None] | None = None
    ) -> None:
        from ptc_notebook.views.explorer import Explorer  # A page has no need of ipywidgets.

        self.replayed: Handle | None = None
        self._run, self._editable, self._deciding = run, editable, decide is not None
        self._in_magic = Hints().in_magic  # A click comes when the magic has long returned.
        # Each program's latest replay, with the numbers of the calls whose results were edited.
        self._replays: dict[int, tuple[Handle, list[int]]] = {}
        handlers: dict[str, Callable[..., Any]] = {
            "values": self._values,
            "result": lambda number: self._run.record.calls[number - 1].result_json,
            "fates": self._fates,
            "variable": self._variable,
            "search": self._search,
            "replay": self._replay,
            "check": self._check,
            "cell": self._cell,
        }
        self.widget = Explorer(self._model(None), handlers | ({"decide": decide} if decide else {}))

    def show(self, run: Handle, closed: str | None = None) -> None:
        """Show the run that a pause led to. `closed` says why the buttons no longer apply."""
        self._run = run
        self.widget.draw(self._model(closed))

    def close(self) -> None:
        """Free the widget, and with it the run. The static view takes its place."""
        self.widget.close()

    def __repr__(self) -> str:
        return repr(self._run)

    def __str__(self) -> str:
        return str(self._run)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, object]:
        static = self._run._repr_mimebundle_()
        return {**self.widget.outputs(static)[1], **static}

    def _ipython_display_(self) -> None:
        from IPython.display import display

        display(*self.widget.outputs(self._run._repr_mimebundle_()), raw=True)

    def _display_(self) -> object:
        """Give marimo the widget."""
        return self.widget

    def _model(self, closed: str | None) -> model.Run:
        record = self._run.record
        self._length = min(max(_SENT_CHARACTERS // (len(record.calls) or 1), 200), 50_000)
        self._hints = dataclasses.replace(about_run(self._run), in_magic=self._in_magic)
        limits = dataclasses.replace(WHOLE, value_characters=self._length)
        run = analysed_model(self._run._analyses, limits=limits, hints=self._hints)
        run["notes"] += filter(None, [self._run._notice])
        if self._editable:
            run["editing"] = {"code": [p.code for p in record.programs], "tools": completions(record)}
        if self._deciding:
            run["deciding"] = {"closed": closed}
        return run

    def _values(self, number: int) -> dict[str, str]:
        call = self._run.record.calls[number - 1]
        return {"arguments": call.arguments_json.decode(), "printed": call.printed, "detail": call.detail}

    def _fates(self, number: int, replay: int | None) -> Any:
        run = self._run if replay is None else self._replays[replay][0]
        call_id = self._run.record.calls[number - 1].id
        return run._analyses.fates(call_id) if call_id in run.record.calls_by_id else None

    def _variable(self, program: int, name: str, replayed: bool) -> bytes:
        run, index = (self._replays[program][0], 0) if replayed else (self._run, program)
        if (value := run._analyses.value(index, name)) is None:
            raise ConfigError(
                f"{name} could not be read: the program reached a limit when it was replayed.",
                code="variable-unreadable",
            )
        return value

    def _search(self, patterns: list[str]) -> list[list[int]]:
        """List, for each pattern, the calls that fit it among those which were not sent whole."""
        expressions = [re.compile(pattern, re.IGNORECASE) for pattern in patterns]
        found: list[list[int]] = [[] for _ in patterns]
        for number, call in enumerate(self._run.record.calls, 1):
            if longest_value(call) > self._length:
                text = " ".join([*self._values(number).values(), (call.result_json or b"").decode()])
                for numbers, expression in zip(found, expressions, strict=True):
                    numbers += [number] if expression.search(text) else []
        return found

    def _edited(self, results: Mapping[str, str]) -> dict[int, Any]:
        """Parse each edited result, and return it by the index of its call."""
        values = {}
        for number, text in results.items():
            try:
                values[int(number) - 1] = json.loads(text)
            except ValueError as error:
                raise ConfigError(
                    f"The edited result of call {number} is not JSON. {error}.", code="edit-not-json"
                ) from None
        return values

    def _replay(self, program: int, code: str, results: Mapping[str, str]) -> model.Replay:
        record, edited = self._run.record, self._edited(results)
        overrides = {record.calls[index].id: value for index, value in edited.items()}
        index = program if record.programs else -1
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The override of")  # The view names each unused edit itself.
            self.replayed = self._run.replay(code, program=index, overrides=overrides)
        self._replays[program] = self.replayed, [position + 1 for position in edited]
        return self._outcome(program, run_model(self.replayed.record, choose=lambda _: []))

    def _check(self, program: int) -> model.Replay:
        return self._outcome(
            program, analysed_model(self._replays[program][0]._analyses, choose=lambda _: [])
        )

    def _outcome(self, program: int, run: model.Run) -> model.Replay:
        replayed, edited = self._replays[program]
        made, numbered = replayed.record.calls_by_id, enumerate(self._run.record.calls, 1)
        lines = {number: made[call.id].line for number, call in numbered if call.id in made}
        changes = self._run.diff(replayed).changes
        return {
            "run": run,
            "changes": {
                part: _shortened(changes[part]) for part in ("status", "output", "calls") if part in changes
            },
            "lines": lines,
            "unused": [number for number in edited if number not in lines],
        }

    def _cell(self, program: int, code: str, results: Mapping[str, str]) -> str:
        return replay_cell(self._run, self._hints, code, program, self._edited(results))


def _shortened(lines: list[str]) -> list[str]:
    left_out = len(lines) - _MOST_DIFFERING_LINES
    return [shorten(line, 2000) for line in lines[:_MOST_DIFFERING_LINES]] + [f"  … {left_out:,} more"] * (
        left_out > 0
    )
