"""Loopback servers for the real `anthropic`, `google-genai` and `openai` clients.

They play the same scripts as `ModelServer`, and refuse what their providers document that they refuse: a
missing or altered signature, a result without its call, a call without its result, and an empty message.
They are written apart from the package, so that they can catch it out.
"""

import base64
import json
import re

import ptc_notebook as ptc
from tests.support.server import KEY, ModelServer, Raw, part_of, pieces_of


def _thought(item):
    return item["content"][0]["text"]


class _Strict(ModelServer):
    def __init__(self):
        super().__init__(keep_alive=True)
        self.thinking_of = {}
        """The thinking item that came before each call, by the call's id."""

    def render(self, reply, body, path):
        thought = None
        for item in reply.items:
            if item["type"] == "reasoning":
                thought = item
            elif item["type"] == "function_call" and thought:
                self.thinking_of[item["call_id"]], thought = thought, None
        return self.write(reply, body, path)

    def write(self, reply, body, path):
        return super().render(reply, body, path)

    def refusal(self, body):
        return next(self.problems(body), None)


class ResponsesServer(_Strict):
    def model(self, name="gpt-4o", **options):
        return super().model(name, **options)

    def problems(self, body):
        yield from filter(None, [ModelServer.refusal(self, body)])
        signatures = [item.get("encrypted_content") for item in body["input"]]
        for item in body["input"]:
            if "provider_data" in item:
                yield "Unknown parameter: provider_data."
            thought = self.thinking_of.get(item.get("call_id"))
            if thought and thought["encrypted_content"] not in signatures:
                yield "The encrypted content could not be verified."


class ChatServer(_Strict):
    """It wants its thinking back, as DeepSeek does."""

    def model(self, name="gpt-4o", **options):
        return super().model(name, api="chat", **options)

    def problems(self, body):
        yield from filter(None, [ModelServer.refusal(self, body)])
        for message in body["messages"]:
            if message["role"] != "tool" and not (message.get("content") or message.get("tool_calls")):
                yield "A message needs content or tool calls."
            for call in message.get("tool_calls", []):
                thought = self.thinking_of.get(call["id"])
                if thought and message.get("reasoning_content") != _thought(thought):
                    yield "The reasoning_content in the thinking mode must be passed back to the API."


