"""A loopback server for the real `openai` client. Each test scripts its replies and token counts."""

import itertools
import json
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


@dataclass
class Raw:
    """A body as it is: a document, or a list of events to stream."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


def error(status, text="scripted failure", code=None, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Raw({"error": {"message": text, "code": code}}, status, headers)


class ModelServer:
    """Each request takes the next of `replies`: an item, a list of items, an answer, a `Reply`, a `Raw`, or a
    function from the request's body to one of those. When they run out, `fallback` serves every request."""

    def __init__(self):
        self.replies, self.fallback = [], error(400, "The test server has no reply left.")
        self.requests, self.headers, self.responses = [], [], []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"owner": self}))
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()

    def will(self, *replies):
        self.replies += replies

    def model(self, name="test-model", **options):
        return ptc.OpenAIModel(name, base_url=self.url, api_key=KEY, **options)

    def answer(self, body):
        self.requests.append(body)
        if problem := refusal(body, self.responses):
            return error(400, problem)
        reply = self.replies.pop(0) if self.replies else self.fallback
        reply = reply(body) if callable(reply) else reply
        if not isinstance(reply, Raw | Reply):
            reply = message(reply) if isinstance(reply, str) else reply
            reply = Reply(reply if isinstance(reply, list) else [reply])
        if isinstance(reply, Raw):
            return reply
        if "messages" in body:
            document = _completion(reply)
            events = _chunks(document, body)
        else:
            document = _response(reply)
            self.responses.append({**document, "store": body.get("store", True)})
            events = _events(document)
        return Raw(list(events)[: reply.breaks_after] if body.get("stream") else document)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.owner.headers.append(self.headers)
        reply = self.owner.answer(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        streamed = isinstance(reply.body, list)
        self.send_response(reply.status)
        for name, value in {
            "content-type": "text/event-stream" if streamed else "application/json",
            **reply.headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        text = (
            "".join(f"data: {json.dumps(event)}\n\n" for event in reply.body)
            if streamed
            else json.dumps(reply.body)
        )
        self.wfile.write(text.encode())

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True  # The client was interrupted, as some tests intend.

    def log_message(self, *_):
        pass


def _pieces(text):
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
        document["usage"]["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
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
            for piece in _pieces(item["arguments"]):
                yield {"type": "response.function_call_arguments.delta", "delta": piece, **at}
        for piece in _pieces(_part(item, "text")):
            yield {"type": "response.output_text.delta", "delta": piece, "content_index": 0, **at}
        yield {"type": "response.output_item.done", "item": item, **at}
    yield {"type": f"response.{document['status']}", "response": document}


def _part(item, key):
    return "".join(part.get(key, "") for part in item["content"]) if item["type"] == "message" else ""


def _completion(reply):
    said = {"role": "assistant"}
    for field_name, key in (("content", "text"), ("refusal", "refusal")):
        said[field_name] = "".join(_part(item, key) for item in reply.items) or None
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
        }
    return document


def _chunks(document, body):
    def chunk(delta, reason=None):
        return {"id": document["id"], "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    choice = document["choices"][0]
    for key in ("content", "refusal"):
        yield from (chunk({key: piece}) for piece in _pieces(choice["message"][key] or ""))
    for index, made in enumerate(choice["message"]["tool_calls"]):
        yield chunk(
            {"tool_calls": [{**made, "index": index, "function": {"name": made["function"]["name"]}}]}
        )
        for piece in _pieces(made["function"]["arguments"]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk({}, choice["finish_reason"])
    if "usage" in document and body.get("stream_options", {}).get("include_usage"):
        yield {"id": document["id"], "choices": [], "usage": document["usage"]}
