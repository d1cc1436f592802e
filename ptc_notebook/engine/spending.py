"""Say when a run may send no more requests."""

from __future__ import annotations

from ptc_notebook.record.errors import Failure
from ptc_notebook.record.state import Record

MEASURES = ("cost", "total_tokens", "input_tokens", "output_tokens", "requests")


def breach(record: Record) -> Failure | None:
    """Return the failure that keeps the model from being asked again, if there is one."""
    limits = record.setup.limits
    if len(record.turns) >= limits.max_requests:
        return limits.breach("max_requests")
    program_goes_on = any(not program.finished for program in record.programs)
    if record.turns_since_user >= limits.max_turns + program_goes_on:
        return limits.breach("max_turns")
    return over_budget(record)


def over_budget(record: Record) -> Failure | None:
    """Return a failure if the model and the user's model have spent the budget between them."""
    setup = record.setup
    if not setup.budget or setup.played:
        return None
    spenders = [
        (record.usage, setup.model, any(turn.tokens for turn in record.turns)),
        (record.user_usage, setup.user and setup.user.model, any(turn.tokens for turn in record.user_turns)),
    ]
    for measure, most in setup.budget.items():
        for usage, model, has_answered in spenders:
            if model and has_answered and not model.scripted and getattr(usage, measure) is None:
                fix = 'Give the model its prices=, or use budget={"total_tokens": ...}.'
                unknown = f"The budget cannot be kept, because the {measure} of {model.name} is unknown."
                return Failure(
                    "limit", f"{unknown} {fix if measure == 'cost' else 'Limit the requests instead.'}"
                )
        if (spent := sum(getattr(usage, measure) or 0 for usage, _, _ in spenders)) >= most:
            shown = "${:,.4f}" if measure == "cost" else "{:,.0f}"
            return Failure(
                "limit",
                f"The budget for {measure} is spent: {shown.format(spent)} of {shown.format(most)}. "
                "Raise budget=, or continue the conversation with after=.",
            )
    return None
