"""A version is one set-up of an evaluation. It has a number, and the score that it had when last graded."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field
from typing import Any

from ptc_notebook.studies.versions.spec import ArmSpec


@dataclass(frozen=True, kw_only=True)
class Version:
    """One set-up of an evaluation, with its figures from the last time that it was an arm of a report.

    Attributes:
        number: Versions count from 1, in the order in which they were first evaluated.
        changed: What differed from the version that was evaluated just before it.
        score: The share of its graded cases that it got right, or None if none was graded.
        cases: How many cases were graded.
        tokens: The mean total tokens of a case, or None if the model did not report them.
        cost: The mean estimated cost of a case in US dollars, or None if the prices are unknown.
    """

    number: int
    setup: ArmSpec = field(repr=False)
    changed: tuple[str, ...] = ()
    score: float | None = None
    cases: int = 0
    tokens: float | None = None
    cost: float | None = None
    graded_on: str = field(default="", repr=False)
    """This digest of the cases and of what they expected tells which scores can be compared."""

    @property
    def id(self) -> str:
        """A digest of the set-up. Unlike `number`, it stays the same when branches merge."""
        return self.setup.key

    @property
    def instructions(self) -> str | None:
        """These are its instructions, in full."""
        instructions: str | None = self.setup.options.get("instructions")
        return instructions

    @property
    def tools(self) -> dict[str, dict[str, Any]]:
        """This has each tool's definition, with its `description`, `parameters` and `output_schema`."""
        return {
            name: {"name": name, "output_schema": None, **copy.deepcopy(definition)}
            for name, definition in self.setup.tools.items()
        }
