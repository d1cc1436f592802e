"""This module says why a study cannot show that nothing broke, for a test to fail with."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ptc_notebook.record.text import count, shorten
from ptc_notebook.studies.verdict.pairing import Study

_MOST_NAMED = 50


def problems(study: Study) -> Iterator[str]:
    design, last = study.design, study.design.last
    if last == 0:
        yield (
            f"There is no baseline to compare {design.arms[0].name} with. A fresh machine has no earlier "
            "version, so keep the versions with folder=, and commit that folder."
        )
    elif broken := study.moved(last, -1):
        yield f"{design.arms[last].name} broke {count(len(broken), 'case')} against {design.arms[0].name}:"
        for case in broken[:_MOST_NAMED]:
            wrong = next(t for t in study.of_case(case, last) if t.measures.correct is False)
            spec = design.cases[case]
            yield f"  {spec.name} ({shorten(spec.text, 80)}): {shorten(wrong.grade.reason, 300)}"
    if missing := study.missing:
        why = study.stopped or next(iter(study.outages.values()), "")
        yield f"Trials are missing for {_named(study, [slot.case for slot in missing])}. {why}".strip()
    judged = [*study.of_arm(0), *study.of_arm(last)]
    if ungraded := [t for t in judged if t.measures.correct is None and design.cases[t.slot.case].expect]:
        yield f"Not graded: {_named(study, [t.slot.case for t in ungraded])}. {ungraded[0].grade.reason}"
    if design.only is not None:
        yield 'With only="failing", the cases that could have broken are unchecked. Leave it out.'
    elif last and not missing and not any(pair.case.expect for pair in study.pairs(last)):
        yield (
            f"There is no baseline for these cases: {design.arms[0].name} was graded on none of them. Give "
            "them an `expect`, evaluate that version on them, and keep it with folder=."
        )


def _named(study: Study, cases: Sequence[int]) -> str:
    names = [study.design.cases[case].name for case in sorted(set(cases))]
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
