"""Describe what is fixed before a study starts: its cases, its arms, and the order of its trials."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ptc_notebook.record.errors import ConfigError, did_you_mean
from ptc_notebook.studies.cases.case import CaseSpec
from ptc_notebook.studies.versions.spec import ArmSpec, digest

COSTS = {
    "total_tokens": "total tokens",
    "input_tokens": "input tokens",
    "output_tokens": "output tokens",
    "cost": "estimated cost",
    "latency": "latency",
    "turns": "turns",
    "requests": "requests",
    "calls": "tool calls",
}
"""The measures by which an arm can be cheaper, each with its name in a sentence."""


@dataclass(frozen=True, kw_only=True)
class Criteria:
    """What an arm must show to be adopted."""

    measure: str = "total_tokens"
    margin: float = 0.05
    min_correct: float | None = None

    def __post_init__(self) -> None:
        check_choice(self.measure, ["correct", *COSTS], "measure")
        if not isinstance(self.margin, int | float) or not 0 < self.margin < 1:
            raise ConfigError(
                "margin is the share of cases that an arm may lose, above 0 and below 1, such as 0.05; "
                f"not {self.margin!r}.",
                code="bad-margin",
            )
        if not isinstance(self.least_correct, int | float) or not 0 <= self.least_correct <= 1:
            raise ConfigError(
                f"min_correct is a share from 0 to 1, such as 0.9; not {self.min_correct!r}.",
                code="bad-min-correct",
            )

    @property
    def least_correct(self) -> float:
        """The share to get right: by default half for a cheaper arm, and none for a better one."""
        if self.min_correct is not None:
            return self.min_correct
        return 0 if self.measure == "correct" else 0.5

    @property
    def cost_measure(self) -> str:
        """The cost that a report gives beside the answers."""
        return "total_tokens" if self.measure == "correct" else self.measure


def check_choice(given: object, choices: list[str], role: str) -> None:
    if not isinstance(given, str) or given not in choices:
        near = did_you_mean(str(given), choices)
        raise ConfigError(
            f"{role} must be one of {', '.join(choices)}; not {given!r:.80}.{near}", code="bad-choice"
        )


class Slot(NamedTuple):
    """The place of one trial in a design. Each part counts from 0."""

    case: int
    arm: int
    repeat: int


@dataclass(frozen=True, kw_only=True)
class Design:
    arms: tuple[ArmSpec, ...]
    """The first is the baseline."""
    cases: tuple[CaseSpec, ...]
    repeats: int
    evaluation: str | None = None
    """The name of an evaluation, which schedules only its last arm."""
    only: tuple[int, ...] | None = None
    """With `only="failing"`, the cases that run. They are known once the baseline is graded."""
    auto: bool = False
    """The study chose `repeats`, by looking at its result several times."""

    @property
    def last(self) -> int:
        return len(self.arms) - 1

    @property
    def version(self) -> int | None:
        """The number of an evaluation's last arm, which is named for its version."""
        return int(self.arms[-1].name.removeprefix("v")) if self.evaluation else None

    @property
    def live_arms(self) -> range:
        """The arms that run every case. An evaluation's baseline runs only what it owes."""
        return range(self.last if self.evaluation else 0, len(self.arms))

    @cached_property
    def schedule(self) -> list[Slot]:
        """The slots of the arms that run every case."""
        cases = range(len(self.cases)) if self.only is None else self.only
        return [Slot(case, arm, n) for n in range(self.repeats) for case in cases for arm in self.live_arms]

    def turn_of(self, slot: Slot) -> tuple[int, int, int]:
        """Order trials: a case's arms run back to back, taking turns to go first so no cache favours one."""
        return slot.repeat, slot.case, (slot.arm - slot.case - slot.repeat) % len(self.arms)

    def slots(self) -> Iterator[Slot]:
        """Yield every slot that may hold a trial: a stored baseline's, and then those scheduled."""
        for arm in range(self.live_arms.start):
            for case in range(len(self.cases)):
                yield from (Slot(case, arm, repeat) for repeat in range(self.repeats))
        yield from self.schedule

    @cached_property
    def case_keys(self) -> list[str]:
        """A digest of all that decides how each case runs. In a comparison, each copy has its own trials."""
        keys, seen = [], Counter[str]()
        for case in self.cases:
            key = digest(case.identity)
            seen[key] += 1
            keys.append(key if self.evaluation or seen[key] == 1 else f"{key}-{seen[key]}")
        return keys

    def copies_of(self, case: int) -> list[int]:
        """Return the positions of the cases that share their trials with this one."""
        return [position for position, key in enumerate(self.case_keys) if key == self.case_keys[case]]

    @cached_property
    def units(self) -> list[list[int]]:
        """Groups of cases that count as one, because they ask the same of the same world."""
        alike: dict[tuple[str, str], list[int]] = {}
        for position, case in enumerate(self.cases):
            asked = " ".join(case.prompt.split()) if isinstance(case.prompt, str) else digest(case.prompt)
            rest = case.identity[1:]
            alike.setdefault((asked, digest(rest) if any(rest) else ""), []).append(position)
        return list(alike.values())
