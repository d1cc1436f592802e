"""This module turns the arguments of a call into the HTTP request that its operation describes."""

from __future__ import annotations

import json
from typing import Any
from urllib.parse import quote, unquote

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


def build_request(
    operation: Operation, base_url: str, headers: Pairs, given: dict[str, Any]
) -> httpx2.Request:
    """This raises `ToolError` for an argument that cannot be sent."""
    base, _, base_query = base_url.partition("?")
    segments, query = {}, [base_query]
    sent = httpx2.Headers({"Accept": operation.accept, "User-Agent": "ptc-notebook"})
    sent.update(dict(headers))
    cookies = [sent.get("Cookie", "")]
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
    return expanded.replace(",", _DELIMITERS.get(parameter.style, ","))


def _bracketed(name: str, value: Any) -> list[str]:
    if not isinstance(value, dict | list):
        return [] if value is None else [f"{quote(name, safe='')}={quote(_text(value), safe='')}"]
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return [pair for key, part in parts for pair in _bracketed(f"{name}[{key}]", part)]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _content(body: Body | None, fields: dict[str, Any], headers: httpx2.Headers) -> dict[str, Any]:
    """This returns the keywords that give a request its body, and sets the type of its content."""
    if body is None or not (fields or body.required):
        return {}
    value = fields if body.argument is None else fields[body.argument]
    if body.media_type.startswith((FORM, MULTIPART)) and isinstance(value, dict):
        form = {
            name: list(map(_text, part if isinstance(part, list) else [part]))
            for name, part in value.items()
            if part is not None
        }
        if body.media_type.startswith(FORM):
            return {"data": form}
        headers.pop("Content-Type", None)  # The client writes its own, which names the boundary.
        parts = ((name, text) for name, texts in form.items() for text in texts)
        return {"files": [(name, (name if name in body.files else None, text)) for name, text in parts]}
    headers.setdefault("Content-Type", body.media_type)
    return {"content": json.dumps(value) if is_json(body.media_type) else _text(value)}
