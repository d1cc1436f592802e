"""Import the conversations of a log as runs."""

from __future__ import annotations

import dataclasses
import re
import warnings
from collections.abc import Iterable

from ptc_notebook.api.handle import Run
from ptc_notebook.integrations.importing.cleaning import without_credentials
from ptc_notebook.integrations.importing.conversations import Conversation, paired, split
from ptc_notebook.integrations.importing.documents import Exchange, LeftOut
from ptc_notebook.integrations.importing.log import Log
from ptc_notebook.integrations.importing.otlp import Span
from ptc_notebook.integrations.importing.reader import Reader
from ptc_notebook.integrations.importing.rebuilding import rebuild
from ptc_notebook.integrations.importing.sources import documents_in
from ptc_notebook.integrations.importing.span_runs import run_of_spans
from ptc_notebook.integrations.importing.spans import read_spans
from ptc_notebook.record import events as ev
from ptc_notebook.record import secrets
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.state import Record

Errors = str | re.Pattern[str] | Iterable[str | re.Pattern[str]] | None


def import_run(source: object, *, errors: Errors = None) -> Run:
    """Open a run that happened elsewhere, to view, replay and diagnose. Nothing is run or sent.

    A warning lists whatever could not be imported, and so does the run's view.

    Args:
        source: One conversation. It may be an Agents SDK result, or the exception that ended its run; the
            messages, requests, responses or streamed events of the Responses API, Chat Completions or
            Anthropic, as dicts or as their packages' objects; or OpenTelemetry spans. It may also be a file
            of those (JSON, JSON Lines or server-sent events), a folder of such files, or a list of any of
            these, oldest first.
        errors: How a failed call's result begins, such as "Error:"; a pattern to search results for, which
            is an `re.Pattern` or opens with `^`, `(?` or a backslash; or a list of these.
    """
    left_out, patterns = LeftOut(), _error_patterns(errors)
    exchanges, conversations, sessions, traced = _read(source, left_out, skipping=False)
    number = max(sum(each.has_first_request for each in conversations), bool(exchanges))
    number += len(sessions) + len(traced)
    conversations += sessions
    if number > 1:
        raise ConfigError(
            f"The log holds {number:,} conversations. interop.import_runs(source) gives a run for each.",
            code="several-conversations",
        )
    if traced:
        record = run_of_spans(traced[0], left_out)
    else:
        log = Log(conversations[0].exchanges if len(conversations) == 1 else exchanges)
        log.left_out.extend(left_out)
        if not log.entries:
            raise _nothing_in([log], left_out)
        record, left_out = rebuild(log), log.left_out
    _warn_of(left_out)
    return Run(without_credentials(_with_failures(record, patterns)))


def import_runs(source: object, *, errors: Errors = None) -> list[Run]:
    """Open every conversation in a log as a run, in the order in which they began.

    A warning lists whatever could not be imported, such as other kinds of log line.

    Args:
        source: Anything that `import_run` takes, with any number of conversations. They may overlap, and each
            may be logged whole or as a series of requests that grow.
        errors: As for `import_run`.
    """
    left_out, patterns = LeftOut(), _error_patterns(errors)
    _, conversations, sessions, traced = _read(source, left_out, skipping=True)
    conversations += sessions
    logs = [Log(conversation.exchanges) for conversation in conversations]
    records: list[Record] = []
    for log, conversation in zip(logs, conversations, strict=True):
        place = conversation.exchanges[0].place
        if not log.entries:
            left_out.add("errors and settings that belong to no conversation", place)
            continue
        try:
            records.append(rebuild(log))
        except ConfigError as error:
            raise ConfigError(
                f"The conversation that begins at {place} cannot be imported. {error}", code=error.code
            ) from None
        left_out.extend(log.left_out)
    for spans in traced:
        records.append(run_of_spans(spans, own := LeftOut()))
        left_out.extend(own)
    if not records:
        raise _nothing_in(logs, left_out)
    _warn_of(left_out)
    return [Run(without_credentials(_with_failures(record, patterns))) for record in records]


def _read(
    source: object, left_out: LeftOut, *, skipping: bool
) -> tuple[list[Exchange], list[Conversation], list[Conversation], list[list[Span]]]:
    reader = Reader(left_out, skipping=skipping)
    reader.read(documents_in(source))
    from_spans, traced = read_spans(reader.trace.spans(), left_out)
    exchanges = [*paired(reader.exchanges), *from_spans]
    sessions = [Conversation(each) for each in reader.sessions.conversations()]
    return exchanges, split(exchanges, left_out), sessions, traced


def _error_patterns(errors: Errors) -> list[re.Pattern[str]]:
    given = list(errors) if isinstance(errors, Iterable) and not isinstance(errors, str) else [errors]
    if errors is not None and not all(each and isinstance(each, str | re.Pattern) for each in given):
        raise ConfigError(
            f'errors must be the text that opens a failed result, such as "Error:", an re.Pattern, or a list '
            f"of these; not {errors!r:.80}.",
            code="bad-errors",
        )
    return [_error_pattern(each) if isinstance(each, str) else each for each in given if each]


def _error_pattern(text: str) -> re.Pattern[str]:
    # Only a text that opens as a pattern is one: as a pattern, "[error]" would match almost any result.
    try:
        return re.compile(text if text.startswith(("^", "(?", "\\")) else rf"\A\s*{re.escape(text)}")
    except re.error as error:
        raise ConfigError(f"errors={text!r} is not a valid pattern: {error}.", code="bad-errors") from None


def _with_failures(record: Record, patterns: list[re.Pattern[str]]) -> Record:
    def marked(event: ev.Event) -> ev.Event:
        if not (isinstance(event, ev.CallFinished) and event.status == "ok" and event.result_json):
            return event
        text = event.result if event.result_json.startswith(b'"') else event.result_json.decode()
        failed = any(pattern.search(text) for pattern in patterns)
        return dataclasses.replace(event, status="error") if failed else event

    return Record(record.setup, map(marked, record.events)) if patterns else record


def _nothing_in(logs: Iterable[Log], left_out: LeftOut) -> ConfigError:
    said = next((f", only the error: {secrets.clean(str(log.error))}" for log in logs if log.error), "")
    fix = f"Left out: {'; '.join(left_out.lines())}." if left_out else "Log requests and responses."
    return ConfigError(f"The log holds no item of a conversation{said}. {fix}", code="empty-log")


def _warn_of(left_out: LeftOut) -> None:
    if left_out:
        warnings.warn("Not imported:\n" + "\n".join(f"- {line}" for line in left_out.lines()), stacklevel=3)
