"""Word a study's numbers, for its verdicts and its views alike."""

from __future__ import annotations

from collections.abc import Sequence

from ptc_notebook.studies.verdict.pairing import side_means


def percent(share: float) -> str:
    """Write a share, never rounding it to 0% or 100%."""
    if 0 < share < 0.01 or 0.99 < share < 1:
        return f"{min(max(share, 0.001), 0.999):.1%}"
    return f"{share:.0%}"


def amount(value: float | None, measure: str) -> str:
    if value is None:
        return "unknown"
    if measure == "cost":
        return (
            f"${value:,.2f}"
            if value >= 1 or value == 0
            else f"${value:.4f}"
            if value >= 0.001
            else f"${value:.6f}"
        )
    if measure == "latency":
        return f"{value:,.1f} s" if value >= 1 else f"{value * 1000:.0f} ms"
    return f"{value:,.0f}" if value >= 100 else f"{round(value, 1):g}"


def change(means: Sequence[tuple[float, float]], measure: str) -> str:
    """Write the arm's mean against the baseline's, as "-40%"."""
    sides = side_means(means)
    return signed(sides[1] - sides[0], sides[0], measure) if sides else "unknown"


def signed(difference: float, base: float, measure: str) -> str:
    size = percent(abs(difference) / base) if base else amount(abs(difference), measure)
    return ("+" if difference > 0 else "-" if difference < 0 else "") + size


def right_of(right: float, cases: int) -> str:
    """Write a score, in which a case that was right in some repeats counts in part, as "10.5 of 12"."""
    return f"{f'{right:,.1f}'.removesuffix('.0')} of {cases:,}"
