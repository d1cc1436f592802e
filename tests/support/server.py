"""A loopback server for the real `openai` client. Each test scripts its replies and token counts."""

import base64
import contextlib
import itertools
import json
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import ptc_notebook as ptc
from tests.support.api_rules import refusal

KEY = "sk-test-0123456789"
_numbers = itertools.count(1)


def message(text, **more):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": f"msg_{next(_numbers)}", "role": "assistant", "content": content, **more}


def thinking(text):
    """A model's thinking, with a signature that no other has."""
    number = next(_numbers)
    signature = base64.b64encode(b"\xfb\xff\xfe signed %09d" % number).decode()
    content = [{"type": "reasoning_text", "text": text}]
    return {"type": "reasoning", "id": f"rs_{number}", "content": content, "encrypted_content": signature}


def call(name, arguments, *, program=None, **more):
    """A function call; with `program`, one that the hosted program of that call_id made."""
    number = next(_numbers)
    arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
    item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}", "name": name}
    nested = {"status": "in_progress", "caller": {"type": "program", "caller_id": program}} if program else {}
    return {**item, "arguments": arguments, **nested, **more}


def run_program(code):
    return call("run_program", {"code": code})


def program(code, call_id="call_p"):
    return {
        "type": "program",
        "id": f"cm_{call_id}",
        "call_id": call_id,
        "code": code,
        "fingerprint": "opaque",
    }


def program_output(result, call_id="call_p", status="completed"):
    return {
        "type": "program_output",
        "id": f"cmo_{call_id}",
        "call_id": call_id,
        "result": result,
        "status": status,
    }


@dataclass
class Reply:
    """Output items, sent in the form of whichever API was asked."""

    items: list
    tokens: tuple | None = (100, 20)
    """Input and output; None leaves the usage out."""
    cut_off: bool = False
    breaks_after: int | None = None
    """How many events of the stream are sent before the connection drops."""
    cached: int = 0
    """How many of the input tokens were read from a cache."""


