"""Turn the arguments of a call into the HTTP request that its operation describes."""

from __future__ import annotations

import json
import re
import urllib.request
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode

import httpx2
import uritemplate

from ptc_notebook.integrations.connectors.credentials import Pairs
from ptc_notebook.integrations.connectors.openapi.operations import (
    FORM,
    MULTIPART,
    PLACEHOLDER,
    Body,
    Operation,
    Parameter,
    is_json,
)
from ptc_notebook.record.errors import ToolError

_OPERATORS = {"simple": "", "label": ".", "matrix": ";"}
"""OpenAPI's styles are the operators of RFC 6570. Those of a query are all built on its `?`."""
_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C"}
# What `allowReserved` lets through, with the % of an escape. & + # [ ] would change the query, so they stay.
_RESERVED = re.compile(
    "|".join([*(quote(sign, safe="") for sign in ":/?@!$'()*,;="), "%25(?=[0-9A-Fa-f]{2})"])
)


def build_request(
    operation: Operation, base_url: str, headers: Pairs, keys: Mapping[str, str], given: dict[str, Any]
) -> httpx2.Request:
    """Build the request, or raise `ToolError` for an argument that cannot be sent."""
    base, _, base_query = base_url.partition("?")
    placed = {
        place: [p for p in headers if keys.get(p[0], "header") == place]
        for place in ("header", "query", "cookie")
    }
    segments, query = {}, [base_query, urlencode(placed["query"])]
    sent = httpx2.Headers({"Accept": operation.accept, "User-Agent": "ptc-notebook"})
    sent.update(dict(placed["header"]))
    cookies = [sent.get("Cookie", ""), *map("=".join, placed["cookie"])]
    for argument, parameter in operation.parameters.items():
        value = given.get(argument)
        text = "" if value is None else _expand(parameter, value)
        if parameter.location == "path":
            # Such a value would send the request, with the user's credentials, to another operation.
            if not text or {".", ".."} & set(unquote(text).split("/")):
                raise ToolError(
                    f'Bad arguments: {argument} is part of a path, so it cannot be "", "." or "..".'
                )
            segments[parameter.name] = text
        elif parameter.location == "query":
            query.append(text)
        elif parameter.location == "cookie":
            cookies.append(text.replace("&", "; "))
        elif value is not None:
            if not ((text := unquote(text).strip()).isascii() and text.isprintable()):
                raise ToolError(f"Bad arguments: {argument} is a header, so it must be one line of ASCII.")
            sent[parameter.name] = text
    if any(cookies):
        sent["Cookie"] = "; ".join(filter(None, cookies))
    # Some documents tell two operations on one path apart with a query or a fragment.
    path, _, fixed = (
        PLACEHOLDER.sub(lambda m: segments[m[1]], operation.path).partition("#")[0].partition("?")
    )
    joined = "&".join(filter(None, [fixed, *query]))
    url = f"{base.rstrip('/')}{path}{'?' if joined else ''}{joined}"
    fields = {name: value for name, value in given.items() if name not in operation.parameters}
    try:
        return httpx2.Request(operation.method, url, headers=sent, **_content(operation.body, fields, sent))
    except httpx2.InvalidURL as error:
        raise ToolError(f"Bad arguments: they do not make a valid URL ({error}).") from None


def _expand(parameter: Parameter, value: Any) -> str:
    if parameter.as_json:
        value = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    if parameter.style == "deepObject":
        return "&".join(_bracketed(parameter.name, value))
    flat: Any
    if isinstance(value, dict):
        flat = {key: _text(part) for key, part in value.items() if part is not None}
    else:
        flat = list(map(_text, value)) if isinstance(value, list) else _text(value)
    name = quote(parameter.name, safe="")
    template = f"{{{_OPERATORS.get(parameter.style, '?')}{name}{'*' if parameter.explode else ''}}}"
    expanded = uritemplate.expand(template, {name: flat}).removeprefix("?")
    expanded = expanded.replace(",", _DELIMITERS.get(parameter.style, ","))
    return _RESERVED.sub(lambda found: unquote(found[0]), expanded) if parameter.allow_reserved else expanded


def _bracketed(name: str, value: Any) -> list[str]:
    if not isinstance(value, dict | list):
        return [] if value is None else [f"{quote(name, safe='')}={quote(_text(value), safe='')}"]
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return [pair for key, part in parts for pair in _bracketed(f"{name}[{key}]", part)]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _content(body: Body | None, fields: dict[str, Any], headers: httpx2.Headers) -> dict[str, Any]:
    """Return the keywords that give a request its body, and set the type of its content."""
    if body is None or not (fields or body.required):
        return {}
    if missing := [name for name in body.needs if name not in fields]:
        raise ToolError(f"Bad arguments: with {', '.join(fields)}, the body also needs {', '.join(missing)}.")
    value = fields if body.argument is None else fields[body.argument]
    if body.media_type.startswith(MULTIPART) and isinstance(value, dict):
        headers.pop("Content-Type", None)  # The client writes its own, which names the boundary.
        return {"files": [part for name, inner in value.items() for part in _parts(body, name, inner)]}
    kind = body.media_type
    content: str | bytes
    if kind.startswith(FORM) and isinstance(value, dict):
        content = "&".join(filter(None, (_form_field(body, name, inner) for name, inner in value.items())))
    elif is_json(kind):
        content = json.dumps(value)
    elif kind.startswith("text/"):
        content = _text(value)
    else:
        content, own_kind = _binary(value)
        kind = own_kind if own_kind and "*" in kind else kind
    headers.setdefault("Content-Type", kind)
    return {"content": content}


def _form_field(body: Body, name: str, value: Any) -> str:
    if value is not None and name in body.styles:
        return _expand(body.styles[name], value)
    return urlencode([(name, text) for text in _texts(body, name, value)])


def _texts(body: Body, name: str, value: Any) -> list[str]:
    if value is None:
        return []
    if is_json(body.media_types.get(name, "")) and name not in body.files:
        return [json.dumps(value, ensure_ascii=False)]
    return list(map(_text, value if isinstance(value, list) else [value]))


def _parts(body: Body, name: str, value: Any) -> list[tuple[str, tuple[Any, ...]]]:
    if name in body.styles and name not in body.files:
        pairs = parse_qsl(_form_field(body, name, value), keep_blank_values=True)
        return [(key, (None, text)) for key, text in pairs]
    declared = body.media_types.get(name, "")
    kind = None if re.search("[*,]", declared) else declared or None  # A choice of types names none.
    if name not in body.files:
        return [(name, (None, text, kind)) for text in _texts(body, name, value)]
    files = map(_binary, _texts(body, name, value))
    return [(name, (name, content, own_kind or kind)) for content, own_kind in files]


def _binary(value: Any) -> tuple[str | bytes, str | None]:
    """Return the bytes of a data URL and their type. Any other value is sent as text."""
    if not (isinstance(value, str) and re.match(r"data:[^\s,]*,", value)):
        return _text(value), None
    try:
        with urllib.request.urlopen(value) as decoded:
            return decoded.read(), decoded.headers.get_content_type()
    except ValueError as error:
        raise ToolError(f"Bad arguments: the data URL cannot be decoded ({error}).") from None
