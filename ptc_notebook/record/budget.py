"""Read a budget: the most that a run or a study may spend, in each of some measures."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping

from ptc_notebook.record.errors import ConfigError, did_you_mean

BudgetOption = float | str | Mapping[str, float] | None
_TEXT = re.compile(r"\$?(\d[\d_]*\.?\d*|\.\d+) *(tokens|requests)?")
_MEASURE_OF = {None: "cost", "tokens": "total_tokens", "requests": "requests"}


def budget_from(given: BudgetOption, measures: Collection[str]) -> dict[str, float]:
    """Read US dollars, `{measure: most}`, or a magic's text: `2.50`, `500000tokens` or `80requests`."""
    if isinstance(given, str) and (found := _TEXT.fullmatch(given.strip())):
        given = {_MEASURE_OF[found[2]]: float(found[1].replace("_", ""))}
    limits = dict(given) if isinstance(given, Mapping) else {} if given is None else {"cost": given}
    for measure, most in limits.items():
        if measure not in measures:
            near = did_you_mean(str(measure), measures)
            raise ConfigError(
                f"A key of budget must be one of {', '.join(measures)}, not {measure!r}.{near}",
                code="bad-budget",
            )
        if isinstance(most, bool) or not isinstance(most, int | float) or not most >= 0:
            raise ConfigError(
                'budget must be US dollars, such as 2.50, or as {"total_tokens": 500_000}, '
                f"which a magic takes as --budget 500000tokens; not {given!r:.80}.",
                code="bad-budget",
            )
    return {measure: float(most) for measure, most in limits.items() if most != math.inf}
