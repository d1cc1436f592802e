"""This module finds secrets by their name, their form or the environment, and takes them out of exports."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from typing import Any

from ptc_notebook.tools.definition import Tool

_NAME = re.compile(
    r"(^|_)(api_?key|secret(_key)?|password|passwd|pwd|passphrase|credentials?|authorization"
    r"|(private|access|signing|license)_key|(access|auth|api|bearer|refresh|session|bot)_token)$"
)
# These also name harmless things, such as SORT_KEY, so the value has a say.
_DOUBTFUL_NAME = re.compile(r"(^|_)(key|token|cookie)$")
_RANDOM_LOOKING = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\S{16,}")
_FORMS = re.compile(
    r"\b(?:sk-(?=[\w-]*[\dA-Z])[\w-]{12,}|[sr]k_(?:live|test)_\w{8,}|gh[pousr]_\w{20,}|github_pat_\w{20,}"
    r"|hf_[A-Za-z0-9]{30,}|xox[abprs]-[\w-]{10,}|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}"
    r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[\w\s+/=\\:,-]+?-----END [A-Z ]*PRIVATE KEY-----"
    r"|\bBearer +(?P<bearer>(?=[\w.~+/-]*[\d_-])[\w.~+/-]{8,}=*)"
    r"|://[^\s/:@\"']*:(?P<userinfo>[^\s/@{}$\"']+)@"
    r"|[?&;](?i:api_?key|(?:access_)?token|password|pwd|secret|sig)=(?P<query>[^\s&;\"'{}\\]+)"
)
_SHORTEST_SOUGHT = 6
_LARGEST_SETTINGS = 200


def names_a_secret(name: str, value: str, *, in_data: bool = False) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).lower()
    if value and _NAME.search(words):
        return True
    if in_data and words != "token":  # There, a `key` or a `page_token` is an id that a program works with.
        return False
    return bool(_DOUBTFUL_NAME.search(words) and _RANDOM_LOOKING.fullmatch(value))


class Secrets:
    """Each secret gets its own placeholder, so a token that one call returns still matches the next call."""

    def __init__(self) -> None:
        self.placeholders: dict[str, str] = {}
        """This maps each secret that was taken out to its placeholder."""
        self._known: set[str] = set()
        self.learn_from({name: value for name, value in os.environ.items() if name != "PWD"})

    def learn(self, secret: str) -> None:
        # A plain word, as in PASSWORD = "postgres", would be found in too much else.
        if len(secret) >= (2 * _SHORTEST_SOUGHT if secret.isalpha() else _SHORTEST_SOUGHT):
            self._known |= {secret, json.dumps(secret)[1:-1]}

    def learn_from(self, variables: Mapping[str, object]) -> None:
        for name, value in list(variables.items()):
            if isinstance(value, str) and names_a_secret(name, value):
                self.learn(value)
            elif type(value) is dict and len(value) < _LARGEST_SETTINGS:
                self.learn_from({str(key): inner for key, inner in value.items() if isinstance(inner, str)})
            elif isinstance(value, Tool):
                self._learn_headers(value)
            elif type(value) is list and value and isinstance(value[0], Tool):
                self.learn_from({str(number): tool for number, tool in enumerate(value)})

    def _learn_headers(self, tool: Tool) -> None:
        """A connector's headers are never copied, but the user's own code may hold the same values."""
        if hasattr(type(tool.function), "connector"):
            for name, value in getattr(getattr(tool.function, "address", tool.function), "headers", ()):
                if not name.lower().startswith(("accept", "content-")):
                    self.learn(value)

    def is_one(self, text: str) -> bool:
        """This says whether `text` is a credential, or an address or a header with one in it."""
        return text in self._known or (len(text.split()) <= 2 and bool(_FORMS.search(text)))

    def hide(self, text: str) -> str:
        for secret in sorted((known for known in self._known if known in text), key=lambda s: (-len(s), s)):
            text = text.replace(secret, self._placeholder(secret))
        return _FORMS.sub(self._hide_match, text)

    def hide_in(self, value: Any) -> Any:
        """This copies a JSON value without its secrets. A default goes by the name of its property."""
        # Twice, since a secret that has a telling name in one place may have stood in another before it.
        return self._hide_in(self._hide_in(value, ""), "")

    def _hide_in(self, value: Any, name: str) -> Any:
        if isinstance(value, dict):
            return {
                self.hide(key): self._hide_in(inner, name if key == "default" else key)
                for key, inner in value.items()
            }
        if isinstance(value, list | tuple):
            return [self._hide_in(inner, "") for inner in value]
        if not isinstance(value, str):
            return value
        seen_before = value in self.placeholders and len(value) > _SHORTEST_SOUGHT
        if seen_before or names_a_secret(name, value, in_data=True):
            self.learn(value)
            return self._placeholder(value)
        return self._hide_in_json(value) if value.startswith(("{", "[")) else self.hide(value)

    def _hide_in_json(self, text: str) -> str:
        """Arguments, results and outputs are JSON in a string."""
        try:
            value = json.loads(text)
        except ValueError:
            return self.hide(text)
        hidden = self._hide_in(value, "")
        return self.hide(
            text if hidden == value else json.dumps(hidden, ensure_ascii=False, separators=(",", ":"))
        )

    def _hide_match(self, found: re.Match[str]) -> str:
        group = found.lastgroup or 0
        return (
            found.string[found.start() : found.start(group)]
            + self._placeholder(found[group])
            + found.string[found.end(group) : found.end()]
        )

    def _placeholder(self, secret: str) -> str:
        if secret in self.placeholders.values():
            return secret
        return self.placeholders.setdefault(secret, f"REDACTED_{len(self.placeholders) + 1}")
