"""Hold what the magics of one shell share: tools, recent runs, and the meaning of their arguments."""

from __future__ import annotations

import contextlib
import re
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from IPython.core.interactiveshell import ExecutionInfo, InteractiveShell
from IPython.core.magic import Magics

import ptc_notebook as ptc
from ptc_notebook.magics.arguments import names, unquoted
from ptc_notebook.magics.settings import PTC
from ptc_notebook.record.errors import ConfigError, did_you_mean
from ptc_notebook.record.ids import is_id

if TYPE_CHECKING:
    from ptc_notebook.api.learning import LearnedShapes
    from ptc_notebook.studies.versions.version import Version
    from ptc_notebook.views.inspector import Inspector

_PICKS_A_VERSION = re.compile(r"v?\d{1,6}|[0-9a-f]{20}|best|accepted")
_NAME = re.compile(r"[\w -]+")
_REMEMBERED_RUNS = 10
"""A run holds every result of its tools, so older ones live only as long as the user keeps them."""


@dataclass(frozen=True, slots=True)
class Registered:
    tool: ptc.Tool
    source: str = ""
    """The Python of the tool's cell. Empty if the tool came from elsewhere."""
    cell_id: str | None = None


class HasButtons(Protocol):
    def follow(self) -> None: ...
    def end(self, message: str) -> None: ...


