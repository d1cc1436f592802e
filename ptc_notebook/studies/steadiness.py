"""Tell the gate whether a case fell by chance, by running it again. No write outside a state is repeated."""

from __future__ import annotations

from collections.abc import Sequence

from ptc_notebook.studies.runner import TrialRunner
from ptc_notebook.studies.trials.design import Slot
from ptc_notebook.studies.verdict.gate import RERUNS, Steadiness
from ptc_notebook.tools.threads import CallerThread


async def find_waver(runner: TrialRunner, cases: Sequence[int], thread: CallerThread) -> Steadiness:
    """Run the last arm's trials of `cases` again, until one gets another grade."""
    sheet, design = runner.sheet, runner.sheet.design
    arm, unknown = sheet.arms[design.last], None
    first = {case: sheet.trials[Slot(case, design.last, 0)] for case in cases}
    in_state, outside = set[str](), set[int]()
    for case, trial in first.items():
        for call in trial.kept.made_calls():
            if call.id in (trial.kept.notes.used_state or ()):
                in_state.add(call.tool)
            elif call.ran and arm.effect_of(call.tool) != "read" and not arm.is_recorded(call.tool):
                outside.add(case)
                unknown = f"{call.tool} may write, and the gate never repeats a write."
    recorded = {name for name in arm.tools if arm.is_recorded(name)}
    for repeat in range(design.repeats, design.repeats + RERUNS):
        for case in (case for case in cases if case not in outside):
            slot = Slot(case, design.last, repeat)
            keys = runner.add((slot._replace(case=copy) for copy in design.copies_of(case)), retry=True)
            # A repeat from before the fall says nothing of whether today's model wavers.
            runner.kept.not_before |= dict.fromkeys(keys, first[case].summary.created)
            await runner.settle(thread, in_state | recorded)
            if slot not in sheet.trials:
                return Steadiness(unknown=sheet.outages.get(slot) or runner.stopped or "")
            if sheet.trials[slot].grade.correct not in (None, first[case].grade.correct):
                return Steadiness(wavers=True)
    return Steadiness(unknown=unknown)
