"""Check a user's headers, and keep their values out of what a server sends back."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from ptc_notebook.record import secrets
from ptc_notebook.record.errors import ConfigError

Pairs = tuple[tuple[str, str], ...]

_CREDENTIAL = re.compile(
    r"auth|key|token|secret|cookie|session|passw|credential|signature|jwt", re.IGNORECASE
)
_SHORTEST = 4  # To hide a value such as "1" would garble the text, and would hide nothing.


def pairs_of(given: Any, what: str) -> Pairs:
    pairs = tuple(given.items()) if isinstance(given, Mapping) else ()
    if (given and not pairs) or not all(isinstance(part, str) for pair in pairs for part in pair):
        raise ConfigError(f"{what} must be a dict from names to strings.", code="bad-pairs")
    return tuple(sorted(pairs))


def headers_of(given: Any) -> Pairs:
    """Check the headers here, because the HTTP client's own error would quote their values."""
    headers = tuple((name, value.strip()) for name, value in pairs_of(given, "headers"))
    for name, value in headers:
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise ConfigError(
                'A header has no valid name. Write it as {"Authorization": "Bearer ..."}.', code="bad-header"
            )
        if not (value.isascii() and value.isprintable()):
            raise ConfigError(
                f"The header {name} holds a line break or a character that is not ASCII. Remove it.",
                code="bad-header",
            )
    return headers


def is_credential(name: str) -> bool:
    return bool(_CREDENTIAL.search(name))


def host_of(url: str) -> str:
    """Return a URL's host. The rest may hold a password or a key, so no message names it."""
    return re.split("[/?#]", url.partition("//")[2])[0].rpartition("@")[2]


class Redactor:
    """Replace the values of headers or variables with their names, where a server echoes them.

    A message loses every value. A result loses only the credentials, since a tenant or a version that is
    sent as a header is often part of the data as well.

    Args:
        pairs: Names and values. A name says whether its value is a credential.
        url: The server's address, which may hold a password or a key.
        keys: Names of `pairs` that hold a credential, whatever they look like.
    """

    def __init__(self, pairs: Iterable[tuple[str, str]], url: str = "", keys: Collection[str] = ()) -> None:
        in_url = [pair for pair in parse_qsl(urlsplit(url).query) if is_credential(pair[0])]
        self._url = url
        self._names = {form: name for name, value in (*pairs, *in_url) for form in _forms(name, value)}
        self._credentials = [
            form for form, name in self._names.items() if is_credential(name) or name in keys
        ]

    def register(self) -> None:
        """Make the credentials known to the record. Call this for each call: a copy may run elsewhere."""
        secrets.register(*self._credentials)
        secrets.register_url(self._url)

    def message(self, text: str) -> str:
        self.register()
        return secrets.clean(secrets.hide_exactly(text, self._names, self._placeholder))

    def result(self, value: Any) -> Any:
        if not self._credentials:
            return value
        return secrets.clean_json(
            value, lambda text: secrets.hide_exactly(text, self._credentials, self._placeholder)
        )

    def _placeholder(self, form: str) -> str:
        return f"[{self._names[form]}]"


def _forms(name: str, value: str) -> set[str]:
    """List the ways to quote a value, such as a token without its `Bearer`, or one cookie of several."""
    parts = {value}
    if name.lower() == "cookie":
        parts |= {
            part for cookie in value.split(";") if len(part := cookie.partition("=")[2]) >= 2 * _SHORTEST
        }
    elif is_credential(name):
        parts.add(value.rpartition(" ")[2])
    return {form for part in parts if len(part) >= _SHORTEST for form in (part, *secrets.spellings(part))}
