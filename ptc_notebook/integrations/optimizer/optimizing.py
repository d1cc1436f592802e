"""Split the cases, search on one part, and judge what was found on the other."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import hashlib
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import escape

from ptc_notebook.api import checks
from ptc_notebook.api.options import RunOptions
from ptc_notebook.integrations.optimizer.budget import SearchBudget
from ptc_notebook.integrations.optimizer.result import Optimization
from ptc_notebook.integrations.optimizer.search import INSTRUCTIONS, Search
from ptc_notebook.models.base import Model
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.limits import Limits
from ptc_notebook.record.setup import Route
from ptc_notebook.record.signatures import named_options
from ptc_notebook.record.text import count
from ptc_notebook.store.files import StrPath
from ptc_notebook.studies.cases.case import Case, describe_case
from ptc_notebook.studies.cases.tables import cases_from
from ptc_notebook.studies.grading.expectations import listed
from ptc_notebook.studies.grading.prompts import prompt_text
from ptc_notebook.studies.planning import open_storage
from ptc_notebook.studies.report import Report
from ptc_notebook.studies.trials.arms import arm_from
from ptc_notebook.studies.trials.design import Criteria, check_choice
from ptc_notebook.studies.trials.options import Reuse, StudyOptions
from ptc_notebook.studies.trials.states import SetUp
from ptc_notebook.studies.verdict.statistics import FEWEST_CASES
from ptc_notebook.studies.versions.spec import digest
from ptc_notebook.studies.views.progress import live_place
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.lifecycle import Approver
from ptc_notebook.tools.toolbox import Tools


@named_options()
def optimize(
    cases: Any,
    *,
    budget: float | Mapping[str, float] | None = None,
    tools: Tools | None = None,
    model: Model | str | None = None,
    instructions: str | None = None,
    reflection_model: Model | str | None = None,
    tune: Sequence[str] = ("instructions", "descriptions"),
    held_out: float = 0.4,
    seed: int = 0,
    name: str = "default",
    route: Route | None = None,
    tool_choice: str | Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    limits: Limits | None = None,
    approver: Approver | None = None,
    review: bool = False,
    stop_after: Sequence[str] | None = None,
    output_type: Any = None,
    setup: SetUp | None = None,
    concurrency: int = 1,
    reuse: Reuse = "checked",
    folder: StrPath | None = None,
    keep: bool | None = None,
    allow_writes: bool = False,
    progress: bool = True,
) -> Optimization:
    """Search for better instructions and tool descriptions, and judge them on cases that were held out.

    It changes nothing of yours and makes no version. After an interrupt, or with a larger budget, the same
    call goes on from its kept trials. The options that are not listed here are those of `evaluate`.

    Args:
        cases: The cases, each with an `expect`: a list of `ptc.Case`, a data frame, or the path of a file.
        budget: US dollars, or such as `{"total_tokens": 500_000}`. It is required, and covers the search,
            the reflection model and the held-out cases.
        instructions: The instructions to start from.
        reflection_model: The model that reads wrong trials and proposes texts. By default it is `model`.
        tune: What may change: "instructions", the tools' "descriptions", or both.
        held_out: The share of the cases that the search never sees.
        seed: It decides which cases are held out, and the order of the search.
        name: The evaluation whose trials are shared.
    """
    if budget is None or budget == {}:
        raise ConfigError(
            "A search needs a budget, since it runs the cases many times. Give US dollars, such as "
            'budget=2.50, or budget={"total_tokens": 500_000}. In a magic, write --budget 500000tokens.',
            code="no-budget",
        )
    searched, judged = _split(cases_from(cases), held_out, seed)
    run = RunOptions(
        tools=tools, model=model, route=route, instructions=instructions, tool_choice=tool_choice,
        output_type=output_type, review=review, stop_after=stop_after, settings=settings, limits=limits,
        approver=approver,
    )  # fmt: skip
    study = StudyOptions(
        criteria=Criteria(measure="correct"), setup=setup, concurrency=concurrency, reuse=reuse,
        folder=folder, allow_writes=allow_writes,
    )  # fmt: skip
    arm = arm_from("", run, [*searched, *judged], study)
    own_tools, reflector = arm.options["tools"], checks.model_from(reflection_model or arm.options["model"])
    search = Search(
        cases=searched,
        original={INSTRUCTIONS: instructions or ""} | {t.spec.full_name: t.description for t in own_tools},
        tuned=_tuned(tune, own_tools),
        tools=own_tools,
        run_options=arm.options,
        # Settings belong to a model, and another may refuse them.
        reflection_options={
            "model": reflector,
            "route": "direct",
            "settings": None if reflection_model else settings,
        },
        study_options=study,
        storage=open_storage(name, folder, keep),
        budget=SearchBudget(budget, len(judged), study.lanes),
    )
    if reflection_model is not None:
        reflector.check()
    _warn_if_too_few(judged)
    stopped = _search(search, seed, progress)
    return _judge(search, judged, stopped, progress)


def _question(case: Case) -> str:
    """Name what a case asks. Cases that open with the same words differ by their user and their data."""
    world = describe_case(case, 0).identity[2:]
    return " ".join([*prompt_text(case.prompt).casefold().split(), *map(digest, world)])


def _split(cases: Sequence[Case], share: float, seed: int) -> tuple[list[Case], list[Case]]:
    """Split the cases by their prompts, and not by their order, so that copies stay on one side."""
    if isinstance(share, bool) or not isinstance(share, int | float) or not 0 < share < 1:
        raise ConfigError(
            f"held_out is a share of the cases, above 0 and below 1, such as 0.4; not {share!r}.",
            code="bad-held-out",
        )
    if isinstance(seed, bool) or not isinstance(seed, int):
        raise ConfigError(f"seed must be a whole number, not {seed!r:.80}.", code="bad-seed")
    named = []
    for number, case in enumerate(cases, 1):
        if not case.expect:
            raise ConfigError(
                f"Case {case.name or number} has no `expect`, and a search needs one on every case.",
                code="no-expect",
            )
        named.append(copy.copy(case))
        named[-1].name = case.name or f"case {number}"  # The report then calls it what an evaluation does.
    questions = sorted(
        set(map(_question, named)),
        key=lambda question: hashlib.sha256(f"{seed} {question}".encode()).digest(),
    )
    if len(questions) < 2:
        raise ConfigError(
            "A search needs at least two different prompts, so that one can be held out.",
            code="too-few-cases",
        )
    held = set(questions[: min(max(round(share * len(questions)), 1), len(questions) - 1)])
    searched = sorted((c for c in named if _question(c) not in held), key=_question)
    return searched, [c for c in named if _question(c) in held]


def _tuned(tune: Sequence[str], tools: Sequence[Tool]) -> list[str]:
    parts = listed(tune)
    for part in parts:
        check_choice(part, ["instructions", "descriptions"], "Each part of tune")
    described = [tool.spec.full_name for tool in tools if tool.spec.kind in ("function", "custom")]
    if tuned := [INSTRUCTIONS] * ("instructions" in parts) + described * ("descriptions" in parts):
        return tuned
    raise ConfigError(
        'There is nothing to tune. Give tune=["instructions"], or tools that have a description.',
        code="nothing-to-tune",
    )


def _warn_if_too_few(judged: Sequence[Case]) -> None:
    if (held := len(set(map(_question, judged)))) < FEWEST_CASES:
        warnings.warn(
            f"{count(held, 'held-out case')} will be too few to show anything: a gain needs at least "
            f"{FEWEST_CASES} cases that it fixes. Add cases, or raise held_out.",
            stacklevel=4,
        )


def _search(search: Search, seed: int, progress: bool) -> str:
    try:
        with live_place() if progress else contextlib.nullcontext() as place:
            if place:
                search.show = lambda line: place(line, lambda: str(escape(line)))
            return search.run(seed)
    except KeyboardInterrupt:
        interrupt = KeyboardInterrupt(
            "The search was interrupted. Its trials are kept, and the same call goes on from them."
        )
        vars(interrupt)["_render_traceback_"] = [f"KeyboardInterrupt: {interrupt}"].copy
        raise interrupt from None
    except Exception as error:
        vars(error).pop("report", None)  # It is of a few search cases, and would pass for the result.
        raise


def _judge(search: Search, judged: Sequence[Case], stopped: str, progress: bool) -> Optimization:
    best, right = search.options_of(search.best), search.right
    arms = {"original": search.options_of(search.original)}
    made = f"The search made {count(search.proposals, 'proposal')}"
    seen = f"of {count(len(search.cases), 'search case')}"
    if search.best != search.original:
        arms["best"] = best
        found = (
            f"{made}. The best got {right['best']} {seen} right (was {right['original']}), "
            "which proves nothing, since it was chosen on them."
        )
    elif right:
        found = (
            f"{made}, and found nothing better than the original, which got {right['original']} {seen} right."
        )
    else:
        found = "The search stopped before it had graded the original, so no held-out case was run."
        search.budget.closed = stopped
    search.budget.held_out = 0
    report = search.study(judged, arms, progress, is_last=True)
    report = Report(dataclasses.replace(report._study, paid=search.paid), judged, address=report.address)
    return Optimization(best["instructions"], best["tools"], report, f"{found} {stopped}")
