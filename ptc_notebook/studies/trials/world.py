"""Hold what a study's checks found out about the world, for its verdict and its views."""

from __future__ import annotations

from dataclasses import dataclass, field

from ptc_notebook.studies.trials.design import Slot


@dataclass(frozen=True, kw_only=True)
class Difference:
    """One field of a tool's results that is not what a kept trial saw, with an example."""

    tool: str
    path: str
    """The field, such as `items[].price`. It is empty if the whole result differs."""
    call: str
    before: str
    after: str
    cases: int = 1

    @property
    def name(self) -> str:
        return field_name(self.tool, self.path)


def field_name(tool: str, path: str) -> str:
    """Name a field of a tool's result, as `get_stock.units` or `list_orders[].id`."""
    return tool + ("." if path and not path.startswith("[") else "") + path


@dataclass(frozen=True, kw_only=True)
class World:
    """What limits the comparison of a study's trials. Cases are known by their positions."""

    trusted: bool = False
    """The user's `reuse=` says that nothing has changed."""
    edited: tuple[Difference, ...] = ()
    """Results of an edited tool that differ from those the baseline recorded."""
    unchecked: dict[int, str] = field(default_factory=dict)
    """Cases with a kept trial that no check could confirm, each with the cause and the fix."""
    not_comparable: dict[int, str] = field(default_factory=dict)
    """Cases on which the baseline should have run again and could not, each with the cause."""
    owed: tuple[Slot, ...] = ()
    """Trials of the baseline that had to run."""


@dataclass(frozen=True, kw_only=True)
class News:
    """What one call found and did. None of it bears on the verdict."""

    changed: tuple[Difference, ...] = ()
    """The differences that made trials stale."""
    stale: tuple[Slot, ...] = ()
    volatile: tuple[str, ...] = ()
    """The fields that were ignored, as `get_stock.request_id`."""
    checked: int = 0
    """The kept trials that were checked."""
    taken_over: int = 0
    """The baseline's trials that a version with an edited tool took over."""
    teardown_error: str | None = None
