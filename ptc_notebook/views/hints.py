"""Build the hints that views and errors print: code that a reader can paste into a cell.

A hint names its run or report by an address that `ptc.load` opens, never by a variable, which may hold
something else by the time it is pasted. It is a magic while a magic runs, and Python otherwise. Text that
notebook tests compare can hold no id, so there a hint is only words.
"""

from __future__ import annotations

import contextlib
import json
import weakref
from collections import deque
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from ptc_notebook.record.ids import is_id, new_id
from ptc_notebook.store import kept
from ptc_notebook.views.needs import needs_of

IMPORT = "import ptc_notebook as ptc; "
_in_magic = ContextVar("in_magic", default=False)
_shown: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
_in_store: weakref.WeakSet[Any] = weakref.WeakSet()
# A run holds every result of its tools, so only the newest are kept alive for their hints' sake.
_held: deque[Any] = deque(maxlen=10)


@contextlib.contextmanager
def in_magic() -> Iterator[None]:
    """Make the hints that are built in the block speak in magics."""
    token = _in_magic.set(True)
    try:
        yield
    finally:
        _in_magic.reset(token)


@dataclass(frozen=True, slots=True)
class Hint:
    """One thing to do next. `str` puts code that can be run in backticks, which the views draw as code."""

    code: str
    can_run: bool = True

    def __str__(self) -> str:
        return f"`{self.code}`" if self.can_run else self.code


def either(magic: str, python: str) -> Hint:
    """Choose the form of a hint that is about no run or report."""
    if _in_magic.get():
        return Hint(magic)
    return Hint(IMPORT + python if python.startswith("ptc.") else python)


def literal(value: str | float) -> str:
    """Write a value as Python that holds no backtick, so that it cannot end its hint."""
    return json.dumps(value, ensure_ascii=False).replace("`", r"\x60")


@dataclass(frozen=True, slots=True)
class Hints:
    """The hints about one run or report.

    Attributes:
        address: What `ptc.load` opens. With None, as in a view's text, each hint is only words.
        noun: What those words call the subject.
        path: Python that leads from what was loaded to the subject, such as `.run(3, "v2")`.
        in_magic: Whether a hint is a magic, where there is one for it.
        needs: The code for each argument that a resume needs after a restart, or None where there is none.
    """

    address: str | None = None
    noun: str = "run"
    path: str = ""
    in_magic: bool = field(default_factory=_in_magic.get)
    needs: Mapping[str, str | None] = field(default_factory=dict)

    @property
    def can_resume(self) -> bool:
        """Whether advice to resume would work. A study's trial has been counted, and never goes on."""
        return not self.path.startswith(".run(")

    @property
    def expression(self) -> str:
        """The subject as Python, given that `ptc` is imported."""
        return f"ptc.load({literal(self.address or '')}){self.path}"

    @property
    def word(self) -> str:
        """The subject as the argument of a magic."""
        return str(self.address) if is_id(self.address) and not self.path else self.expression

    def python(self, member: str) -> Hint:
        """Return the hint for a method or attribute that has no magic, such as `findings()`."""
        if self.address is None:
            return Hint(f"the {self.noun}'s {f'{self.path}.{member}'[1:]}", can_run=False)
        return Hint(f"{IMPORT}{self.expression}.{member}")

    def action(self, magic: str, member: str, flags: str = "") -> Hint:
        """Return `%magic SUBJECT flags` in a magic, and `subject.member` in Python."""
        if self.in_magic and self.address is not None:
            return Hint(f"%{magic} {self.word} {flags}".rstrip())
        return self.python(member)

    def trial(self, case: int, arm: str, repeat: int = 1) -> Hints:
        """Return the hints about one trial of a report. The case and the repeat count from 1."""
        given = [str(case), literal(arm), *([str(repeat)] if repeat > 1 else [])]
        return replace(self, path=f"{self.path}.run({', '.join(given)})")

    def inspect(self) -> Hint:
        return self.action("ptc_inspect", "inspect()")

    def resume(self, *decisions: str, flags: str = "") -> Hint:
        given = (f"{name}={code}" for name, code in self.needs.items() if code)
        return self.action("ptc_resume", f"resume({', '.join([*decisions, *given])})", flags)

    @property
    def note(self) -> str:
        """What the hints that resume cannot supply, if anything."""
        lacking = " and ".join(f"`{name}=`" for name, code in self.needs.items() if not code)
        is_due = lacking and not self.in_magic
        return f"To resume this run after a restart, add {lacking} to its hints." if is_due else ""

    def decide(self, approve: bool, calls: Mapping[int, str] | None = None) -> Hint:
        """Return the hint that decides on the calls that wait, or only on `calls`: ids by their numbers."""
        flags = " ".join(["--approve" if approve else "--reject", *map(str, calls or ())])
        named = ", ".join(f"{literal(call_id)}: {approve}" for call_id in (calls or {}).values())
        return self.resume(f"{{{named}}}" if calls else str(approve), flags=flags)

    def filled_in(self, sentence: str) -> str:
        """Put hints in place of an analysis's advice, which cannot know a name for its run."""
        diff, findings = "A diff of the run with its replay", "The run's findings()"
        if self.address is not None:
            diff, findings = (
                str(self.python(f"diff({self.expression}.replay())")),
                str(self.python("findings()")),
            )
        return sentence.replace("`run.diff(run.replay())`", diff).replace("`run.findings()`", findings)


def about_run(run: Any) -> Hints:
    """Return the hints about a run. If the store cannot stand in for it, its id opens this very object."""
    if not run._is_kept():
        _remember(run.id, run)
        return Hints(run.id)
    if run._kept and run.record.resumable:  # It was made here, so it has the tools that it goes on with.
        _remember(run.id, run)
        _in_store.add(run)
    return Hints(run.id, needs=needs_of(run.record.setup, run.context) if run.record.resumable else {})


def about(subject: object, address: str | None = None, noun: str = "report") -> Hints:
    """Return the hints about a report or the like. With no `address`, it gets one for this kernel's life."""
    if address is None:
        address = next((known for known, shown in list(_shown.items()) if shown is subject), None) or new_id()
        _remember(address, subject)
    return Hints(address, noun)


def recall(address: object) -> Any:
    """Return what a hint of this process named by `address`, or None if it is gone or was erased."""
    found = _shown.get(address) if isinstance(address, str) else None
    was_erased = any(run is found for run in _in_store) and not kept.has(str(address))
    return None if was_erased else found


def _remember(address: str, subject: object) -> None:
    known = _shown.setdefault(address, subject)  # A copy that was loaded later has no tools.
    if not any(held is known for held in _held):
        _held.append(known)
