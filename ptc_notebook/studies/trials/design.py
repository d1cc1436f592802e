"""A design is what is fixed before a study starts: its cases, its arms, and the order of its trials."""

from __future__ import annotations

import json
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
"""These are the measures by which an arm can be cheaper, each with its name in a sentence."""


@dataclass(frozen=True, kw_only=True)
class Criteria:
    """The criteria say what an arm must show to be adopted."""

    measure: str = "total_tokens"
    margin: float = 0.05
    min_correct: float | None = None

    def __post_init__(self) -> None:
        check_choice(self.measure, ["correct", *COSTS], "measure")
        if not isinstance(self.margin, int | float) or not 0 < self.margin < 1:
            raise ConfigError(
                "margin is the share of cases that an arm may lose, above 0 and below 1, such as 0.05; "
                f"not {self.margin!r}."
            )
        if not isinstance(self.least_correct, int | float) or not 0 <= self.least_correct <= 1:
            raise ConfigError(f"min_correct is a share from 0 to 1, such as 0.9; not {self.min_correct!r}.")

    @property
    def least_correct(self) -> float:
        """A cheaper arm must be right half the time by default. A better one need only be better."""
        if self.min_correct is not None:
            return self.min_correct
        return 0 if self.measure == "correct" else 0.5

    @property
    def cost_measure(self) -> str:
        """The report gives this cost beside the answers."""
        return "total_tokens" if self.measure == "correct" else self.measure


def check_choice(given: object, choices: list[str], role: str) -> None:
    if not isinstance(given, str) or given not in choices:
        near = did_you_mean(str(given), choices)
        raise ConfigError(f"{role} must be one of {', '.join(choices)}; not {given!r:.80}.{near}")


class Slot(NamedTuple):
    """A slot is the place of one trial in a design. Each part counts from 0."""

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
    """An evaluation has a name, and runs only its last arm."""
    only: tuple[int, ...] | None = None
    """With `only="failing"`, the cases that run. They are known once the baseline is graded."""
    auto: bool = False
    """The study chose `repeats`, by looking at its result several times."""

    @property
    def last(self) -> int:
        return len(self.arms) - 1

    @property
    def version(self) -> int | None:
        """An evaluation's arms are named for their versions, and this is the number of the last."""
        return int(self.arms[-1].name.removeprefix("v")) if self.evaluation else None

    @property
    def live_arms(self) -> range:
        """These arms run whatever trials they lack."""
        return range(self.last if self.evaluation else 0, len(self.arms))

    @cached_property
    def schedule(self) -> list[Slot]:
        """A case's arms run back to back, and take turns to go first, so no cache or drift favours one."""
        arms = self.live_arms
        return [
            Slot(case, arms[(case + repeat + turn) % len(arms)], repeat)
            for repeat in range(self.repeats)
            for case in (range(len(self.cases)) if self.only is None else self.only)
            for turn in range(len(arms))
        ]

    def slots(self) -> Iterator[Slot]:
        """This gives every slot that may hold a trial: a stored baseline's, and then those scheduled."""
        for arm in range(self.live_arms.start):
            for case in range(len(self.cases)):
                yield from (Slot(case, arm, repeat) for repeat in range(self.repeats))
        yield from self.schedule

    @cached_property
    def case_keys(self) -> list[str]:
        """A case is known by its prompt and faults. In a comparison, each copy of it has its own trials."""
        keys, seen = [], Counter[str]()
        for case in self.cases:
            key = digest([case.prompt, case.faults])
            seen[key] += 1
            keys.append(key if self.evaluation or seen[key] == 1 else f"{key}-{seen[key]}")
        return keys

    @cached_property
    def units(self) -> list[list[int]]:
        """The cases of a unit count as one, because they ask the same under the same faults."""
        alike: dict[tuple[str, str], list[int]] = {}
        for position, case in enumerate(self.cases):
            asked = " ".join(case.prompt.split()) if isinstance(case.prompt, str) else digest(case.prompt)
            faults = json.dumps(case.faults, sort_keys=True) if case.faults else ""
            alike.setdefault((asked, faults), []).append(position)
        return list(alike.values())
