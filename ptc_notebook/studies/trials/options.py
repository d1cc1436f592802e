"""List and check the options of a study that are not options of its runs."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.store.files import StrPath
from ptc_notebook.studies.trials.design import Criteria, check_choice
from ptc_notebook.studies.trials.states import SetUp

Reuse = Literal["checked", "trials", "all", "none"]
Repeats = int | Literal["auto"]
_TRIALS_WITH_AN_EXECUTOR = 8


@dataclass(frozen=True, kw_only=True)
class StudyOptions:
    """The options that `evaluate`, `compare` and `optimize` share. `compare` documents them."""

    criteria: Criteria = field(default_factory=Criteria)
    setup: SetUp | None = None
    repeats: Repeats = 1
    concurrency: int | None = None
    budget: Any = None
    """The user's budget, or a `Budget` that several studies share."""
    reuse: Reuse = "checked"
    folder: StrPath | None = None
    executor: Executor | None = None
    allow_writes: bool = False
    progress: bool = True

    def __post_init__(self) -> None:
        check_choice(self.reuse, list(get_args(Reuse)), "reuse")
        if self.repeats != "auto":
            _check_count(self.repeats, "repeats", ', or "auto"')
        if self.concurrency is not None:
            _check_count(self.concurrency, "concurrency")
        if not (self.setup is None or callable(self.setup)):
            raise ConfigError(
                f"setup must be a function of the case that gives a trial's state, not {self.setup!r:.80}.",
                code="bad-setup",
            )

    @property
    def lanes(self) -> int:
        """How many trials run at once."""
        return self.concurrency or (1 if self.executor is None else _TRIALS_WITH_AN_EXECUTOR)

    @property
    def trusts(self) -> bool:
        """Whether the user's word stands in for a check."""
        return self.reuse in ("trials", "all")


def _check_count(value: object, name: str, others: str = "") -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < 1:
        raise ConfigError(
            f"{name} must be a whole number above zero{others}, not {value!r}.", code="bad-count"
        )
