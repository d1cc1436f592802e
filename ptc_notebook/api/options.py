"""List the options of a run, once.

To add one, give it a field and a line of `recorded` here, a parameter in `running.py`, and a field of
`Setup`. From that field it counts in a study's keys and a cassette's comparison, unless it opts out there.
Its place in an arm and its flag in the magics come from the field here.

The magics import this module when they load, so it imports the engine only when a run is made.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol

from ptc_notebook.record.errors import ConfigError, did_you_mean

if TYPE_CHECKING:
    from ptc_notebook.api.handle import Run
    from ptc_notebook.engine.users import UserOption
    from ptc_notebook.models.base import Model
    from ptc_notebook.record.budget import BudgetOption
    from ptc_notebook.record.limits import Limits
    from ptc_notebook.record.recorder import Listener
    from ptc_notebook.record.setup import Route
    from ptc_notebook.store.files import StrPath
    from ptc_notebook.tools.lifecycle import Approver
    from ptc_notebook.tools.toolbox import Tools


class SavedSetup(Protocol):
    """What `version=` needs of a study's `Version`, which lies in a package above this one."""

    def run_options(self, tools: Any) -> Mapping[str, Any]: ...


@dataclass(frozen=True)
class Flag:
    """How a magic takes an option: as `text`, a Python `variable`, a list of `names`, or a `switch`."""

    takes: Literal["text", "variable", "names", "switch"]
    metavar: str | None
    help: str


def _flag(takes: Literal["text", "variable", "names", "switch"], metavar: str | None, help: str) -> Any:
    return {"flag": Flag(takes, metavar, help)}


@dataclass(frozen=True, kw_only=True)
class ArmOptions:
    """The options of `run` that a study, and each of its arms, takes too."""

    tools: Tools | None = None
    model: Model | str | None = None
    route: Route | None = None
    instructions: str | None = field(
        default=None, metadata=_flag("variable", "VAR", "A variable that holds the instructions.")
    )
    tool_choice: str | Mapping[str, Any] | None = field(
        default=None,
        metadata=_flag(
            "text", "CHOICE", "auto, required, none, a tool's name, or programmatic_tool_calling."
        ),
    )
    store: bool | None = None
    settings: Mapping[str, Any] | None = None
    output_type: Any = field(
        default=None,
        metadata=_flag("variable", "TYPE", "A pydantic model, dataclass or TypedDict to answer in."),
    )
    review: bool | None = field(
        default=None, metadata=_flag("switch", None, "Tell the model of the mistakes found in its program.")
    )
    stop_after: Sequence[str] | None = field(
        default=None, metadata=_flag("names", "TOOLS", "End the run once one of these tools has succeeded.")
    )
    limits: Limits | None = None
    approver: Approver | None = None


@dataclass(frozen=True, kw_only=True)
class RunOptions(ArmOptions):
    """The options of `run`, which documents them. None means that an option was not given."""

    user: UserOption | None = field(
        default=None,
        metadata=_flag("variable", "VAR", "Who answers: a list of lines, a function or a ptc.User."),
    )
    version: SavedSetup | None = field(
        default=None, metadata=_flag("variable", "VAR", "A version of an evaluation, whose set-up is used.")
    )
    after: Run | None = None
    cassette: StrPath | None = field(
        default=None, metadata=_flag("text", "FILE", "Record the model once, and play it afterwards.")
    )
    budget: BudgetOption = field(
        default=None, metadata=_flag("text", "MOST", "US dollars, or as 500000tokens or 80requests.")
    )
    keep: bool | None = None
    on_event: Listener | None = None

    def given(self) -> dict[str, Any]:
        """Return the options that were given, by name."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def with_version_applied(self) -> RunOptions:
        """Fill the options that were not given from `version`. Settings are merged key by key."""
        if self.version is None:
            return self
        if not hasattr(self.version, "run_options"):
            raise ConfigError(
                f"version must be one of a report's versions, such as report.best, not {self.version!r:.80}. "
                "ptc.load opens a saved one.",
                code="not-a-version",
            )
        saved = dict(self.version.run_options(self.tools))
        own = {name: value for name, value in self.given().items() if name not in ("tools", "version")}
        if isinstance(self.settings, Mapping):
            own["settings"] = {**(saved.get("settings") or {}), **self.settings}
        return RunOptions(**saved | own)

    def recorded(self, tools: Collection[str]) -> dict[str, Any]:
        """Check the options that a run's `Setup` keeps as data, and return them as its fields."""
        from ptc_notebook.api import checks
        from ptc_notebook.engine.spending import MEASURES
        from ptc_notebook.record.budget import budget_from
        from ptc_notebook.record.limits import limits_from

        instructions = self.instructions
        return {
            "route": checks.route_from(self.route or "local"),
            "instructions": None if instructions is None else checks.text_from(instructions, "instructions"),
            "tool_choice": checks.tool_choice_from(self.tool_choice),
            "store": bool(self.store),
            "review": bool(self.review),
            "stop_after": _tool_names(self.stop_after, tools),
            "limits": limits_from(self.limits),
            "budget": budget_from(self.budget, MEASURES),
        }


ARM_OPTIONS = frozenset(part.name for part in dataclasses.fields(ArmOptions))
FLAGS: dict[str, Flag] = {
    part.name: part.metadata["flag"] for part in dataclasses.fields(RunOptions) if part.metadata
}
"""The options that a magic passes on as they are. It reads the model, route and tools from the notebook."""


def _tool_names(given: Any, tools: Collection[str]) -> tuple[str, ...]:
    listed = given if isinstance(given, list | tuple | set | frozenset) else [] if given is None else [given]
    names: list[Any] = [
        tool.spec.full_name if hasattr(tool, "spec") else getattr(tool, "__name__", tool) for tool in listed
    ]
    for name in names:
        if not isinstance(name, str) or name not in tools:
            near = did_you_mean(str(name), tools) or f" The tools are {', '.join(tools) or 'none'}."
            raise ConfigError(f"stop_after names {name!r:.80}, an unknown tool.{near}", code="unknown-tool")
    return tuple(sorted(set(names)))