class Workbench:
    def __init__(self, shell: InteractiveShell) -> None:
        self.shell = shell
        self.settings = PTC(parent=shell)
        self.registered: dict[str, Registered] = {}
        """The tools, by their full names."""
        self.shapes: LearnedShapes | None = None
        self._restored: dict[str, Any] = {}
        self._restored_at = 0.0
        self.runs: deque[ptc.Run] = deque(maxlen=_REMEMBERED_RUNS)
        """The oldest is first. Replays are left out, lest they push out the run that they replay."""
        self.replays: deque[ptc.Run] = deque(maxlen=_REMEMBERED_RUNS)
        self.report: ptc.Report | None = None
        """The report of the latest study that a magic ran."""
        self.model_words: dict[str, str | None] = {}
        """The `--model` of each run that a magic began, by the id of its set-up."""
        self.paused_cells: deque[HasButtons] = deque()
        self._inspectors: deque[Inspector[ptc.Run]] = deque()
        self._cell: ExecutionInfo | None = None
        self.has_other_output = True
        """False only while the cell can have shown nothing but the views of its one magic."""
        shell.configurables.append(self.settings)  # type: ignore[arg-type]
        shell.events.register("pre_run_cell", self._cell_started)
        shell.events.register("post_run_cell", self.follow_paused)
        shell.events.register("post_run_cell", self._drop_outgrown_shapes)

    @classmethod
    def of(cls, shell: InteractiveShell) -> Workbench:
        if "ptc_notebook" not in shell.meta:
            shell.meta["ptc_notebook"] = cls(shell)
        bench: Workbench = shell.meta["ptc_notebook"]
        return bench

    @property
    def restored(self) -> dict[str, Any]:
        """The options of `run` that `%ptc_restore` made the defaults, less those that `%config` set since."""
        set_at = self.settings.set_at
        return {
            name: value for name, value in self._restored.items() if set_at.get(name, 0) < self._restored_at
        }

    @restored.setter
    def restored(self, options: dict[str, Any]) -> None:
        self._restored, self._restored_at = options, time.time()

    def _cell_started(self, info: ExecutionInfo) -> None:
        self._cell = info
        source = (info.raw_cell or "").strip()
        is_one_magic = source.startswith("%%ptc_") or (source.startswith("%ptc_") and "\n" not in source)
        self.has_other_output = not is_one_magic

    def typed(self, magic: str, cell: str) -> tuple[str, str | None]:
        """The body of a cell magic as it was typed, and the cell's id if the front end gives one.

        Before a magic sees its body, IPython strips what looks like a prompt from it, such as `>>> `.
        """
        info, self._cell = self._cell, None
        header, _, body = ((info and info.raw_cell) or "").lstrip().partition("\n")
        if info is None or header.split()[:1] != [f"%%{magic}"]:  # Called from Python.
            return cell.rstrip("\r\n"), None
        return body.rstrip("\r\n"), info.cell_id

    def add_tools(self, tools: Iterable[ptc.Tool], source: str = "", cell_id: str | None = None) -> list[str]:
        """Add all of `tools` or none, and name those that the same cell no longer defines."""
        from ptc_notebook.tools.toolbox import Toolbox

        new = {name: Registered(tool, source, cell_id) for name, tool in Toolbox.of(tools).items()}
        gone = [
            n for n, old in self.registered.items() if cell_id and old.cell_id == cell_id and n not in new
        ]
        merged = {name: entry for name, entry in (self.registered | new).items() if name not in gone}
        Toolbox.of(entry.tool for entry in merged.values())  # Refuses names that clash in JavaScript.
        self.registered = merged
        return gone

    def with_learned_shape(self, tool: ptc.Tool) -> ptc.Tool:
        return self.shapes.carried_to(tool) if self.shapes else tool

    def replace_tools(self, pairs: Iterable[tuple[ptc.Tool, ptc.Tool]]) -> None:
        """Put each new tool in the place of the old: in the list of tools, and in any variable."""
        namespace = self.shell.user_ns
        for old, new in pairs:
            if entry := self.registered.get(old.spec.full_name):
                self.registered[old.spec.full_name] = replace(entry, tool=new)
            # `%%ptc_tool` binds each tool to its name, which Python code may pass to `ptc.run`.
            namespace.update({name: new for name, held in namespace.items() if held is old})

    def _drop_outgrown_shapes(self, _: object = None) -> None:
        if not self.shapes:
            return
        for shaped, plain, misfit in self.shapes.outgrown(
            [*self.runs, self.report, *self.shell.user_ns.values()]
        ):
            if (entry := self.registered.get(name := shaped.spec.full_name)) and entry.tool is shaped:
                self.replace_tools([(shaped, plain)])
                print(f"{name} no longer fits its learned shape, which was dropped: {misfit}.")
                print(f"`%ptc_learn --tools {name}` learns it anew.")

    def tools(self, words: list[str] | None = None) -> list[ptc.Tool]:
        """Return all the tools, or those named: each a tool, a namespace, or a variable with tools."""
        if words is None:
            return [entry.tool for entry in self.registered.values()]
        return list(dict.fromkeys(tool for name in names(words) for tool in self._tools_named(name)))

    def _tools_named(self, name: str) -> list[ptc.Tool]:
        if name in self.registered:
            return [self.registered[name].tool]
        if group := [tool for tool in self.tools() if tool.spec.namespace == name]:
            return group
        value = self.shell.user_ns.get(name)
        held = list(value) if isinstance(value, list | tuple) else [value]
        if held and all(isinstance(tool, ptc.Tool) for tool in held):
            return held
        near = did_you_mean(name, self.registered) if value is None else ""
        raise ConfigError(
            f"There is no tool {name}.{near} %ptc_tools lists the tools, and %%ptc_tool adds them.",
            code="unknown-tool",
        )

    def value(self, expression: str, role: str) -> Any:
        """Evaluate a variable, or an expression such as `runs[0]`. Errors start with `role`."""
        try:
            # A hint names a report as `ptc.load(...)`, in a notebook that may never have imported it.
            return eval(expression, {"ptc": ptc, **self.shell.user_ns})
        except NameError as error:
            near = did_you_mean(error.name or "", self.shell.user_ns)
            raise ConfigError(
                f"{role}: {error}.{near} Run the cell that defines it first.", code="unknown-variable"
            ) from None
        except Exception as error:
            raise ConfigError(
                f"{role}: {expression} raised {type(error).__name__}: {error}", code="expression-failed"
            ) from None

    def model(self, word: str | None = None) -> Any:
        """Return what `--model` names, else the default. A variable wins over a model's name."""
        from ptc_notebook.models.base import Model

        given = self.settings.model if word is None else word
        if not isinstance(given, str):
            return given
        held = self.shell.user_ns.get(given)
        return held if isinstance(held, Model if word is None else Model | str) else unquoted(given)

    def run(self, word: str | None = None) -> ptc.Run:
        """RUN is a variable, an expression, an id or a saved `.json` file, and by default the latest run."""
        if not word:
            if not self.runs:
                raise ConfigError(
                    "No magic has made a run yet. "
                    "Make one with %%ptc_run, or name a variable or a saved file that holds one.",
                    code="no-run",
                )
            return self.runs[-1]
        found = self.saved(word, "RUN")
        if not isinstance(found, ptc.Run):
            raise ConfigError(
                f"{word} holds a {type(found).__name__}, not a run. `%%ptc_run -o VAR` binds one.",
                code="not-a-run",
            )
        return found

    def saved(self, word: str, role: str) -> Any:
        """Evaluate an expression, or open the id, file or folder that it names. A variable wins."""
        text = unquoted(word)
        is_place = is_id(text) or text.endswith(".json") or (len(text) < 256 and Path(text).is_dir())
        if word in self.shell.user_ns or not is_place:
            return self.value(word, role)
        try:
            return ptc.load(text)
        except ConfigError as error:
            if near := did_you_mean(word, self.shell.user_ns):  # A name can look like an id.
                raise ConfigError(f"{error}{near}", code=error.code) from None
            raise

    def model_of(self, version: Version, by_name: ptc.Model | None = None) -> Any:
        """Return a version's model. Prefer the notebook's own object, which has the address and the key."""
        own, then = self.model(), version.setup.as_setup().model
        if not isinstance(own, ptc.Model) or then is None or then.scripted != own.info.scripted:
            return by_name
        if own.info.kind == then.kind:
            return own
        is_alike = (own.info.provider, own.info.api) == (then.provider, then.api)
        with contextlib.suppress(ConfigError):
            return (
                own.renamed(then.name, programs=then.programs)
                if is_alike and version.setup.own_endpoint
                else by_name
            )
        return by_name

    def version(self, word: str | None, which: str | None = None, folder: str | None = None) -> Version:
        """Find a version by an expression or a file, or as `which` of an evaluation or a report.

        `which` is a number, an id, `best` or `accepted`. As `word`, it picks from the latest report.
        """
        from ptc_notebook.studies.planning import open_storage
        from ptc_notebook.studies.versions.version import Version, best_of

        is_variable = word in self.shell.user_ns
        if word and not (which or is_variable) and _PICKS_A_VERSION.fullmatch(word):
            word, which = None, word
        name = unquoted(word or "")
        held = self.shell.user_ns.get(name)
        if folder or (name and not isinstance(held, ptc.Report | Version) and _NAME.fullmatch(name)):
            storage = open_storage(name, folder, bool(self.settings.keep))
            versions, pinned = list(storage.versions()), storage.accepted()
        else:
            versions, pinned = [], None
        if versions:
            best, accepted = best_of(versions), pinned.version_id if pinned else None
        elif isinstance(found := self.saved(word, "VERSION") if word else self.report, Version):
            return found
        elif isinstance(found, ptc.Report):
            versions, best, accepted = (
                list(found.versions.values()),
                found.best,
                getattr(found.accepted, "id", None),
            )
        else:
            raise ConfigError(
                f"{word or 'This notebook'} has no versions. Name an evaluation, a report or a version.",
                code="not-a-version",
            )
        by_word = {key: each for each in versions for key in (str(each.number), f"v{each.number}", each.id)}
        by_word |= {
            key: each for key, each in (("best", best), ("accepted", by_word.get(accepted or ""))) if each
        }
        if (wanted := which or ("accepted" if "accepted" in by_word else "best")) not in by_word:
            numbers = ", ".join(sorted((str(each.number) for each in versions), key=int)) or "none"
            raise ConfigError(
                f"There is no version `{wanted}`. The versions are {numbers}.", code="no-such-version"
            )
        return by_word[wanted]

    def keeps(self, flags: Any, parent: ptc.Run | None = None) -> bool:
        """A run holds its parent's content, so it is not kept if its parent was made here and left out."""
        return (
            bool(self.settings.keep) and not flags.no_keep and (parent is None or parent._kept is not False)
        )

    def name_of(self, run: ptc.Run) -> str | None:
        """Find a variable of the user's that holds `run`."""
        variables = list(self.shell.user_ns.items())  # IPython's own, such as `_`, do not last.
        return next((name for name, value in variables if value is run and name[0] != "_"), None)

    def keep(self, run: ptc.Run, variable: str | None = None) -> None:
        """Make `run` the latest, unless it is a replay, and bind it to `variable`."""
        (self.replays if run.record.setup.mode == "replay" else self.runs).append(run)
        if variable:
            self.shell.user_ns[variable] = run

    def keep_inspector(self, inspector: Inspector[ptc.Run]) -> Inspector[ptc.Run]:
        """An inspector holds its run, so only the most recent stay open."""
        self._inspectors.append(inspector)
        if len(self._inspectors) > _REMEMBERED_RUNS:
            self._inspectors.popleft().close()
        return inspector

    def follow_paused(self, _: object = None) -> None:
        """Each paused cell shows what became of its run, if that went on elsewhere."""
        for cell in list(self.paused_cells):
            cell.follow()

    def keep_paused(self, cell: HasButtons) -> None:
        """Buttons hold their run, so only the most recent stay in use."""
        self.paused_cells.append(cell)
        if len(self.paused_cells) > _REMEMBERED_RUNS:
            self.paused_cells[0].end("Newer runs are paused, so these buttons are gone.")


class BenchMagics(Magics):
    """The base of each group of magics."""

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench.shell)
        self.bench = bench
