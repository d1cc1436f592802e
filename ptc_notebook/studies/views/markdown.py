"""Sum up a study in Markdown, for a pull request or a CI job."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ptc_notebook.record.text import count, shorten
from ptc_notebook.studies.verdict.decision import Verdict
from ptc_notebook.studies.verdict.insights import Insights
from ptc_notebook.studies.verdict.pairing import Study
from ptc_notebook.studies.views import grid, headline, tables
from ptc_notebook.studies.views.notes import notes
from ptc_notebook.views.text import printable

_MOST_CASES = 15
_MOST_REASONS = 8
# A backslash would not stop GitHub from linking an address or notifying a name. A code span does.
_COULD_BE_MARKUP = re.compile(r"[\\`*_\[\]<>&|~#@$]|:/|www\.|:\w+:", re.IGNORECASE)
_HARMLESS = re.compile(r"<=?|\$[\d.,]+")
_WORD = re.compile(r"(?:`[^`]+`|\S)+")


def study_markdown(study: Study, verdicts: Mapping[str, Verdict], insights: Insights) -> str:
    blocks, arms = [], study.design.arms
    for head in headline.headlines(study, verdicts):
        blocks.append(f"### {_prose(head.subject)}{f': {head.quality}' if head.quality else ''}")
        blocks.append(_prose(head.facts))
        blocks += [f"> **Caveat:** {_prose(caveat)}" for caveat in head.caveats]
        if head.verdict:
            blocks.append(f"**{head.verdict.decision}**: {_prose(head.verdict.reason)}")
            blocks.append(f"What differed: {_prose(headline.what_differed(study, head.arm))}")
    blocks.append(_prose(f"Run with {' · '.join(headline.scope(study))}. {headline.steadiness(study) or ''}"))
    if reasons := insights.shown_reasons:
        lines = [
            f"- **{_prose(tables.cases_of(each))}** {_prose(each.cause)}" for each in reasons[:_MOST_REASONS]
        ]
        blocks += ["#### Why it is wrong", "\n".join(lines + _more(len(reasons), _MOST_REASONS, "reason"))]
    rows = grid.rows(study)
    blocks += ["#### Cases", f"{', '.join(grid.tally(rows))}."]
    if listed := [row for row in rows if row.outcome not in ("right", "new", "not run")]:
        table = [["", "case", *(_prose(shorten(arm.name, 30)) for arm in arms)], ["---"] * (2 + len(arms))]
        for row in grid.first_of(listed, _MOST_CASES):
            case = _code(shorten(f"{shorten(row.case.name, 40)}: {row.case.title[:400]}", 90))
            table.append([row.outcome, case, *map(_cell, row.cells)])
        blocks.append(
            "\n".join("| " + " | ".join(c.replace("|", r"\|") for c in cells) + " |" for cells in table)
        )
        blocks += _more(len(listed), _MOST_CASES, "case")
    if remarks := notes(study):
        blocks.append("\n".join(f"- Note: {_prose(note)}" for note in remarks))
    return printable("\n\n".join(blocks)) + "\n"


def _cell(cell: grid.Cell) -> str:
    if (trial := cell.telling) is None:
        return "not run"
    said = trial.measures.answer or trial.measures.error or trial.measures.status
    return " ".join(filter(None, [cell.mark[0], cell.tally, _code(shorten(said, 80))]))


def _more(total: int, shown: int, noun: str) -> list[str]:
    return [f"- and {count(total - shown, f'more {noun}')}"] if total > shown else []


def _prose(sentence: str) -> str:
    """Keep one of our sentences as text, whatever names and errors it quotes."""
    return " ".join(map(_word, _WORD.findall(sentence)))


def _word(word: str) -> str:
    if parts := re.fullmatch(r'([("]?)`([^`]+)`([.,:;)"]*)', word):
        return parts[1] + _code(parts[2]) + parts[3]
    if not _COULD_BE_MARKUP.search(word) or _HARMLESS.fullmatch(word):
        return word
    bare = word.rstrip(".,:;")
    return _code(bare) + word[len(bare) :]


def _code(text: str) -> str:
    # In a table, `\|` would end the cell as soon as its bar was escaped.
    text = " ".join(text.replace("\\|", "\\ |").split())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " * (len(fence) > 1)
    return text and f"{fence}{padding}{text}{padding}{fence}"