class AnthropicServer(_Strict):
    names_events = True

    def model(self, name="claude-sonnet-4-6", **options):
        return ptc.ProviderModel(f"anthropic:{name}", base_url=self.origin, api_key=KEY, **options)

    def problems(self, body):
        if "max_tokens" not in body:
            yield "max_tokens: Field required"
        if json.dumps(body).count('"cache_control"') > 4:
            yield "A maximum of 4 blocks with cache_control may be provided."
        for tool in body.get("tools", []):
            if not re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", tool["name"]) or "input_schema" not in tool:
                yield "A tool needs a valid name and an input_schema."
        waiting = set()
        for message in body["messages"]:
            content = message["content"]
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            inner = [
                b for block in blocks if isinstance(block.get("content"), list) for b in block["content"]
            ]
            if not blocks or any(b["type"] == "text" and not b["text"].strip() for b in blocks + inner):
                yield "Text content blocks must be non-empty."
            results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
            if set(results) != waiting or any(b["type"] != "tool_result" for b in blocks[: len(results)]):
                yield "Each tool_use needs its tool_result at the start of the next message, and no other."
            waiting = {block["id"] for block in blocks if block["type"] == "tool_use"}
            for call_id in waiting:
                if not re.fullmatch(r"[a-zA-Z0-9_-]+", call_id):
                    yield "tool_use.id: String should match pattern."
                if call_id in self.thinking_of and self._block(self.thinking_of[call_id]) not in blocks:
                    yield "Invalid signature in thinking block."
        if waiting:
            yield "tool_use ids were found without tool_result blocks."

    def _block(self, item):
        if item["type"] == "reasoning" and not _thought(item):
            return {"type": "redacted_thinking", "data": item["encrypted_content"]}
        if item["type"] == "reasoning":
            return {"type": "thinking", "thinking": _thought(item), "signature": item["encrypted_content"]}
        if item["type"] == "function_call":
            arguments = json.loads(item["arguments"])
            return {"type": "tool_use", "id": item["call_id"], "name": item["name"], "input": arguments}
        return {"type": "text", "text": part_of(item, "text")}

    def write(self, reply, body, path):
        blocks = list(map(self._block, reply.items))
        calls = any(block["type"] == "tool_use" for block in blocks)
        read, written = reply.tokens
        document = {
            "id": f"msg_{len(self.requests)}",
            "type": "message",
            "role": "assistant",
            "model": self.reported(body["model"]),
            "content": blocks,
            "stop_reason": "max_tokens" if reply.cut_off else "tool_use" if calls else "end_turn",
            # Anthropic counts cached tokens apart from the rest of the input.
            "usage": {
                "input_tokens": read - reply.cached,
                "cache_read_input_tokens": reply.cached,
                "cache_creation_input_tokens": 0,
                "output_tokens": written,
            },
        }
        return Raw(list(self._events(document))[: reply.breaks_after] if body.get("stream") else document)

    def _events(self, document):
        usage = document["usage"]
        opening = {"content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
        yield {"type": "message_start", "message": document | opening}
        for index, block in enumerate(document["content"]):
            empty = {key: {} if key == "input" else "" for key in ("text", "thinking", "signature", "input")}
            blank = {key: empty.get(key, value) for key, value in block.items()}
            yield {"type": "content_block_start", "index": index, "content_block": blank}
            deltas = [
                {"type": f"{key}_delta", key: piece}
                for key in ("text", "thinking")
                for piece in pieces_of(block.get(key, ""))
            ]
            if "signature" in block:
                deltas.append({"type": "signature_delta", "signature": block["signature"]})
            if "input" in block:
                pieces = pieces_of(json.dumps(block["input"]))
                deltas += [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": {"stop_reason": document["stop_reason"]}, "usage": usage}
        yield {"type": "message_stop"}


class GeminiServer(_Strict):
    def model(self, name="gemini-3.8-flash", **options):
        return ptc.ProviderModel(f"google:{name}", base_url=self.origin, api_key=KEY, **options)

    def problems(self, body):
        waiting = []
        for content in body["contents"]:
            parts = content.get("parts")
            if not parts or any(part in ({}, {"text": ""}) for part in parts):
                yield "contents.parts must not be empty."
            results = [part["functionResponse"]["name"] for part in parts if "functionResponse" in part]
            if sorted(results) != sorted(waiting):
                yield "The number of function response parts must equal that of the function call turn."
            calls = [part for part in parts if "functionCall" in part]
            waiting = [part["functionCall"]["name"] for part in calls]
            for part in calls:
                thought = self.thinking_of.get(part["functionCall"].get("id"))
                # The API takes either alphabet of base64.
                sent = base64.urlsafe_b64decode(part.get("thoughtSignature", ""))
                if thought and sent != base64.b64decode(thought["encrypted_content"]):
                    yield "Function call is missing a thought_signature in functionCall parts."
        if waiting:
            yield "A function call turn must be followed by a function response turn."

    def _parts(self, item, streamed):
        if item["type"] == "reasoning":
            return [{"text": _thought(item), "thought": True}] if _thought(item) else []
        if item["type"] == "message":
            text = part_of(item, "text")
            return [{"text": piece} for piece in (pieces_of(text) if streamed else [text])]
        called = {"id": item["call_id"], "name": item["name"], "args": json.loads(item["arguments"])}
        thought = self.thinking_of.get(item["call_id"])
        return [
            {"functionCall": called} | ({"thoughtSignature": thought["encrypted_content"]} if thought else {})
        ]

    def write(self, reply, body, path):
        streamed = ":streamGenerateContent" in path
        parts = [part for item in reply.items for part in self._parts(item, streamed)]
        read, written = reply.tokens
        usage = {"promptTokenCount": read, "candidatesTokenCount": written, "totalTokenCount": read + written}
        usage["cachedContentTokenCount"] = reply.cached

        def chunk(parts, last):
            ending = {"finishReason": "MAX_TOKENS" if reply.cut_off else "STOP"} if last else {}
            return {
                "candidates": [{"content": {"role": "model", "parts": parts}, **ending}],
                "modelVersion": self.reported(re.search(r"models/([^:]+)", path)[1]),
                "responseId": f"response_{len(self.requests)}",
            } | ({"usageMetadata": usage} if last else {})

        if not streamed:
            return Raw(chunk(parts, last=True))
        chunks = [*(chunk([part], last=False) for part in parts), chunk([{"text": ""}], last=True)]
        return Raw(chunks[: reply.breaks_after])


SERVERS = {
    "responses": ResponsesServer,
    "chat": ChatServer,
    "anthropic": AnthropicServer,
    "google": GeminiServer,
}
