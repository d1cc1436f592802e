"""List the operations of an OpenAPI document as tools."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Iterator
from typing import Any

import httpx2

from ptc_notebook.integrations.connectors.credentials import Pairs, host_of, is_credential
from ptc_notebook.integrations.connectors.documents import Node, recordable
from ptc_notebook.integrations.connectors.openapi.calls import OpenApiFunction
from ptc_notebook.integrations.connectors.openapi.operations import PLACEHOLDER, OperationReader
from ptc_notebook.integrations.connectors.openapi.references import References
from ptc_notebook.integrations.connectors.selection import Candidate, Kind
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.setup import api_name, identifier
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.imported import ImportedTool

_METHODS = ("get", "head", "post", "put", "patch", "delete", "options", "trace", "query")
_OTHER_FIELDS = ("parameters", "servers", "summary", "description", "$ref")
_DEFAULT_TIMEOUT = 60


def kind_of(value: Any) -> Kind | None:
    return "web-app" if isinstance(value, sys.modules["fastapi"].FastAPI) else None


class OpenApiDocument:
    """A document that offers one tool for each of its operations, which calls the server at `base_url`."""

    def __init__(self, root: Node, base_url: str | None, headers: Pairs) -> None:
        if root["openapi"].value is None and root["swagger"].value is not None:
            root.fail("this is Swagger 2. Convert it to OpenAPI 3, as swagger2openapi does")
        if not re.match(r"3(\.|$)", str(root["openapi"].value)):
            root["openapi"].fail(f'this must be a version such as "3.1.0", not {root["openapi"].value!r:.40}')
        if base_url is not None and not _is_absolute(base_url):
            raise ConfigError(
                'base_url must be a whole URL, such as "http://localhost:8000".', code="bad-base-url"
            )
        self._root, self._base_url, self._headers = root, base_url, headers
        self._references = References(root)
        cookies = ";".join(value for name, value in headers if name.lower() == "cookie").split(";")
        # OpenAPI says to ignore a parameter with the name of one of these three headers.
        names = ["Accept", "Content-Type", "Authorization", *(name for name, _ in headers)]
        self._supplied = {("header", name.lower()) for name in names} | {
            ("cookie", cookie.partition("=")[0].strip().lower()) for cookie in cookies
        }
        self._keys = self._places_of_keys()
        self._supplied |= {(place, name.lower()) for name, place in self._keys.items()}

    def _places_of_keys(self) -> dict[str, str]:
        """Say where the `securitySchemes` want each of the user's headers. Given a choice, in a header."""
        schemes = (
            self._references.follow(n) for _, n in self._root["components"]["securitySchemes"].fields()
        )
        wanted = {(s["in"].value, str(s["name"].value)) for s in schemes if s["type"].value == "apiKey"}
        return {
            name: place
            for place in ("cookie", "query", "header")
            for name, _ in self._headers
            if any(
                at == place and (own == name or (at == "header" and own.lower() == name.lower()))
                for at, own in wanted
            )
        }

    def candidates(self) -> list[Candidate]:
        candidates: dict[str, Candidate] = {}
        for path, item, method in self._operations():
            made_up = "_".join([method, *re.findall(r"[A-Za-z0-9]+", path)])
            name = own = api_name(str(item[method]["operationId"].value or made_up))
            copies = 1
            while identifier(name) in candidates:
                copies += 1
                name = f"{own}_{copies}"
            options = {"name": name, "writes": method not in ("get", "head"), "timeout": _DEFAULT_TIMEOUT}
            build = functools.partial(self._build, path, item, method)
            aliases = (f"{method.upper()} {path}",)
            candidates[identifier(name)] = Candidate(name, build, options, aliases, remote=True)
        if not candidates:
            self._root["paths"].fail("there is no operation here, so there is no tool to make")
        return list(candidates.values())

    def _operations(self) -> Iterator[tuple[str, Node, str]]:
        for path, listed in self._root["paths"].fields():
            if path.startswith("x-"):
                continue
            if not path.startswith("/"):
                listed.fail("a path must start with /")
            item = self._references.follow(listed)
            for key, node in item.fields():
                if key in _METHODS:
                    node.expect(dict)
                    yield path, item, key
                elif key not in _OTHER_FIELDS and not key.startswith("x-"):
                    node.fail(f"this is no method. Use one of {', '.join(_METHODS)}")

    def _build(self, path: str, item: Node, method: str, /, **options: Any) -> Tool:
        reader = OperationReader(self._references, path, item, method)
        try:
            (operation, arguments), result = reader.request(self._supplied), reader.result()
        except RecursionError:
            item[method].fail("a schema here is nested too deeply, or holds itself without a $ref")
        except ConfigError as error:
            fix = f'To go on without this operation, pass exclude=["{options["name"]}"].'
            raise ConfigError(f"{error} {fix}", code="bad-document") from None
        base_url = self._base_url or self._server(item[method], item, self._root)
        # A renewed credential leaves the tool the same, but another tenant or version does not.
        plain = ((n, v) for n, v in self._headers if not is_credential(n) and n not in self._keys)
        parts = [base_url, repr(operation), *(f"{n}: {v}" for n, v in plain), *operation.particulars()]
        return ImportedTool(
            OpenApiFunction(operation, base_url, self._headers, self._keys),
            f"OpenAPI {operation.method} {path} at {host_of(base_url)}",
            source_parts=parts.copy,
            description=reader.description(),
            input_json_schema=recordable(arguments),
            returns=recordable(result),
            **options,
        )

    def _server(self, *owners: Node) -> str:
        url = ""
        if server := next((server for owner in owners for server in owner["servers"].elements()), None):
            defaults = {name: str(node["default"].value) for name, node in server["variables"].fields()}
            url = PLACEHOLDER.sub(lambda match: defaults.get(match[1], match[0]), server["url"].expect(str))
        if not _is_absolute(url) or PLACEHOLDER.search(url):
            example = f"http://localhost:8000{url if url.startswith('/') else ''}"
            self._root["servers"].fail(f'no whole URL is given. Pass one, as in base_url="{example}"')
        return url


def _is_absolute(url: Any) -> bool:
    try:
        parsed = httpx2.URL(url)
    except (httpx2.InvalidURL, TypeError):
        return False
    return isinstance(url, str) and parsed.scheme in ("http", "https") and bool(parsed.host)
