"""These tests stand behind a verdict. Each is one-sided at 5%, so each interval covers 90%."""

from __future__ import annotations

import bisect
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

ALPHA = 0.05
FEWEST_CASES = 5
"""With fewer, no exact test can reach 5%, and a t-test would rest on its assumptions alone."""
MOST_CASES = 100_000
"""The search for a study's size gives up here."""
_POWER = 0.8


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None = None
    high: float | None = None


def upper_bound(hits: float, cases: int) -> float:
    """This gives the exact (Clopper-Pearson) bound on a share, of which `hits` in `cases` were seen."""
    from scipy.special import betaincinv

    return 1.0 if hits >= cases else float(betaincinv(hits + 1, cases - hits, 1 - ALPHA))


def share(values: Sequence[float]) -> Estimate | None:
    if not values:
        return None
    hits, cases = math.fsum(values), len(values)
    return Estimate(hits / cases, 1 - upper_bound(cases - hits, cases), upper_bound(hits, cases))


def mean(values: Sequence[float]) -> Estimate | None:
    """The mean has Student's interval. On the differences within cases, that is the paired t-test."""
    from scipy.special import stdtrit

    if not values:
        return None
    centre, cases = statistics.fmean(values), len(values)
    if cases < FEWEST_CASES:
        return Estimate(centre)
    reach = float(stdtrit(cases - 1, 1 - ALPHA)) * statistics.stdev(values) / math.sqrt(cases)
    return Estimate(centre, centre - reach, centre + reach)


def sign_test(lost: int, won: int) -> float:
    """This gives the chance of losing this many of the cases on which two equal arms disagree.

    It is summed here, because importing scipy takes longer than the rest of an evaluation's report.
    """
    if won >= lost:
        return 1 - sign_test(won + 1, lost - 1) if lost else 1.0
    cases = lost + won
    term = math.exp(
        math.lgamma(cases + 1) - math.lgamma(won + 1) - math.lgamma(lost + 1) - cases * math.log(2)
    )
    total = 0.0
    while term > total * 1e-16:
        total += term
        term *= won / (cases - won + 1)
        won -= 1
    return total


def cases_to_bound(lost_share: float, margin: float) -> int | None:
    """This counts the cases that would put the bound within `margin`, if they were lost at this rate."""
    sizes = range(1, MOST_CASES)
    found = bisect.bisect(sizes, False, key=lambda cases: upper_bound(lost_share * cases, cases) <= margin)
    return sizes[found] if found < len(sizes) else None


def cases_to_show_worse(lost_share: float, won_share: float) -> int | None:
    """This counts the cases that would pass the sign test, if they were lost and won at these rates."""
    cases = FEWEST_CASES
    while lost_share > won_share and cases < MOST_CASES:
        if sign_test(math.floor(lost_share * cases), math.ceil(won_share * cases)) <= ALPHA:
            return cases
        cases += 1 + cases // 50
    return None


def cases_to_show_difference(differences: Sequence[float]) -> int | None:
    """This counts the cases that would show a mean difference of this size, four times in five."""
    centre, normal = statistics.fmean(differences), statistics.NormalDist()
    if centre == 0:
        return None
    spread = statistics.stdev(differences) if len(differences) > 1 else 0
    cases = math.ceil(((normal.inv_cdf(1 - ALPHA) + normal.inv_cdf(_POWER)) * spread / centre) ** 2)
    return max(cases, FEWEST_CASES, len(differences) + 1) if cases < MOST_CASES else None
