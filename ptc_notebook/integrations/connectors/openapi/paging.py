"""Pass on the headers of a reply that say where more is: a next page, a new resource, a time to ask again.

Where the document declares such a header, the result is an envelope that a program can read. Otherwise the
result keeps its shape, and the model gets a note.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Collection, Mapping
from typing import Any
from urllib.parse import parse_qs, urlsplit

import httpx2

from ptc_notebook.record.calls import NEXT_PAGE, ONE_PAGE
from ptc_notebook.record.setup import Schema

_NEXT = re.compile(r"(x-)?(pagination-)?(next-(page|cursor|(page-)?token|link)|continuation(-token)?)")
_TOTAL = re.compile(r"(x-)?(wp-|pagination-)?total(-?(count|pages))?")
_NEXT_ARGUMENTS = (
    "The arguments that fetch the next page, or null on the last. `body` is only one page: "
    "call again with `next` until it is null."
)


def says_where_more_is(header: str) -> bool:
    return header in ("link", "location", "retry-after") or any(p.fullmatch(header) for p in (_NEXT, _TOTAL))


def envelope_schema(body: Schema, headers: Collection[str]) -> Schema:
    def closed(fields: Schema) -> Schema:
        return {"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False}

    fields = {"body": body, "headers": closed({name: {"type": ["string", "null"]} for name in headers})}
    if "link" in headers:
        fields["next"] = {"type": ["object", "null"], "description": _NEXT_ARGUMENTS}
    return closed(fields)


def with_headers(
    body: Any,
    response: httpx2.Response,
    declared: Collection[str],
    query: Mapping[str, tuple[str, Schema]],
    given: dict[str, Any],
) -> tuple[Any, str]:
    """Return the result of a call, and a note on what it cannot show.

    Args:
        query: For each parameter of the query, the tool's argument and its schema.
        given: The arguments of this call.
    """
    links = response.links.values()
    url = next((link["url"] for link in links if "next" in link.get("rel", "").lower().split()), None)
    following = url and _arguments_for(url, response.request.url, query, given)
    notes = []
    if url and not following:
        notes.append(f"{ONE_PAGE}. This tool cannot fetch the next, which is at {url}.")
    elif url and "link" not in declared:
        notes.append(f"{ONE_PAGE}. {NEXT_PAGE}{json.dumps(following)}.")
    for name, value in response.headers.items():
        if name in declared or not value:
            continue
        if _NEXT.fullmatch(name):
            notes.append(f"{ONE_PAGE}: the server sent {name}: {value}.")
        elif name == "retry-after" or (
            name == "location" and (response.status_code in (201, 202) or not body)
        ):
            notes.append(f"The server sent {name}: {value}.")
    if declared:
        body = {"body": body, "headers": {name: response.headers.get(name) for name in declared}}
        body |= {"next": following or None} if "link" in declared else {}
    return body, " ".join(notes)


def _arguments_for(
    url: str, sent: httpx2.URL, query: Mapping[str, tuple[str, Schema]], given: dict[str, Any]
) -> dict[str, Any] | None:
    """Return the arguments that ask for `url`, or None if it needs a parameter that the tool lacks."""
    before, after = parse_qs(sent.query.decode()), parse_qs(urlsplit(url).query)
    changed = {name: values for name, values in after.items() if values != before.get(name)}
    if not changed or not changed.keys() <= query.keys():
        return None
    dropped = {query[name][0] for name in (before.keys() - after.keys()) & query.keys() if _is_position(name)}
    kept = {name: value for name, value in given.items() if name not in dropped}
    return kept | {query[name][0]: _typed(values, query[name][1]) for name, values in changed.items()}


def _is_position(name: str) -> bool:
    """A link that leaves out a filter is careless, but one that leaves out a cursor means it."""
    return bool(re.search(r"cursor|token|before|after|offset|^page$", name, re.IGNORECASE))


def _typed(values: list[str], schema: Schema) -> Any:
    for form in (schema, *schema.get("anyOf", ())):
        kinds = form.get("type", ())
        if "array" in kinds:
            return [_typed([value], form.get("items") or {}) for value in values]
        if "integer" in kinds or "number" in kinds or "boolean" in kinds:
            with contextlib.suppress(ValueError):
                return json.loads(values[-1].lower())
    return values[-1]
