"""Take the credentials that a log's errors quote out of its run, as a run's own recorder does."""

from __future__ import annotations

import re
from collections.abc import Iterator

import orjson

from ptc_notebook.record import secrets
from ptc_notebook.record.state import Record
from ptc_notebook.store.migrations import FORMAT_VERSION
from ptc_notebook.store.saved import encode_events, record_from

# Most logs do not mark a failed call, and only its words tell.
_READS_AS_ERROR = re.compile(rb'"[^\\]{0,60}(error|exception|traceback|failed)', re.IGNORECASE)


def without_credentials(record: Record) -> Record:
    """Hide each such credential everywhere: the log repeats an error, and its model may have quoted it."""
    found = secrets.found_in("\n".join(_errors_in(record)))
    if not found:
        return record
    spelt = {form for credential in found for form in secrets.spellings(credential)}
    # Replacing a bare number could break the JSON of a result.
    words, signs = {form for form in spelt if not form.isdecimal()}, found | spelt

    def rewrite(text: str) -> str:
        return (
            secrets.clean(secrets.hide_exactly(text, words)) if any(sign in text for sign in signs) else text
        )

    events = secrets.clean_json(orjson.loads(encode_events(record.events)), rewrite)
    return record_from(events, FORMAT_VERSION, "The imported run")


def _errors_in(record: Record) -> Iterator[str]:
    for event in record.events:
        if failure := getattr(event, "error", None) or getattr(event, "failure", None):
            yield failure.message
    yield from (str(item["error"]) for item in record.items if item.get("error"))
    for call in record.calls:
        result = call.result_json or b""
        if call.failed or _READS_AS_ERROR.match(result):
            yield f"{call.result}\n{call.detail}"
        elif result.startswith(b"{") and b'"error"' in result:
            yield str(call.result.get("error") or "")
