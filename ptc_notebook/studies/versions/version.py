"""Define a version: one set-up of an evaluation, which can be applied, saved and loaded."""

from __future__ import annotations

import copy
import dataclasses
import functools
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import orjson
import pydantic

from ptc_notebook.record import secrets
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.store import files
from ptc_notebook.studies.versions.applying import applied
from ptc_notebook.studies.versions.restoring import kept_options, model_by_name
from ptc_notebook.studies.versions.spec import ArmSpec, definitions_of
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.toolbox import Tools

FORMAT = "ptc_notebook.version"
FORMAT_VERSION = 3


@dataclass(frozen=True, kw_only=True, repr=False)
class Version:
    """One set-up of an evaluation, with its figures from the last time that it was an arm of a report.

    Pass it as `version=` to `run` or `evaluate`, or give it to `export`.

    Attributes:
        number: Versions count from 1, in the order in which they were first evaluated.
        changed: What differed from the version that was evaluated just before it.
        score: The share of its graded cases that it got right, or None if none was graded.
        cases: How many cases were graded.
        tokens: The mean total tokens of a case, or None if the model did not report them.
        cost: The mean estimated cost of a case in US dollars, or None if the prices are unknown.
    """

    number: int
    setup: ArmSpec
    changed: tuple[str, ...] = ()
    score: float | None = None
    cases: int = 0
    tokens: float | None = None
    cost: float | None = None
    graded_on: str = ""
    """A digest of the cases and of what they expected, which tells whose scores can be compared."""

    @property
    def id(self) -> str:
        """A digest of the set-up. Unlike `number`, it stays the same when branches merge."""
        return self.setup.key

    @property
    def instructions(self) -> str | None:
        """Its instructions, in full."""
        instructions: str | None = self.setup.options.get("instructions")
        return instructions

    @property
    def tools(self) -> dict[str, dict[str, Any]]:
        """Each tool's definition, with its `description`, `parameters` and `output_schema`."""
        return {
            name: {"name": name, "output_schema": None, **copy.deepcopy(definition)}
            for name, definition in self.setup.tools.items()
        }

    def apply(self, tools: Tools | None) -> list[Tool]:
        """Copy your tools with this version's descriptions, schemas and callers, in its order.

        A tool that the version did not have is left out. One that is marked as a write stays one.

        Raises:
            ConfigError: If one of its tools is missing, takes other arguments, or lacks a guardrail.
        """
        return applied(self.setup, tools)

    def run_options(self, tools: Tools | None) -> dict[str, Any]:
        """Return the options of `run` that this version stands for, over your tools.

        A model that had its own code, address or key is left out, and so is an approver. Pass those yourself.
        """
        model = model_by_name(self.setup)
        return kept_options(self.setup) | {"tools": self.apply(tools)} | ({"model": model} if model else {})

    def save(self, path: files.StrPath) -> None:
        """Write the set-up as JSON, for review and for `ptc.load`. It holds no code or secret."""
        fields = pydantic.TypeAdapter(Version).dump_python(self, mode="json", exclude_defaults=True)
        setup = fields.pop("setup")
        setup["tools"] = setup.pop("specs", [])
        head = {"format": FORMAT, "format_version": FORMAT_VERSION, "id": self.id}
        cleaned = secrets.clean_json(setup, functools.partial(secrets.hide, credentials=secrets.known()))
        files.write(path, orjson.dumps(head | fields | cleaned, option=orjson.OPT_INDENT_2) + b"\n")
        if cleaned != setup:
            warnings.warn(
                f"A credential in this version's text was saved as {secrets.REDACTED}, so the file differs "
                "from what was evaluated. Keep credentials out of instructions and tool definitions.",
                stacklevel=2,
            )

    def __repr__(self) -> str:
        score = "" if self.score is None else f", {self.score:.0%} right"
        return f"<Version {self.number} ({self.id}): {self.setup.model}, {self.setup.route} route{score}>"


def best_of(versions: Sequence[Version]) -> Version | None:
    """Pick the version with the most cases right, among those that had the last scored one's cases.

    A case that was not graded is not right, so a version that ran in part cannot win by that. Fewer tokens
    break a tie, and then the lower number. `versions` has the most recently evaluated last.
    """
    scored = [version for version in versions if version.score is not None]
    alike = (version for version in scored if version.graded_on == scored[-1].graded_on)

    def rank(version: Version) -> tuple[float, float, int]:
        return -round((version.score or 0) * version.cases, 6), version.tokens or math.inf, version.number

    return min(alike, key=rank, default=None)


def version_from(document: dict[str, Any], name: str) -> Version:
    """Read what `Version.save` wrote. A file that was edited since is another version, with no figures."""
    if document.get("format_version") != FORMAT_VERSION:
        raise ConfigError(
            f"{name} has format_version {document.get('format_version')}, and this ptc_notebook reads "
            f"version {FORMAT_VERSION}. Upgrade ptc_notebook to open it.",
            code="newer-format",
        )
    setup: dict[str, Any] = document | {"tools": {}, "specs": document.get("tools")}
    try:
        version = pydantic.TypeAdapter(Version).validate_python(document | {"setup": setup})
        arm = dataclasses.replace(version.setup, tools=definitions_of(version.setup.specs))
        arm.as_setup()
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])).removeprefix("setup.").replace("specs", "tools")
        cause = f"{place}: {first['msg']}"
    except TypeError as error:
        cause = str(error)
    else:
        is_unedited = arm.key == document.get("id")
        return (
            dataclasses.replace(version, setup=arm)
            if is_unedited
            else Version(number=version.number, setup=arm)
        )
    raise ConfigError(f"{name} is damaged ({cause}). Save the version again.", code="damaged-version")
