"""Read the files that users give us, and refuse those that are too large or too deep."""

from __future__ import annotations

import codecs
import math
import os
from pathlib import Path
from typing import Any

import orjson

from ptc_notebook.record.errors import ConfigError

MOST_LEVELS = 1024
"""orjson reads no deeper than this."""


def megabytes(variable: str, default: int) -> float:
    """Return the size that an environment variable sets."""
    given = os.environ.get(variable) or default
    try:
        if (size := float(given)) > 0:
            return size
    except ValueError:
        pass
    raise ConfigError(
        f"{variable} must be a number of megabytes above zero, such as {default}, not {given!r}.",
        code="bad-setting",
    )


def read_bytes(path: Path) -> bytes:
    most = megabytes("PTC_MAX_FILE_MB", 1024)
    try:
        if (size := path.stat().st_size / 2**20) > most:
            raise ConfigError(
                f"{path} has {size:,.0f} MB, and the limit for a file is {most:,g} MB. Split it, or "
                "raise the limit with the environment variable PTC_MAX_FILE_MB.",
                code="file-too-large",
            )
        return path.read_bytes()
    except OSError as error:
        raise ConfigError(
            f"{path} cannot be read: {error.strerror}. Check the path.", code="unreadable-file"
        ) from None


def read_text(path: Path) -> str:
    """Read a file in UTF-8, UTF-16 or Windows-1252, with its line ends as `\\n`."""
    import charset_normalizer  # Slow to import, and few runs need it.

    # Given every code page, it misreads short files: Zürich comes out in Urdu.
    readings = charset_normalizer.from_bytes(
        read_bytes(path), cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"], threshold=math.inf
    )
    # Valid UTF-8 is UTF-8, however odd it looks. Any bytes are Windows-1252, so gibberish in it is refused.
    text = min(readings, key=lambda reading: "utf_8" not in reading.could_be_from_charset, default=None)
    if text is None or (text.encoding == "cp1252" and text.chaos > 1):
        raise ConfigError(
            f'{path.name} is not in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8: in Excel, "CSV UTF-8".',
            code="unknown-encoding",
        )
    return str(text).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def parse_json(data: bytes | str, place: str) -> Any:
    """Parse JSON. Raise `ConfigError` if it is too deep, and `orjson.JSONDecodeError` if it is not JSON."""
    try:
        return orjson.loads(data.removeprefix(codecs.BOM_UTF8) if isinstance(data, bytes) else data)
    except orjson.JSONDecodeError as error:
        if "depth limit" not in error.msg:
            raise
    raise ConfigError(
        f"{place} is nested deeper than the limit of {MOST_LEVELS:,} levels. Flatten that value.",
        code="too-deep",
    )
