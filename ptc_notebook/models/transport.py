"""Send a request through the `openai` client as plain dicts, which keep unknown fields."""

from __future__ import annotations

import asyncio
import contextlib
import json
import threading
from collections.abc import Callable
from typing import Any

import openai

from ptc_notebook.models.failures import ReplyError

Document = dict[str, Any]
# For any other type the client walks each event to build it again.
Untyped = object


async def send(
    client: openai.OpenAI | openai.AsyncOpenAI,
    api: str,
    arguments: Document,
    feed: Callable[[Document], None],
) -> Document | None:
    """Give `feed` each event of a streamed reply, or return a reply that came whole."""
    resource: Any = client.chat.completions if api == "chat" else client.responses
    create = resource.with_streaming_response.create
    if isinstance(client, openai.OpenAI):
        return await _send_from_thread(lambda: create(**arguments), feed)
    async with create(**arguments) as reply:
        if not _is_stream(reply):
            return _document(await reply.text())
        async for event in await reply.parse(to=openai.AsyncStream[Untyped]):
            feed(event)
    return None


def _document(text: str) -> Document:
    if text.lstrip().startswith("<"):  # A gateway's page, such as its sign-in, can come with a 200.
        raise ReplyError(text)
    return dict(json.loads(text))


def _is_stream(reply: Any) -> bool:
    return "text/event-stream" in reply.headers.get("content-type", "")


async def _send_from_thread(create: Callable[[], Any], feed: Callable[[Document], None]) -> Document | None:
    loop = asyncio.get_running_loop()
    arrivals: asyncio.Queue[tuple[str, Any]] = asyncio.Queue()
    abandoned = threading.Event()

    def pass_on(kind: str, value: Any) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(arrivals.put_nowait, (kind, value))

    def read() -> Document | None:
        with create() as reply:
            if not _is_stream(reply):
                return _document(reply.text())
            for event in reply.parse(to=openai.Stream[Untyped]):
                if abandoned.is_set():
                    break
                pass_on("event", event)
        return None

    def work() -> None:
        try:
            pass_on("end", read())
        except Exception as error:
            pass_on("error", error)

    # A daemon, so that a server that never answers cannot hold up the exit of Python.
    threading.Thread(target=work, name="ptc-request", daemon=True).start()
    try:
        while (arrival := await arrivals.get())[0] == "event":
            feed(arrival[1])
    finally:
        abandoned.set()
    if arrival[0] == "error":
        raise arrival[1]
    whole: Document | None = arrival[1]
    return whole
