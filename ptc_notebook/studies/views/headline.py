"""The headline is a report's first lines: whether the edit helped, what changed, and what was paid."""

from __future__ import annotations

from typing import NamedTuple

from ptc_notebook.record.text import count, shorten
from ptc_notebook.studies.verdict.decision import Verdict
from ptc_notebook.studies.verdict.figures import amount, change, right_of
from ptc_notebook.studies.verdict.pairing import Study, paired_means, spent
from ptc_notebook.studies.versions.changes import changes, differences


class Headline(NamedTuple):
    subject: str
    """This names the arm and its baseline, as "stock v3 against v2"."""
    quality: str | None
    facts: str

    def __str__(self) -> str:
        return f"{self.subject}: {f'{self.quality}. ' if self.quality else ''}{self.facts}"


def headline(study: Study, arm: int, verdict: Verdict | None) -> Headline:
    design = study.design
    subject = shorten(f"{design.evaluation or ''} {design.arms[arm].name}".strip(), 80)
    right = study.case_means(arm, "correct")
    score = f"{right_of(sum(right), len(right))} right" if right else "No case was graded"
    if verdict is None:
        tokens = study.mean(arm, "total_tokens")
        cost = f" {amount(tokens, 'total_tokens')} tokens a case." if tokens else ""
        return Headline(subject, None, f"{score}.{cost}")
    pairs, facts = study.pairs(arm), []
    if paired := paired_means(pairs, "correct"):
        was = right_of(sum(base for base, _ in paired), len(paired))
        facts.append(f"{score} (was {was.partition(' of ')[0] if len(paired) == len(right) else was}).")
        facts.append(f"Fixed {len(study.moved(arm, 1)):,}, broke {len(study.moved(arm, -1)):,}.")
    else:
        facts.append(f"{score}.")
    if tokens_change := paired_means(pairs, "total_tokens"):
        facts.append(f"Tokens {change(tokens_change, 'total_tokens')}.")
    if design.evaluation and (new := sum(not study.of_case(case, 0) for case in range(len(design.cases)))):
        facts.append(f"{count(new, 'new case')}.")
    against = f"{subject} against {shorten(design.arms[0].name, 60)}"
    against += "" if study.criteria.measure == "correct" else ", in answers"
    return Headline(against, verdict.quality, " ".join(facts))


def scope(study: Study) -> list[str]:
    """This gives the models, the size, and what all the trials used."""
    design = study.design
    models = dict.fromkeys(
        "scripted model" if arm.scripted else shorten(arm.model, 80) for arm in design.arms
    )
    size = f"{count(len(design.cases), 'case')} × {count(design.repeats, 'repeat')}"
    return [", ".join(models), size, *([] if design.evaluation else spending(study))]


def spending(study: Study) -> list[str]:
    """This gives the tokens and the cost of the arms that run, as far as they are known."""
    trials = [trial for arm in study.design.live_arms for trial in study.of_arm(arm)]
    tokens, cost = (spent(trials, measure) for measure in ("total_tokens", "cost"))
    return [
        *([count(int(tokens), "token")] if tokens else []),
        *([f"about {amount(cost, 'cost')}"] if cost else []),
    ]


def what_differed(study: Study, arm: int) -> str:
    found = differences(study.design.arms[0], study.design.arms[arm])
    return (
        shorten("; ".join(found), 1000)
        or "nothing that a study can see, such as a prompt, a model or a schema"
    )


def changed(study: Study) -> str:
    """This is the first half of an evaluation's second line."""
    baseline, *others = study.design.arms
    if not others:
        return "No earlier version: make an edit, and run this again."
    return f"Changed: {shorten(', '.join(each.label for each in changes(baseline, others[-1])), 300)}."


def bill(study: Study) -> str:
    """This says what one call of an evaluation paid for, and what it took from earlier calls."""
    trials, results = reuse_counts(study)
    reused = [*[count(trials, "trial")] * bool(trials), *[count(results, "tool result")] * bool(results)]
    cost = f" Cost: about {amount(study.paid.cost, 'cost')}." if study.paid.cost else ""
    return f"Paid: {count(study.paid.requests, 'request')}. Reused: {', '.join(reused) or 'nothing'}.{cost}"


def reuse_counts(study: Study) -> tuple[int, int]:
    """This counts the last arm's reused trials, and the tool results that its other trials reused."""
    own = {id(trial.kept.notes.summary): trial for trial in study.of_arm(study.design.last)}.values()
    fresh = [trial for trial in own if trial.slot in study.fresh]
    return len(own) - len(fresh), sum(trial.kept.notes.reused for trial in fresh)
