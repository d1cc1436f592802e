"""Migrate the events of a saved run, from each format version to the next.

A released step is never edited. A new version adds one to `STEPS`, and samples to tests/api/saved/.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from ptc_notebook.record import secrets
from ptc_notebook.record.text import text_of

Events = list[dict[str, Any]]


def _name_the_cassette_mode(events: Events) -> Events:
    """Replace `played` with `cassette_mode`. The other new fields of format 2 have defaults that suit."""
    setup = dict(events[0]["setup"])
    mode = "play" if setup.pop("played", False) else "record" if setup.get("cassette") else None
    return [events[0] | {"setup": setup | {"cassette_mode": mode}}, *events[1:]]


_ENGINE_SAID = (
    "The program's output:",
    "The program failed",
    "The program has a mistake",
    "The program ran, but",
    "The program emitted",
    "Your answer does not fit the schema",
    "Your work on that was stopped",
)
"""How the messages began that formats 1 and 2 sent a model in the user's role."""


def _to_format_3(events: Events) -> Events:
    """List the spoken turns of the history, mark tools that format 1 defined, and drop any credential."""
    setup, spoken = dict(events[0]["setup"]), []
    history = setup.get("history") or []
    # The prompt follows the history, so a reply at its end was answered by the user.
    for item, following in itertools.pairwise([*history, {"role": "user"}]):
        is_reply = item.get("role") == "assistant" and _is_said_by_user(following)
        if is_reply or _is_said_by_user(item):
            spoken.append({"role": item["role"], "content": text_of(item.get("content"))})
    tools = setup.get("tools") or []
    is_format_1 = any(t.get("disputed_words") is None and t.get("kind") != "hosted" for t in tools)
    sent = setup.get("settings") or {}
    saved = secrets.without_secrets(sent)
    setup |= {
        "settings": saved,
        "unsaved_settings": sorted(name for name in sent if saved.get(name) != sent[name]),
        "tools": list(map(_keyless, tools)),
    }
    setup |= {"earlier_messages": spoken, "format_1_tools": is_format_1}
    return [events[0] | {"setup": setup}, *events[1:]]


def _keyless(tool: dict[str, Any]) -> dict[str, Any]:
    """Take the key out of a hosted tool's address, as today's definition of that tool does."""
    url = (tool.get("definition") or {}).get("server_url")
    return tool | {"definition": tool["definition"] | {"server_url": secrets.clean_url(url)}} if url else tool


def _is_said_by_user(item: dict[str, Any]) -> bool:
    return item.get("role") == "user" and not text_of(item.get("content")).startswith(_ENGINE_SAID)


STEPS: tuple[Callable[[Events], Events], ...] = (_name_the_cassette_mode, _to_format_3)
FORMAT_VERSION = len(STEPS) + 1


def migrate(events: Events, version: int) -> Events:
    for step in STEPS[version - 1 :]:
        events = step(events)
    return events
