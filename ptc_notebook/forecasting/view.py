"""Word a forecast, as text and as static HTML."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ptc_notebook.forecasting.chains import Chain
from ptc_notebook.forecasting.conversations import CHARACTERS_A_TOKEN, Conversation
from ptc_notebook.forecasting.effects import Effects
from ptc_notebook.forecasting.savings import Savings
from ptc_notebook.record.text import count, shorten
from ptc_notebook.views import hints, markup

WORTHWHILE = 0.05
_CHAINS_IN_TEXT, _CHAINS_IN_HTML, _TOOLS_IN_HTML, _CASES = 5, 12, 80, 20
_KINDS = {
    "saved": ("could go", "green"),
    "read": ("reads that the model must ask for", "blue"),
    "write": ("writes", "amber"),
    "reply": ("replies", "grey"),
}
_OUTCOMES = {
    "more": "it made a call that the log lacks, as when the model stopped early or chose among the items",
    "fewer": "it left out a logged call",
    "failed": "it failed on the logged results",
    "no results": "the log lacks a result",
}


@dataclass(frozen=True, slots=True)
class Summary:
    conversations: Sequence[Conversation]
    savings: Savings
    effects: Effects
    chains: Sequence[Chain]
    worthwhile: bool
    model: str | None
    lacks_definitions: bool


def percent(part: float, whole: float) -> str:
    share = abs(part) / whole if whole else 0
    share = 0.99 if 0.99 < share < 1 else share
    # 4.6% must not read as the 5% that it falls short of.
    return f"{share:.0%}" if not 0 < share < WORTHWHILE else f"{max(int(1000 * share), 1) / 10:g}%"


def headline(summary: Summary) -> str:
    savings = summary.savings
    saved, requests, net = savings.requests["saved"], savings.requests.total(), savings.net
    tokens = f"{percent(net, savings.tokens.total())} {'of' if net >= 0 else 'to'} input tokens"
    scope = f"{count(len(summary.conversations), 'conversation')}, {count(requests, 'request')}."
    scope += " Programs" if summary.worthwhile else " Programs would not pay. They"
    if not saved:
        return f"{scope} could save no request, and their own prompt would add {tokens}."
    saving = f"{scope} could save up to {count(saved, 'request')} ({percent(saved, requests)})"
    if net < 0:
        return f"{saving}, but their own prompt would still add {tokens}."
    return f"{saving}, and {tokens} after their own prompt."


def money(summary: Summary) -> str | None:
    cost, saved = summary.savings.cost, summary.savings.cost_saved
    if not cost or saved is None:
        return None
    figure = f"${abs(saved):,.2f}" if abs(saved) >= 0.1 else f"${abs(saved):.4f}"
    verb = f"could save up to {figure}" if saved >= 0 else f"would add {figure}"
    is_cached = any(
        request.tokens.cached_tokens for each in summary.conversations for request in each.requests
    )
    return f"They {verb}, or {percent(saved, cost)} of what the input cost{', cache included' * is_cached}."


def notes(summary: Summary) -> Iterator[str]:
    """Yield what a reader must know to trust the figures."""
    savings, effects = summary.savings, summary.effects
    requests = [request for conversation in summary.conversations for request in conversation.requests]
    if any((model := each.record.setup.model) and model.scripted for each in summary.conversations):
        yield "The log is of a scripted model, so it says nothing about a real one."
    if savings.estimated:
        where = "" if savings.estimated == len(requests) else f" for {count(savings.estimated, 'request')}"
        yield (
            f"The log has no usage{where}, so tokens are estimates, at {CHARACTERS_A_TOKEN} characters each "
            "and with nothing cached."
        )
    if summary.lacks_definitions:
        yield "The log has no tool definitions, so short ones stand in. Give your tools for a closer count."
    if effects.guessed:
        writes = ", ".join(name for name, is_write in effects.guessed.items() if is_write)
        guess = (
            f"Writes are guessed from names: {shorten(writes, 600)}"
            if writes
            else "No name looks like a write"
        )
        yield f"{guess}. If that guess is wrong, pass {hints.either('--writes', 'writes=')}."
    if effects.unmatched:
        yield f"No tool matches {shorten(', '.join(effects.unmatched), 300)}, which is given as a write."
    if blind := sum(call.call.result_json is None for request in requests for call in request.calls):
        yield f"The log lacks the results of {count(blind, 'call')}, so no argument could be traced to them."
    if programs := sum(request.has_program for request in requests):
        yield f"{count(programs, 'request')} already used programs, and can save no more."
    if savings.left_direct:
        yield (
            f"The tokens leave out {count(savings.left_direct, 'request')} that could go, "
            "whose tools cost more to declare than they save."
        )


def _not_shown(summary: Summary, shown: int) -> str | None:
    rest = summary.chains[shown:]
    saved = summary.savings.requests["saved"] - sum(chain.requests_saved for chain in summary.chains[:shown])
    places = [count(len(rest), "more chain")] * bool(rest)
    places += ["series of calls that occur once"] * (saved > sum(chain.requests_saved for chain in rest))
    return f"And {count(saved, 'request')} in {' and '.join(places)}." if saved else None


def text(summary: Summary) -> str:
    chains = [*map(repr, summary.chains[:_CHAINS_IN_TEXT]), _not_shown(summary, _CHAINS_IN_TEXT)]
    closing = (
        "Each saving is an upper bound, unless programs also trim results. Only a study shows what they do."
    )
    lines = [
        headline(summary),
        *(f"  {line}" for line in chains if line),
        money(summary),
        *notes(summary),
        closing,
    ]
    return "\n".join(filter(None, lines))


def html(summary: Summary, expression: str) -> str:
    """Render the view. `expression` is Python that gives the forecast again."""
    return markup.fit(
        lambda scale: markup.render(
            "forecast.html",
            "ptc_notebook.forecasting",
            summary=summary,
            savings=summary.savings,
            headline=headline(summary),
            money=money(summary),
            notes=list(notes(summary)),
            chains=summary.chains[: (shown := max(1, round(_CHAINS_IN_HTML * scale)))],
            not_shown=_not_shown(summary, shown),
            tools=sorted(summary.savings.callers.items(), key=lambda pair: (pair[1] == "direct", pair[0])),
            most_tools=round(_TOOLS_IN_HTML * scale),
            study=_study(summary, expression),
            KINDS=_KINDS,
            OUTCOMES=_OUTCOMES,
            percent=percent,
            as_json=lambda value: json.dumps(value, ensure_ascii=False),
        )
    )


def _study(summary: Summary, expression: str) -> str:
    """Write the cell that compares direct calls with programs, on an even sample of the log."""
    logged = (each.record.setup.model for each in summary.conversations)
    name = summary.model or next((model.name for model in logged if model and not model.scripted), None)
    model = hints.literal(name) if name else '"gpt-5.6"  # Name the model that your agent uses.'
    step = -(-len(summary.conversations) // _CASES)
    sample = f"[::{step}]" if step > 1 else ""
    return f"""\
import ptc_notebook as ptc

forecast = {expression}
model = {model}
runs = [run for run in forecast.runs{sample} if run.answer and run.record.setup.prompt]
# The logged answer stands in for a right one. Write your own `expect` where you can.
judges = [ptc.Judge(f"It agrees with this answer: {{run.answer}}", model) for run in runs]
cases = [ptc.Case.from_run(run, judge) for run, judge in zip(runs, judges)]
instructions = runs[0].record.setup.instructions
ptc.compare(cases, tools=forecast.tools, model=model, instructions=instructions)"""
