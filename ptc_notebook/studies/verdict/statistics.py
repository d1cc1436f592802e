"""Compute the one-sided tests and the intervals behind a verdict."""

from __future__ import annotations

import bisect
import functools
import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

ALPHA = 0.05
ALPHA_OF_AN_EDIT = 0.005
"""At 5%, a third of all series of ten edits that change nothing would adopt one."""
ALPHA_OF_A_LOOK = 0.002
"""`repeats="auto"` tests one edit up to four times."""
FEWEST_CASES = 5
"""With fewer, no exact test can reach 5%, and a t-test would rest on its assumptions alone."""
MOST_CASES = 100_000
"""Where the search for a study's size gives up."""
_POWER = 0.8
_NORMAL = statistics.NormalDist()


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None = None
    high: float | None = None


def _incomplete_beta(a: float, b: float, x: float) -> float:
    """Evaluate the regularised incomplete beta function, by its continued fraction (DLMF 8.17.22)."""
    if x > (a + 1) / (a + b + 2) + 1e-12:
        return 1 - _incomplete_beta(b, a, 1 - x)
    if x <= 0:
        return 0.0
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    value, upper, lower = math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / a, 1.0, 0.0
    for n in itertools.count(1):  # Lentz's method, with the ratios of successive numerators and denominators.
        m = n // 2
        term = (m * (b - m) if n % 2 == 0 else -(a + m) * (a + b + m)) * x / ((a + n - 1) * (a + n))
        upper, lower = 1 + term / upper, 1 / (1 + term * lower)
        value /= upper * lower
        if abs(upper * lower - 1) < 1e-14:
            break
    return value


def _solve(rising: Callable[[float], float], target: float) -> float:
    """Find where a rising function on (0, 1) meets `target`."""
    steps = 1 << 44
    return bisect.bisect(range(steps), target, key=lambda step: rising(step / steps)) / steps


@functools.lru_cache(1024)
def upper_bound(hits: float, cases: int) -> float:
    """Return the exact (Clopper-Pearson) 95% bound on a share, of which `hits` in `cases` were seen."""
    return 1.0 if hits >= cases else _solve(lambda x: _incomplete_beta(hits + 1, cases - hits, x), 1 - ALPHA)


@functools.lru_cache(256)
def _t_quantile(freedom: int, alpha: float) -> float:
    x = _solve(lambda x: _incomplete_beta(freedom / 2, 0.5, x), 2 * alpha)
    return math.sqrt(freedom * (1 - x) / x)


def share(values: Sequence[float]) -> Estimate | None:
    """Estimate a share, with its exact 90% interval."""
    if not values:
        return None
    hits, cases = math.fsum(values), len(values)
    return Estimate(hits / cases, 1 - upper_bound(cases - hits, cases), upper_bound(hits, cases))


def mean(values: Sequence[float], alpha: float = ALPHA) -> Estimate | None:
    """Estimate a mean, with Student's interval. On the differences within cases, it is the paired t-test."""
    if not values:
        return None
    centre, cases = statistics.fmean(values), len(values)
    if cases < FEWEST_CASES:
        return Estimate(centre)
    reach = _t_quantile(cases - 1, alpha) * statistics.stdev(values) / math.sqrt(cases)
    return Estimate(centre, centre - reach, centre + reach)


def difference_interval(moves: Sequence[float]) -> tuple[float, float] | None:
    """Return the 95% interval of the mean change in share right, from each case's change.

    One fixed and one broken case are added first (Bonett and Price), so that a few cases that all moved
    alike do not give an interval with no width. It holds zero unless the exact sign test rules that out.
    """
    if not moves:
        return None
    padded = [*moves, 1.0, -1.0]
    centre, seen = statistics.fmean(padded), statistics.fmean(moves)
    variance = statistics.fmean((move - centre) ** 2 for move in padded)
    reach = _NORMAL.inv_cdf(0.975) * math.sqrt(variance / len(padded))
    up, down = sum(move > 0 for move in moves), sum(move < 0 for move in moves)
    held = [seen, *[0.0] * (sign_test(max(up, down), min(up, down)) > 0.025)]
    return max(-1.0, min(centre - reach, *held)), min(1.0, max(centre + reach, *held))


def sign_test(lost: int, won: int) -> float:
    """Return the chance of losing this many of the cases on which two equal arms disagree."""
    return _incomplete_beta(lost, won + 1, 0.5) if lost else 1.0


@functools.lru_cache(256)
def cases_to_bound(lost_share: float, margin: float) -> int | None:
    """Count the cases that would put the bound within `margin`, if they were lost at this rate."""

    def is_enough(cases: int) -> bool:
        lost = lost_share * cases
        return lost < cases and _incomplete_beta(lost + 1, cases - lost, margin) >= 1 - ALPHA

    sizes = range(1, MOST_CASES)
    found = bisect.bisect(sizes, False, key=is_enough)
    return sizes[found] if found < len(sizes) else None


@functools.lru_cache(256)
def cases_to_show_worse(lost_share: float, won_share: float, alpha: float = ALPHA) -> int | None:
    """Count the cases that would pass the sign test, if they were lost and won at these rates."""
    cases = FEWEST_CASES
    while lost_share > won_share and cases < MOST_CASES:
        if sign_test(math.floor(lost_share * cases), math.ceil(won_share * cases)) <= alpha:
            return cases
        cases += 1 + cases // 50
    return None


def cases_to_show_difference(differences: Sequence[float], alpha: float = ALPHA) -> int | None:
    """Count the cases that would show a mean difference of this size, four times in five."""
    centre = statistics.fmean(differences)
    if centre == 0:
        return None
    spread = statistics.stdev(differences) if len(differences) > 1 else 0
    cases = math.ceil(((_NORMAL.inv_cdf(1 - alpha) + _NORMAL.inv_cdf(_POWER)) * spread / centre) ** 2)
    return max(cases, FEWEST_CASES, len(differences) + 1) if cases < MOST_CASES else None
