"""Say why a study must fail a test: a real fall, whatever its cause, and never noise alone.

With a noisy model some case always falls, so a fall counts if a sign test says so. With a steady model one
broken case is enough. To tell them apart, the cases that moved are run again until one wavers.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.text import count, shorten
from ptc_notebook.studies.trials.design import Criteria
from ptc_notebook.studies.verdict import statistics
from ptc_notebook.studies.verdict.figures import amount, percent
from ptc_notebook.studies.verdict.pairing import Reference, Study, Tally, known
from ptc_notebook.studies.versions.changes import changes

RERUNS = 8
_MOST_RERUN = 12
"""A noisy model is all but sure to waver on so many cases that moved, so more would only cost.

Only a waver passes the gate, so leaving cases out can never hide a fall.
"""
_MOST_NAMED = 50


@dataclass(frozen=True)
class Steadiness:
    """What running the cases that moved again showed."""

    wavers: bool = False
    unknown: str | None = None
    """Why they could not all be run."""


Rerun = Callable[[Sequence[int]], Steadiness]


def problems(
    study: Study, rerun: Rerun | None, min_correct: float | None = None, max_tokens: float | str | None = None
) -> list[str]:
    """List the reasons to fail. Nothing is run again if there is one already."""
    references = _references(study)
    found = [
        *_of_score(study, min_correct),
        *_of_tokens(study, references, max_tokens),
        *_of_gaps(study, references),
    ]
    for reference in references:
        if fall := list(_of_fall(study, reference, None if found else rerun or _cannot_rerun)):
            return [*fall, *found]
    return found


def _cannot_rerun(cases: Sequence[int]) -> Steadiness:
    return Steadiness(unknown="A report that was loaded has no model or tools.")


def _references(study: Study) -> list[Reference]:
    """Choose the accepted grades, or else the baseline's and each version's own first grades."""
    design, cases = study.design, range(len(study.design.cases))

    def of_arm(arm: int, name: str, first: dict[int, Tally]) -> Reference:
        tallies = {case: study.tally(case, arm) for case in cases} | first
        used = {case: known(study.of_case(case, arm), "total_tokens") for case in cases}
        return Reference(name, tallies, {case: fmean(tokens) for case, tokens in used.items() if tokens})

    if accepted := study.accepted_grades:
        # For a case with no accepted grade, the accepted version's trials are regraded. If it never had the
        # case, this version's own first grade stands in.
        firsts = [{case: t for case, t in each.items() if t.right} for each in study.first_grades] or [{}]
        regraded = Reference("", {})
        if design.last and design.arms[0].key == study.accepted:
            regraded = of_arm(0, "", firsts[0])
        tallies = firsts[-1] | {case: t for case, t in regraded.tallies.items() if t.trials}
        return [Reference(accepted.name, tallies | accepted.tallies, regraded.tokens | accepted.tokens)]
    references = [of_arm(0, design.arms[0].name, {})] if design.last else []
    for arm, first in enumerate(study.first_grades):
        # Each further test is another chance to fail on noise, so the baseline's serve only to fill a gap.
        if first and (arm == design.last or not first.keys() <= study.first_grades[-1].keys()):
            references.append(of_arm(arm, f"the first grades of {design.arms[arm].name}", first))
    return references


def _of_fall(study: Study, reference: Reference, rerun: Rerun | None) -> Iterator[str]:
    design, last, moves = study.design, study.design.last, {}
    for case, then in reference.tallies.items():
        now = study.tally(case, last)
        if move := now.right * then.trials - then.right * now.trials:
            moves[case] = move
    if not (fell := sorted(case for case, move in moves.items() if move < 0)):
        return
    by_unit = [sum(moves.get(case, 0) for case in unit) for unit in design.units]
    chance = statistics.sign_test(sum(move < 0 for move in by_unit), sum(move > 0 for move in by_unit))
    if chance <= statistics.ALPHA:
        why = f"That is more than chance (sign test, p = {chance:.2g})."
    elif rerun is None:
        why = "That may be chance. No case was run again to find out."
    else:
        moved = [*fell, *(case for case in sorted(moves) if moves[case] > 0)]
        wavers = any(study.tally(case, last).wavers or reference.tallies[case].wavers for case in moved)
        found = (
            Steadiness(wavers=True) if wavers and rerun is not _cannot_rerun else rerun(moved[:_MOST_RERUN])
        )
        if found.wavers:
            return
        tried = "the cases" if len(moved) <= _MOST_RERUN else f"{_MOST_RERUN} of the {len(moved):,} cases"
        why = (
            f"The model is steady: {tried} that moved ran {RERUNS} more times, and none wavered."
            if found.unknown is None
            else f"That may be chance, but the cases could not be run again. {found.unknown}".strip()
        )
    yield f"{design.arms[last].name} broke {count(len(fell), 'case')} against {reference.name}:"
    for case in fell[:_MOST_NAMED]:
        wrong, spec = (
            next(t for t in study.of_case(case, last) if t.measures.correct is False),
            design.cases[case],
        )
        yield f"  {spec.name} ({shorten(spec.title, 80)}): {shorten(wrong.grade.reason, 300)}"
    yield why
    base = next((v.setup for v in study.versions if v.id == study.accepted), design.arms[0])
    if edits := changes(base, design.arms[last]):
        yield f"Changed since {base.name}: {shorten(', '.join(each.label for each in edits), 300)}."
    if changed := study.news.changed:
        yield f"Data changed: {shorten(', '.join(each.name for each in changed), 300)}."


def _of_score(study: Study, min_correct: float | None) -> Iterator[str]:
    least = max(Criteria(min_correct=min_correct).min_correct or 0, study.criteria.min_correct or 0)
    score = study.mean(study.design.last, "correct")
    if least and (score or 0) < least - 1e-9:
        right = "no case that was graded" if score is None else percent(score)
        yield f"{study.design.arms[-1].name} was right on {right}, short of min_correct={least:g}."


def _of_tokens(study: Study, references: Sequence[Reference], most: float | str | None) -> Iterator[str]:
    if most is None:
        return
    share = re.fullmatch(r"\s*([+-]\d+(?:\.\d+)?)\s*%\s*", most) if isinstance(most, str) else None
    if not share and (isinstance(most, bool | str) or not isinstance(most, int | float) or not most > 0):
        raise ConfigError(
            f'max_tokens is a mean for a trial, such as 4000, or a rise, such as "+10%"; not {most!r:.80}.',
            code="bad-max-tokens",
        )
    name, last = study.design.arms[-1].name, study.design.last
    used = {
        c: fmean(t)
        for c in range(len(study.design.cases))
        if (t := known(study.of_case(c, last), "total_tokens"))
    }
    then = references[0].tokens if references else {}
    cases = used.keys() & then if share else used.keys()
    if not cases:
        yield f"max_tokens cannot be checked: there is no count of tokens{' to compare with' * bool(used)}."
        return
    now, before = fmean(used[case] for case in cases), fmean(then.get(case, 0) for case in cases)
    if now > (before * (1 + float(share[1]) / 100) if share else float(most)) + 1e-9:
        against = f", and {references[0].name} took {amount(before, 'total_tokens')}" if share else ""
        yield f"{name} took {amount(now, 'total_tokens')} tokens a trial{against}: over max_tokens={most!r}."


def _of_gaps(study: Study, references: Sequence[Reference]) -> Iterator[str]:
    design, last = study.design, study.design.last
    arms = {last} if study.accepted_grades else {0, last}
    if last == 0 and not study.accepted_grades:
        yield (
            f"There is no baseline to compare {design.arms[0].name} with. Evaluate with folder=, call "
            "report.accept(), and commit that folder, since a fresh machine has no earlier version."
        )
    if missing := [slot for slot in study.missing if slot.arm in arms]:
        why = study.stopped or next(iter(study.outages.values()), "")
        yield f"Trials are missing for {_named(study, [slot.case for slot in missing])}. {why}".strip()
    judged = [trial for arm in sorted(arms) for trial in study.of_arm(arm)]
    if ungraded := [t for t in judged if t.measures.correct is None and design.cases[t.slot.case].expect]:
        yield f"Not graded: {_named(study, [t.slot.case for t in ungraded])}. {ungraded[0].grade.reason}"
    tallies = (item for reference in references for item in reference.tallies.items())
    if design.only is not None:
        yield 'With only="failing", the cases that could have broken are unchecked. Leave it out.'
    elif references and not missing and not any(t.trials and design.cases[c].expect for c, t in tallies):
        yield (
            f"There is no baseline for these cases: {references[0].name} was graded on none of them. Give "
            "them an `expect`, evaluate them, and call report.accept()."
        )


def _named(study: Study, cases: Sequence[int]) -> str:
    names = [study.design.cases[case].name for case in sorted(set(cases))]
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
