"""A question with a checked answer."""

from collections.abc import Iterable
from dataclasses import dataclass

import ptc_notebook as ptc
from ptc_notebook.analysis.matching import contains


@dataclass(frozen=True)
class Task:
    kind: str
    question: str
    right: Iterable[str | int]
    """The answer must hold all of these."""
    among: Iterable[str] = ()
    """It must hold no other of these, or listing every candidate would pass."""

    def is_answered(self, run: ptc.Run) -> bool:
        named = {value for value in (*self.right, *self.among) if contains(run.answer or "", value)}
        return named == set(self.right)
