"""List the runs that the store keeps."""

from __future__ import annotations

import functools
from typing import Any, get_args

from ptc_notebook.api.handle import Run
from ptc_notebook.record.errors import ConfigError, did_you_mean
from ptc_notebook.record.events import RunStatus
from ptc_notebook.record.signatures import named_options
from ptc_notebook.record.text import valid_unicode
from ptc_notebook.store import kept
from ptc_notebook.store.database import Database
from ptc_notebook.store.runs import Entry, Filter, current_folder


class History(list[Run]):
    """A list of kept runs, newest first, that shows as a table."""

    def __init__(self, limit: int | None, wanted: Filter) -> None:
        database = Database.open()
        entries, self.total = kept.find(database, limit, wanted)
        """How many runs there are, whatever the limit."""
        super().__init__(Run._deferred(functools.partial(kept.read, entry.id, database)) for entry in entries)
        self._entries = {id(run): entry for run, entry in zip(self, entries, strict=True)}
        self._wanted = wanted

    def _listed(self) -> list[Entry]:
        return [self._entries[id(run)] for run in self if id(run) in self._entries]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def __repr__(self) -> str:
        from ptc_notebook.views.history import history_text

        return history_text(self._listed(), self.total, self._wanted.folder is None)

    def _repr_html_(self) -> str:
        from ptc_notebook.views import hints
        from ptc_notebook.views.history import history_html

        wanted, flags, arguments = self._wanted, f"--limit {self.total}", str(self.total)
        if wanted.status:
            flags, arguments = f"{flags} --{wanted.status}", f'{arguments}, status="{wanted.status}"'
        if search := wanted.search and hints.literal(wanted.search):
            flags, arguments = f"{flags} --search {search}", f"{arguments}, search={search}"
        if wanted.folder is None:
            flags, arguments = f"{flags} --everywhere", f"{arguments}, everywhere=True"
        whole = hints.either(f"%ptc_history {flags}", f"ptc.history({arguments})")
        return history_html(self._listed(), self.total, wanted.folder is None, whole)


@named_options()
def history(
    limit: int | None = 20, *, status: str | None = None, search: str | None = None, everywhere: bool = False
) -> History:
    """List the kept runs of the current folder, newest first. Of a chain of resumes, list the last.

    Args:
        limit: The most runs to list, or None for all.
        status: "running", "completed", "failed", "interrupted" or "paused". A pause that has been resumed
            does not count as "paused".
        search: Text to look for, in any case, in prompts, programs and the names of the tools called.
        everywhere: Whether to list the runs of every folder.
    """
    statuses = get_args(RunStatus)
    if status is not None and status not in statuses:
        near = did_you_mean(str(status), statuses)
        raise ConfigError(
            f"status must be one of {', '.join(statuses)}, not {status!r}.{near}", code="bad-option"
        )
    if limit is not None and (not isinstance(limit, int) or limit < 0):
        raise ConfigError(
            f"limit must be a number of runs or None, not {limit!r}. For text, pass search=.",
            code="bad-option",
        )
    if not isinstance(search, str | None):
        raise ConfigError(f"search must be a string, not {search!r:.80}.", code="bad-option")
    folder = None if everywhere else current_folder()
    return History(limit, Filter(folder, status, search and valid_unicode(search)))


def latest_resumable() -> Run | None:
    """Return the newest run of the current folder that can go on."""
    return next(iter(History(1, Filter(current_folder(), resumable=True))), None)
