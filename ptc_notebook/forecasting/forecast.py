"""Build a forecast from runs."""

from __future__ import annotations

from collections.abc import Sequence

from ptc_notebook.api.blocking import wait_for
from ptc_notebook.api.handle import Run
from ptc_notebook.api.learning import learn_schemas
from ptc_notebook.forecasting import view
from ptc_notebook.forecasting.chains import Chain, chains_of
from ptc_notebook.forecasting.conversations import has_big_integer, read_conversation
from ptc_notebook.forecasting.effects import Effects
from ptc_notebook.forecasting.origins import trace_origins
from ptc_notebook.forecasting.savings import ALLOWED, Callers, Ledger, shapes_needed
from ptc_notebook.forecasting.stretches import stretches_in
from ptc_notebook.models.base import Model
from ptc_notebook.record.call_key import CallKeys
from ptc_notebook.record.items import PROGRAM_TOOL
from ptc_notebook.store import files
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.toolbox import Toolbox
from ptc_notebook.views import hints, markup


class Forecast:
    """What programs could save an agent, judged from its logs. Every saving is an upper bound.

    Attributes:
        requests: The model requests in the log.
        requests_saved: The requests to which the model added nothing, so that a program could replace them.
        input_tokens: The input of all the requests. It is estimated where the log has no usage.
        prompt_overhead: The tokens that the prompt for programs would add, over all the requests that remain.
        tokens_saved: The input of the saved requests, less `prompt_overhead`. It can be negative.
        cost_saved: The same in US dollars, with cached input priced as cached. None if no price is known.
        worthwhile: Whether `tokens_saved` is at least 5% of `input_tokens`.
        chains: The series of calls that recur, best first, each with its program.
        callers: The advice for each tool: "direct", "programmatic" or "both".
        tools: The tools with those callers, and the shapes that programs need, ready for `ptc.compare`.
        runs: The log's conversations.
    """

    def __init__(
        self,
        runs: Sequence[Run],
        tools: Sequence[Tool],
        effects: Effects,
        model: Model | str | None,
        *,
        are_recorded: bool,
        remade_by: str | None,
    ) -> None:
        conversations = [read_conversation(run.record, number) for number, run in enumerate(runs, 1)]
        trace_origins(conversations)
        stretches = [stretch for each in conversations for stretch in stretches_in(each, effects.writes)]
        logged = {s.full_name: s for run in runs for s in run.record.setup.tools if s.name != PROGRAM_TOOL}
        big = {call.tool for stretch in stretches for call in stretch.calls if has_big_integer(call.call)}
        big &= {tool.spec.full_name for tool in tools if tool.spec.kind == "function"}
        given = Toolbox.of(
            [
                tool.with_options(big_integers="string") if tool.spec.full_name in big else tool
                for tool in tools
            ]
        )
        key = CallKeys([*logged.values(), *given.specs])
        chains = wait_for(lambda _: chains_of(stretches, key))
        # A shape is sent with every request, so it is left out where programs only pass the results on.
        unshaped = {call.tool for stretch in stretches for call in stretch.calls} - shapes_needed(chains)
        learned = Toolbox.of(learn_schemas(runs, [given[name] for name in given if name not in unshaped]))
        shaped = Toolbox(given | learned)
        specs = logged | {spec.full_name: spec for spec in shaped.specs}
        ledger = Ledger(conversations, specs, () if are_recorded else shaped, model)
        savings = ledger.savings(stretches, effects.writes)

        self.runs = list(runs)
        self.requests: int = savings.requests.total()
        self.requests_saved: int = savings.requests["saved"]
        self.input_tokens: int = savings.tokens.total()
        self.prompt_overhead: int = savings.overhead
        self.tokens_saved: int = savings.net
        self.cost_saved: float | None = savings.cost_saved
        self.worthwhile: bool = 0 < self.tokens_saved >= view.WORTHWHILE * self.input_tokens
        self.chains: list[Chain] = chains
        self.callers: dict[str, Callers] = savings.callers
        self.tools: list[Tool] = []
        for name, tool in shaped.items():
            if tool.spec.kind != "hosted":
                tool = tool.with_options(allowed_callers=ALLOWED[self.callers[name]])
            if (
                name in effects.writes
                and name not in effects.guessed
                and not (are_recorded or tool.spec.writes)
            ):
                tool = tool.with_options(writes=True)
            self.tools.append(tool)
        priced = model.info.name if isinstance(model, Model) else model
        inferred = are_recorded and any(not spec.parameters for spec in logged.values())
        self._remade_by = remade_by
        self._summary = view.Summary(
            conversations, savings, effects, self.chains, self.worthwhile, priced, inferred
        )

    def __repr__(self) -> str:
        return view.text(self._summary)

    def _repr_html_(self) -> str:
        return view.html(self._summary, self._remade_by or hints.about(self, noun="forecast").expression)

    def to_html(self, path: files.StrPath | None = None) -> str:
        """Return the view as one offline page, and write it to `path` if that is given."""
        return files.page(markup.page("Would programs pay?", self._repr_html_()), path)
