"""This module checks a user's headers, and keeps their values out of what a server sends back."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ptc_notebook.record.errors import ConfigError

Pairs = tuple[tuple[str, str], ...]

_CREDENTIAL = re.compile(
    r"auth|key|token|secret|cookie|session|passw|credential|signature|jwt", re.IGNORECASE
)
_SHORTEST = 4  # To hide a value such as "1" would garble the text, and would hide nothing.


def pairs_of(given: Any, what: str) -> Pairs:
    pairs = tuple(given.items()) if isinstance(given, Mapping) else ()
    if (given and not pairs) or not all(isinstance(part, str) for pair in pairs for part in pair):
        raise ConfigError(f"{what} must be a dict from names to strings.")
    return tuple(sorted(pairs))


def headers_of(given: Any) -> Pairs:
    """A value that cannot be sent is refused here, because the HTTP client's own error would quote it."""
    headers = tuple((name, value.strip()) for name, value in pairs_of(given, "headers"))
    for name, value in headers:
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise ConfigError('A header has no valid name. Write it as {"Authorization": "Bearer ..."}.')
        if not (value.isascii() and value.isprintable()):
            raise ConfigError(
                f"The header {name} holds a line break or a character that is not ASCII. Remove it."
            )
    return headers


def is_credential(name: str) -> bool:
    return bool(_CREDENTIAL.search(name))


def host_of(url: str) -> str:
    """The rest of a URL may hold a password or a key, so messages name only this part."""
    return re.split("[/?#]", url.partition("//")[2])[0].rpartition("@")[2]


class Redactor:
    """A redactor replaces the values of headers or variables with their names, where a server echoes them.

    A message loses every value. A result loses only the credentials, since a tenant or a version that is
    sent as a header is often part of the data as well.
    """

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        names = {
            form: name for name, value in pairs for form in _forms(name, value) if len(form) >= _SHORTEST
        }
        self._names = dict(sorted(names.items(), key=lambda pair: -len(pair[0])))
        self._credentials = {form: name for form, name in self._names.items() if is_credential(name)}

    def message(self, text: str) -> str:
        return _replaced(text, self._names)

    def result(self, value: Any) -> Any:
        if not self._credentials:
            return value
        if isinstance(value, dict):
            return {self.result(key): self.result(part) for key, part in value.items()}
        if isinstance(value, list):
            return list(map(self.result, value))
        return _replaced(value, self._credentials) if isinstance(value, str) else value


def _forms(name: str, value: str) -> set[str]:
    """A server may quote the token without its `Bearer`, or one cookie of several, and may escape it."""
    parts = {value}
    if name.lower() == "cookie":
        parts |= {
            part for cookie in value.split(";") if len(part := cookie.partition("=")[2]) >= 2 * _SHORTEST
        }
    elif is_credential(name):
        parts.add(value.rpartition(" ")[2])
    escaped = {json.dumps(part)[1:-1] for part in parts}
    return parts | escaped | {part.replace("/", "\\/") for part in escaped}


def _replaced(text: str, names: Mapping[str, str]) -> str:
    for form, name in names.items():
        text = text.replace(form, f"[{name}]")
    return text
