"""Read the sessions that Claude Code keeps, and the messages that the Claude Agent SDK streams.

Both write one response on several lines, each with the whole usage, so a response is known by its id.
"""

from __future__ import annotations

from collections.abc import Iterator

from ptc_notebook.integrations.importing import chat
from ptc_notebook.integrations.importing.documents import Exchange, shaped_as
from ptc_notebook.integrations.importing.messages import Json, items_in, parts_of

_BOOKKEEPING = ("summary", "file-history-snapshot", "queue-operation")
_NO_MODEL = "<synthetic>"
"""The model named on a message that the client wrote itself, such as the notice of a failed request."""


class Sessions:
    """The conversations in session files. Each subagent's is a conversation of its own."""

    def __init__(self) -> None:
        self._threads: dict[object, list[tuple[Json, str]]] = {}
        self._thread_of_line: dict[str, object] = {}
        self._responses: dict[str, Json] = {}
        self._files: set[object] = set()

    def take(self, line: Json, place: str, file: object) -> bool:
        """Keep a line of a session, and return False for any other document."""
        kind, message = line.get("type"), line.get("message")
        is_message = isinstance(message, dict) and "role" in message
        is_marked = "parentUuid" in line or kind in _BOOKKEEPING or line.get("subtype") == "init"
        if not (
            is_marked or (kind and file in self._files) or (is_message and kind in ("user", "assistant"))
        ):
            return False
        self._files.add(file)
        uuid = line.get("uuid")
        if uuid is not None and str(uuid) in self._thread_of_line:  # A resumed session repeats its lines.
            return True
        thread = self._thread_of_line[str(uuid)] = self._thread(line, file)
        if is_message and line["message"].get("model") != _NO_MODEL:
            self._add(line["message"] | ({"role": "system"} if line.get("isMeta") else {}), place, thread)
        return True

    def _thread(self, line: Json, file: object) -> object:
        session = line.get("sessionId") or line.get("session_id")
        agent = line.get("parent_tool_use_id") or (line.get("isSidechain") and line.get("agentId"))
        if line.get("isSidechain") and not agent:
            parent = line.get("parentUuid")
            return (parent and self._thread_of_line.get(str(parent))) or object()
        return str(session) if session else file, str(agent or "")

    def _add(self, message: Json, place: str, thread: object) -> None:
        response_id = str(message.get("id") or "") if message["role"] == "assistant" else ""
        if (whole := self._responses.get(response_id)) is None:
            self._threads.setdefault(thread, []).append((message, place))
            if response_id:
                self._responses[response_id] = message
            return
        known = parts_of(whole.get("content"))
        content = [*known, *(part for part in parts_of(message.get("content")) if part not in known)]
        # The count of output tokens is final only on the last line.
        whole.update({key: value for key, value in message.items() if value is not None}, content=content)

    def conversations(self) -> Iterator[list[Exchange]]:
        for messages in self._threads.values():
            yield [_exchange_of(message, place) for message, place in messages]


def _exchange_of(message: Json, place: str) -> Exchange:
    exchange = Exchange(place)
    with shaped_as("a Claude Code session", place):
        if message["role"] == "assistant":
            chat.read_anthropic_reply(message, exchange)
        else:
            exchange.form, exchange.items = "loose", list(items_in([message], exchange))
    return exchange
