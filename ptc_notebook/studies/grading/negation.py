"""Tell whether an answer denies what it mentions.

A name is denied only by words right before it: "We don't have the dock" may well answer "Which is sold out?".
A state, such as "in stock" or "shipped", is also denied by its clause: "We don't have it in stock".
"""

from __future__ import annotations

import re

from ptc_notebook.analysis.matching import CURRENCY

_NOT = r"(?:(?<!\bor )(?<!\bwhy )\bnot|\bcannot|\bnever|n't|\bno longer)"
_ADVERB = (
    r"(?:yet|even|ever|back|quite|likely|really|actually|currently|presently|readily|immediately|publicly"
    r"|fully|successfully|officially|technically)"
)
# These pass a negation on, as in "does not appear to be" and "could not have been".
_LINK = rf"(?:{_ADVERB}|be|been|being|have been|(?:appears?|seems?|going|expected|likely) to be|seems?)"
_DIRECTLY = re.compile(
    rf"(?:{_NOT}|\b(?:neither|nor|rather than|instead of|(?:unlikely|yet|failed) to be|(?P<no>no)))"
    rf"(?: (?:{_LINK}|the|an?)){{0,4}}[ \t]+[\"']?{CURRENCY}?\Z",
    re.IGNORECASE,
)
_HAS_NONE = re.compile(r"(?:\b(?:is|are|was|were|has|have|had|found|with)|'s|'re) \Z", re.IGNORECASE)

_STATE = re.compile(
    r"(?:in|on|out[ -]of|under)[ -]\w+|[a-z]{3,}[^e\W]ed|[a-z]{4,}[ai]ble"
    r"|active|valid|open|ready|late|overdue|paid|sent|complete|pending",
    re.IGNORECASE,
)
# A word that begins no other clause.
_WORD = (
    r"(?!(?:and|but|so|as|since|because|if|that|wh(?:ich|o|en|y|ile|ether)|how|(?:al)?though|only|except)\b)"
    r"\w[\w'-]*"
)
_NOUN = rf"(?!(?:it|its|they|we|you|i|the|this|your|there|all|problem|doubt|worries|longer|\d+)\b){_WORD}"
_BY_ITS_CLAUSE = re.compile(
    "(?:"
    # None of them are; there are no docks.
    r"(?:^|\n|[.,:;!?] |(?<!that )(?<!which )\b(?:is|are|was|were|has|have|had|but|and|that|currently) )"
    rf"(?:nothing|(?:none|neither)(?: of(?: {_WORD}){{1,3}})?|(?:no(?! \d)|zero|0(?! is))(?: {_NOUN}){{0,2}})"
    r"(?: (?:is|are|was|were|has|have|left))?"
    # We do not have it.
    rf"|{_NOT}(?: {_ADVERB})? have(?: any| it|(?: (?:any|the|this|that|these|those))? {_NOUN})?"
    # I cannot tell whether it is; I do not think that it is.
    rf"|(?:{_NOT}|\bunable to|\bunclear|\bunsure)(?: able to)?"
    r"(?: (?:(?:tell|know|say|see|check|verify|determine|confirm|sure|certain|clear) )?(?:if|whether)"
    rf"| (?:think|believe|confirm|verify|sure)(?: that)?)(?: {_WORD}){{1,5}}"
    rf")(?: {_LINK}){{0,3}} \Z",
    re.IGNORECASE,
)
_ASKED_IF = re.compile(rf"\b(?:check|see|know|ask) (?:if|whether)(?: {_WORD}){{1,5}} \Z", re.IGNORECASE)
_ANSWERED_NO = re.compile(r"\"?[:?][ \t]*\"?(?:no|false)[ \t]*(?:[.,!;\"}\n]|\Z)", re.IGNORECASE)


def is_negated(mention: re.Match[str]) -> bool:
    before = text_before(mention)
    if negation := _DIRECTLY.search(before):
        # In "order no 1234", it is short for "number".
        may_be_a_label = negation["no"] and re.match(r"\S*\d", mention[0])
        return not may_be_a_label or bool(_HAS_NONE.search(before[: negation.start()]))
    if not _STATE.fullmatch(mention[0]):
        return False
    text, start, end = mention.string, mention.start(), mention.end()
    return bool(
        _BY_ITS_CLAUSE.search(text, start - len(before), start)
        or _ANSWERED_NO.match(text, end)
        or (text.startswith("?", end) and _ASKED_IF.search(before))
    )


def text_before(mention: re.Match[str]) -> str:
    return mention.string[max(0, mention.start() - 80) : mention.start()]
