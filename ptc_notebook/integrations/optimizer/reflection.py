"""Write what the reflection model is asked, and read the text that it proposes.

The prompt of `gepa` tells the model to copy facts from the cases, which teaches answers and no method.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator, Sequence

from ptc_notebook.api.handle import Run
from ptc_notebook.record.setup import ToolSpec
from ptc_notebook.record.text import shorten
from ptc_notebook.studies.cases.case import Case
from ptc_notebook.studies.grading.prompts import prompt_text
from ptc_notebook.studies.trials.trial import Trial
from ptc_notebook.tools.declarations import declare

_MOST_SHOWN = 4
_TASK = """\
An assistant answers questions with tools. It calls them directly, or from a JavaScript program of which it \
sees only the output. You are improving {subject}.

The tools:
{tools}

{context}The present text:
<text>
{text}
</text>

This is what the assistant did with it:

{trials}

{rejected}Write a better text. Work out why the wrong answers were wrong, and say what to do \
instead, as a method that holds for any question of this kind. It will be judged on other questions, so copy \
no question, answer, name or figure from these. Keep what works, and keep it short. This is attempt {attempt}.
Reply with the new text alone, in one block between ``` lines."""


def reflection_prompt(
    *,
    tool: str | None,
    text: str,
    instructions: str,
    tools: Sequence[ToolSpec],
    feedback: Sequence[str],
    rejected: Sequence[str],
    attempt: int,
) -> str:
    """Ask for new instructions, or for a new description of `tool`.

    `rejected` has the earlier proposals for this text. `attempt` makes each prompt differ from the last,
    whose reply would otherwise come back from the store.
    """
    tried = "".join(f"<text>\n{shorten(earlier, 600)}\n</text>\n" for earlier in rejected[-2:])
    return _TASK.format(
        subject=f"the description of its tool {tool}" if tool else "its instructions",
        tools=shorten(declare(tools), 6000),
        context=f"Its instructions:\n{instructions}\n\n" if tool and instructions else "",
        text=text,
        trials="\n\n".join(feedback),
        rejected=f"These were already tried in its place, and did not solve it:\n{tried}\n" if tried else "",
        attempt=attempt,
    )


def proposal_in(reply: str) -> str:
    """Take the text from the first fence to the last, since it may hold an example in a fence of its own."""
    fenced = re.search(r"```(?:[\w-]*[ \t]*\n)?(.*)```", reply, re.DOTALL)
    text = re.sub(r"^\s*<text>|</text>\s*$", "", fenced[1] if fenced else reply).strip()
    with contextlib.suppress(ValueError):
        match json.loads(text):
            case {"text": str(inner)}:  # A small model takes the fence for a call to write JSON.
                return inner.strip()
    return text


def feedback_on(case: Case, trial: Trial) -> str:
    """Describe one trial. A wrong one shows its programs, their faults and the evidence it lost."""
    lines = [f"Question: {shorten(prompt_text(case.prompt), 1500)}"]
    if not trial.grade.correct:
        turns = trial.kept.record().messages[1:-1] if case.user else []
        lines += [f"{turn['role'].title()}: {shorten(str(turn['content']), 300)}" for turn in turns[-10:]]
        lines += _steps(Run(trial.kept.record()), trial.missing_evidence)
    lines.append(f"Answer: {shorten(trial.summary.answer or '(none)', 500)}")
    lines.append(f"Grade: {'right' if trial.grade.correct else 'wrong'}. {trial.grade.reason}")
    return "\n".join(lines)


def _steps(run: Run, missing_evidence: Sequence[str]) -> Iterator[str]:
    for program in run.programs[-2:]:
        yield f"Program:\n{shorten(program.code, 1500)}"
        if program.error:
            yield f"It failed: {shorten(str(program.error), 400)}"
        yield f"Its output: {shorten(program.output, 400) or '(none)'}"
    # One call of each tool and outcome shows the shape of its results, which the assistant may have guessed.
    for call in list({(call.tool, call.status): call for call in run.calls}.values())[:_MOST_SHOWN]:
        arguments, result = (
            shorten((text or b"").decode(), 300) for text in (call.arguments_json, call.result_json)
        )
        yield f"Call: {call.tool}({arguments}) gave {result}"
    if not run.calls:
        yield "It called no tool."
    for message in list(dict.fromkeys(finding.message for finding in run.findings()))[:_MOST_SHOWN]:
        yield f"Finding: {shorten(message, 400)}"
    for value, fate in run.evidence(missing_evidence).required.items() if missing_evidence else ():
        why = "a tool returned it, and the program dropped it" if fate == "dropped" else "no call fetched it"
        yield f"Lost evidence: the assistant never saw {shorten(value, 100)}, because {why}."
