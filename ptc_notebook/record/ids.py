"""Make the ids of runs: eight characters that a person can type, starting with a letter."""

from __future__ import annotations

import hashlib
import re
import secrets

_LETTERS = "abcdefghjkmnpqrstuvwxyz"  # It leaves out i, l and o, which look like digits.
_ALPHABET = _LETTERS + "23456789"
_PATTERN = re.compile(f"[{_LETTERS}][{_ALPHABET}]{{7}}")


def new_id() -> str:
    return _spell(secrets.token_bytes(8))


def derived_id(seed: str) -> str:
    """Return the same id each time, for a run that was saved without one."""
    return _spell(hashlib.sha256(seed.encode()).digest()[:8])


def is_id(text: object) -> bool:
    return isinstance(text, str) and _PATTERN.fullmatch(text) is not None


def _spell(data: bytes) -> str:
    return _LETTERS[data[0] % len(_LETTERS)] + "".join(_ALPHABET[byte % len(_ALPHABET)] for byte in data[1:])
