"""Word a report's first lines: whether the edit helped, what changed, and what was paid."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ptc_notebook.record.text import count, shorten
from ptc_notebook.studies.verdict.decision import Verdict
from ptc_notebook.studies.verdict.doubts import Doubts
from ptc_notebook.studies.verdict.figures import amount, change, percent, right_of
from ptc_notebook.studies.verdict.pairing import Study, paired_means, spent
from ptc_notebook.studies.versions.changes import changes, differences


class Headline(NamedTuple):
    arm: int
    verdict: Verdict | None
    subject: str
    """The arm and its baseline, as "stock v3 against v2"."""
    quality: str | None
    facts: str
    caveats: list[str]
    """What else may have made the difference, and what is missing."""

    def __str__(self) -> str:
        return f"{self.subject}: {f'{self.quality}. ' if self.quality else ''}{self.facts}"

    @property
    def tone(self) -> str:
        """Green only for `adopt`. A better arm that is kept out, as for its cost, is not red either."""
        if self.verdict is None:
            return "amber" if self.caveats else "blue"
        if self.verdict.decision == "keep-baseline" and self.verdict.quality != "better":
            return "red"
        return "green" if self.verdict.decision == "adopt" else "amber"


def headlines(study: Study, verdicts: Mapping[str, Verdict]) -> list[Headline]:
    """Give a headline for each arm that has a verdict, or for the only arm."""
    arms = study.design.arms
    return [_headline(study, arm, verdicts.get(arms[arm].name)) for arm in range(1, len(arms)) or [0]]


def _headline(study: Study, arm: int, verdict: Verdict | None) -> Headline:
    design = study.design
    subject = shorten(f"{design.evaluation or ''} {design.arms[arm].name}".strip(), 80)
    right = study.case_means(arm, "correct")
    score = f"{right_of(sum(right), len(right))} right" if right else "No case was graded"
    facts = [f"{score}."]
    if verdict is None:
        if tokens := study.mean(arm, "total_tokens"):
            facts.append(f"{amount(tokens, 'total_tokens')} tokens a case.")
        quality, caveats = None, list(Doubts(study, arm).caveats)
    else:
        pairs = study.pairs(arm)
        if paired := paired_means(pairs, "correct"):
            was = right_of(sum(base for base, _ in paired), len(paired))
            is_whole = len(paired) == len(right)
            facts = [f"{score} (was {was.partition(' of ')[0] if is_whole else was})."]
            facts.append(f"Fixed {len(study.moved(arm, 1)):,}, broke {len(study.moved(arm, -1)):,}.")
        if tokens_change := paired_means(pairs, "total_tokens"):
            facts.append(f"Tokens {change(tokens_change, 'total_tokens')}.")
        if study.new_cases:
            facts.append(f"{count(len(study.new_cases), 'new case')}.")
        if verdict.interval:
            low, high = (f"{round(100 * end):+}".replace("+0", "0") for end in verdict.interval)
            facts.append(f"95% interval of the change: {low} to {high} points.")
        subject += f" against {shorten(design.arms[0].name, 60)}"
        subject += "" if study.criteria.measure == "correct" else ", in answers"
        quality, caveats = "likely better" if verdict.likely else verdict.quality, list(verdict.caveats)
    if unclear := sum(trial.grade.unclear for trial in study.of_arm(arm)):
        facts.append(f"{count(unclear, 'unclear answer')} left out.")
    return Headline(arm, verdict, subject, quality, " ".join(facts), [*_outages(study, arm), *caveats])


def _outages(study: Study, arm: int) -> list[str]:
    if not (slots := [slot for slot in study.outages if slot.arm in (0, arm)]):
        return []
    cause = shorten(" ".join(study.outages[min(slots)].split()), 500)
    return [f"Missing, not wrong, and run next time: {count(len(slots), 'trial')}. {cause}"]


def scope(study: Study) -> list[str]:
    """List the models, the size, and what all the trials used."""
    design = study.design
    models = dict.fromkeys(
        "scripted model" if arm.scripted else shorten(arm.model, 80) for arm in design.arms
    )
    size = f"{count(len(design.cases), 'case')} × {count(design.repeats, 'repeat')}" + " (auto)" * design.auto
    return [", ".join(models), size, *([] if design.evaluation else spending(study))]


def steadiness(study: Study) -> str | None:
    """Word pass^k and the noise, for a study with repeats."""
    design, k = study.design, study.design.repeats
    if study.noise is None:
        return None
    chances = [
        f"{percent(chance)} in {shorten(arm.name, 30)}"
        for at, arm in enumerate(design.arms)
        if (chance := study.pass_hat_k(at, k)) is not None
    ]
    always = f"Right in all {k} repeats (pass^{k}): {', '.join(chances)}. " if chances else ""
    return f"{always}Repeats disagree on {percent(study.noise)} of cases."


def spending(study: Study) -> list[str]:
    """List the tokens and the cost of the arms that run, as far as they are known."""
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
    """Say what an evaluation's version changed."""
    baseline, *others = study.design.arms
    if others:
        return f"Changed: {shorten(', '.join(each.label for each in changes(baseline, others[-1])), 300)}."
    if any(v.id == study.accepted and v.number == study.design.version for v in study.versions):
        return "This is the accepted version."
    return "No earlier version."


def bill(study: Study) -> str:
    """Say what one call of an evaluation paid for, and what it took from earlier calls."""
    own = {id(trial.kept.notes.summary): trial for trial in study.of_arm(study.design.last)}.values()
    fresh = [trial for trial in own if trial.slot in study.fresh]
    trials, results = len(own) - len(fresh), sum(trial.kept.notes.reused for trial in fresh)
    reused = [*[count(trials, "trial")] * bool(trials), *[count(results, "tool result")] * bool(results)]
    cost = f" Cost: about {amount(study.paid.cost, 'cost')}." if study.paid.cost else ""
    paid = count(study.paid.requests, "request")
    return f"Paid: {paid}. Reused: {', '.join(reused) or 'nothing'}.{cost}"
