"""Take secrets out of an export, and give each a numbered placeholder."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ptc_notebook.record import secrets
from ptc_notebook.record.secrets import names_a_secret
from ptc_notebook.tools.definition import Tool

_SHORTEST_SOUGHT = 6
_LARGEST_SETTINGS = 200


class Secrets:
    """Each secret gets its own placeholder, so a token that one call returns still matches the next call."""

    def __init__(self) -> None:
        self.placeholders: dict[str, str] = {}
        """The placeholder of each secret that was taken out."""
        self._known = secrets.known()

    def learn(self, secret: str) -> None:
        self._known |= secrets.spellings(secret)

    def learn_from(self, variables: Mapping[str, object]) -> None:
        for name, value in list(variables.items()):
            if isinstance(value, str) and names_a_secret(name, value):
                self.learn(value)
            elif type(value) is dict and len(value) < _LARGEST_SETTINGS:
                self.learn_from({str(key): inner for key, inner in value.items() if isinstance(inner, str)})
            elif isinstance(value, Tool):
                self._learn_headers(value)
            elif isinstance(value, list) and value and isinstance(value[0], Tool):
                self.learn_from({str(number): tool for number, tool in enumerate(value)})

    def _learn_headers(self, tool: Tool) -> None:
        """Learn a connector's headers. They are never copied, but the user's code may hold their values."""
        if hasattr(type(tool.function), "connector"):
            for name, value in getattr(getattr(tool.function, "address", tool.function), "headers", ()):
                if not name.lower().startswith(("accept", "content-")):
                    self.learn(value)

    def is_one(self, text: str) -> bool:
        """Say whether `text` is a credential, or an address or a header with one in it."""
        return text in self._known or (len(text.split()) <= 2 and bool(secrets.FORMS.search(text)))

    def hide(self, text: str) -> str:
        return secrets.hide(text, self._known, self._placeholder)

    def hide_in(self, value: Any) -> Any:
        """Copy a JSON value without its secrets. A default goes by the name of its property."""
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

    def _placeholder(self, secret: str) -> str:
        if secret in self.placeholders.values():
            return secret
        return self.placeholders.setdefault(secret, f"REDACTED_{len(self.placeholders) + 1}")