@dataclass
class Raw:
    """A body as it is: a document, bytes, or a list of events to stream."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    pause: float = 0
    """Seconds before each event of a stream."""
    stream: bool = True
    """False sends a list as one document."""


HANG = Raw(None)
"""The server never answers. As an event of a stream, it stops there."""


def error(status, text="scripted failure", code=None, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Raw({"error": {"message": text, "code": code}}, status, headers)


class ModelServer:
    """Each request takes the next of `replies`: an item, a list of items, an answer, a `Reply`, a `Raw`, or a
    function from the request's body to one of those. When they run out, `fallback` serves every request.

    A reply names the model that was asked for, unless `reported_model` is set. With "", it names none.

    With `keep_alive` a connection serves many requests, as on a real server.
    """

    names_events = False
    reported_model = None

    def __init__(self, keep_alive=False):
        self.replies, self.fallback = [], error(400, "The test server has no reply left.")
        self.requests, self.headers, self.responses = [], [], []
        self.connections, self.closed = [], threading.Event()
        handling = {"owner": self, "protocol_version": "HTTP/1.1" if keep_alive else "HTTP/1.0"}
        self._http = _Server(("127.0.0.1", 0), type("Handler", (_Handler,), handling))
        self.origin = f"http://127.0.0.1:{self._http.server_port}"
        self.url = f"{self.origin}/v1"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.closed.set()
        self._http.shutdown()
        self._http.server_close()
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def will(self, *replies):
        self.replies += replies

    def model(self, name="test-model", **options):
        return ptc.OpenAIModel(name, base_url=self.url, api_key=KEY, **options)

    def refusal(self, body):
        return refusal(body, self.responses)

    def answer(self, body, path=""):
        self.requests.append(body)
        if problem := self.refusal(body):
            return error(400, problem)
        reply = self.replies.pop(0) if self.replies else self.fallback
        reply = reply(body) if callable(reply) else reply
        if not isinstance(reply, Raw | Reply):
            reply = message(reply) if isinstance(reply, str) else reply
            reply = Reply(reply if isinstance(reply, list) else [reply])
        return reply if isinstance(reply, Raw) else self.render(reply, body, path)

    def reported(self, asked):
        return asked if self.reported_model is None else self.reported_model

    def render(self, reply, body, path):
        named = {"model": name} if (name := self.reported(body.get("model"))) else {}
        if "messages" in body:
            document = _completion(reply) | named
            events = _chunks(document, body)
        else:
            document = _response(reply) | named
            self.responses.append({**document, "store": body.get("store", True)})
            events = _events(document)
        return Raw(list(events)[: reply.breaks_after] if body.get("stream") else document)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.owner.connections.append(self.connection)

    def do_POST(self):
        self.owner.headers.append(self.headers)
        reply = self.owner.answer(json.loads(self.rfile.read(int(self.headers["content-length"]))), self.path)
        if reply is HANG:
            return self.owner.closed.wait()
        streamed = isinstance(reply.body, list) and reply.stream
        pieces = [self._event(e) for e in reply.body] if streamed else [_as_bytes(reply.body)]
        headers = {"content-type": "text/event-stream" if streamed else "application/json"}
        if HANG not in pieces:
            headers["content-length"] = str(sum(map(len, pieces)))
        self.send_response(reply.status)
        for name, value in (headers | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        for piece in pieces if reply.pause or HANG in pieces else [b"".join(pieces)]:
            if self.owner.closed.wait(None if piece is HANG else reply.pause):
                break
            self.wfile.write(piece)
        return None

    def _event(self, event):
        """Bytes go as they are."""
        if event is HANG or isinstance(event, bytes):
            return event
        name = f"event: {event['type']}\n" if self.owner.names_events else ""
        return f"{name}data: {json.dumps(event)}\n\n".encode()

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True  # The client was interrupted, as some tests intend.

    def log_message(self, *_):
        pass


def _as_bytes(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def pieces_of(text):
    return [text[start : start + 7] for start in range(0, len(text), 7)]


def _response(reply):
    document = {
        "id": f"resp_{next(_numbers)}",
        "object": "response",
        "status": "completed",
        "output": reply.items,
    }
    if reply.tokens:
        given, written = reply.tokens
        document["usage"] = {"input_tokens": given, "output_tokens": written, "total_tokens": given + written}
        document["usage"]["input_tokens_details"] = {"cached_tokens": reply.cached, "cache_write_tokens": 0}
        document["usage"]["output_tokens_details"] = {"reasoning_tokens": 0}
    if reply.cut_off:
        document |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    return document


def _events(document):
    yield {"type": "response.created", "response": {**document, "status": "in_progress", "output": []}}
    for index, item in enumerate(document["output"]):
        at = {"output_index": index, "item_id": item.get("id")}
        blank = {key: "" for key in ("arguments", "code", "fingerprint", "result") if key in item}
        yield {"type": "response.output_item.added", "item": {**item, **blank}, **at}
        if item["type"] == "function_call":
            for piece in pieces_of(item["arguments"]):
                yield {"type": "response.function_call_arguments.delta", "delta": piece, **at}
        for piece in pieces_of(part_of(item, "text")):
            yield {"type": "response.output_text.delta", "delta": piece, "content_index": 0, **at}
        yield {"type": "response.output_item.done", "item": item, **at}
    yield {"type": f"response.{document['status']}", "response": document}


def part_of(item, key):
    return "".join(part.get(key, "") for part in item["content"]) if item["type"] == "message" else ""


def _completion(reply):
    said = {"role": "assistant"}
    for field_name, key in (("content", "text"), ("refusal", "refusal")):
        said[field_name] = "".join(part_of(item, key) for item in reply.items) or None
    for item in (item for item in reply.items if item["type"] == "reasoning" and item.get("content")):
        said["reasoning_content"] = item["content"][0]["text"]
    said["tool_calls"] = [
        {
            "id": item["call_id"],
            "type": "function",
            "function": {key: item[key] for key in ("name", "arguments")},
        }
        for item in reply.items
        if item["type"] == "function_call"
    ]
    reason = "length" if reply.cut_off else "tool_calls" if said["tool_calls"] else "stop"
    document = {
        "id": f"chatcmpl_{next(_numbers)}",
        "choices": [{"index": 0, "message": said, "finish_reason": reason}],
    }
    if reply.tokens:
        given, written = reply.tokens
        document["usage"] = {
            "prompt_tokens": given,
            "completion_tokens": written,
            "total_tokens": given + written,
        } | ({"prompt_tokens_details": {"cached_tokens": reply.cached}} if reply.cached else {})
    return document


def _chunks(document, body):
    def chunk(delta, reason=None):
        named = {key: document[key] for key in ("id", "model") if key in document}
        return {**named, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    choice = document["choices"][0]
    if choice["message"].get("reasoning_content") == "":
        yield chunk({"reasoning_content": ""})
    for key in ("reasoning_content", "content", "refusal"):
        yield from (chunk({key: piece}) for piece in pieces_of(choice["message"].get(key) or ""))
    for index, made in enumerate(choice["message"]["tool_calls"]):
        yield chunk(
            {"tool_calls": [{**made, "index": index, "function": {"name": made["function"]["name"]}}]}
        )
        for piece in pieces_of(made["function"]["arguments"]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk({}, choice["finish_reason"])
    if "usage" in document and body.get("stream_options", {}).get("include_usage"):
        yield {"id": document["id"], "choices": [], "usage": document["usage"]}
