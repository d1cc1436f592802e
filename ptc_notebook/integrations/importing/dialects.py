"""Rewrite the span attributes of OpenLLMetry and OpenInference in OpenTelemetry's own conventions."""

from __future__ import annotations

import contextlib
import json
from typing import Any

Json = dict[str, Any]

_SYNONYMS = {
    "gen_ai.request.model": ["llm.model_name"],
    "gen_ai.usage.input_tokens": ["gen_ai.usage.prompt_tokens", "llm.token_count.prompt"],
    "gen_ai.usage.output_tokens": ["gen_ai.usage.completion_tokens", "llm.token_count.completion"],
    "gen_ai.usage.cache_read.input_tokens": [
        "gen_ai.usage.cache_read_input_tokens",
        "gen_ai.usage.cache_read_tokens",
        "gen_ai.usage.input_tokens.cached",
        "llm.token_count.prompt_details.cache_read",
    ],
    "gen_ai.usage.cache_creation.input_tokens": [
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "gen_ai.usage.cache_creation_tokens",
        "gen_ai.usage.cache_write_tokens",
        "llm.token_count.prompt_details.cache_write",
    ],
    "gen_ai.usage.reasoning.output_tokens": [
        "gen_ai.usage.reasoning_tokens",
        "llm.usage.reasoning_tokens",
        "llm.token_count.completion_details.reasoning",
    ],
}
_OF_TOOLS = {
    "gen_ai.tool.name": ["tool.name"],
    "gen_ai.tool.call.id": ["tool.id", "tool_call.id"],
    "gen_ai.tool.call.arguments": ["input.value"],
    "gen_ai.tool.call.result": ["output.value"],
}


def standard_attributes(attributes: Json) -> Json:
    """Return a span's attributes, with the standard ones that it lacks filled in from the dialects."""
    kind = attributes.get("openinference.span.kind")
    if kind not in (None, "LLM", "TOOL"):  # A chain's span repeats the messages of the chats within it.
        return attributes
    synonyms = _SYNONYMS | _OF_TOOLS if kind == "TOOL" else _SYNONYMS
    found = {
        name: attributes[old] for name, olds in synonyms.items() for old in olds[::-1] if old in attributes
    }
    listed = {
        "gen_ai.input.messages": [
            *map(_flat_message, _numbered(attributes, "gen_ai.prompt.")),
            *map(_nested_message, _numbered(attributes, "llm.input_messages.")),
        ],
        "gen_ai.output.messages": [
            *(
                _flat_message({"role": "assistant"} | each)
                for each in _numbered(attributes, "gen_ai.completion.")
            ),
            *map(_nested_message, _numbered(attributes, "llm.output_messages.")),
        ],
        "gen_ai.tool.definitions": [
            *map(_function, _numbered(attributes, "llm.request.functions.")),
            *(json.loads(each["tool.json_schema"]) for each in _numbered(attributes, "llm.tools.")),
        ],
    }
    found |= {name: value for name, value in listed.items() if value}
    if kind or "gen_ai.input.messages" in found:
        found["gen_ai.operation.name"] = "execute_tool" if kind == "TOOL" else "chat"
    return found | attributes


def _numbered(attributes: Json, prefix: str) -> list[Json]:
    """Gather attributes such as `prefix.0.role` into a list of objects."""
    objects: dict[int, Json] = {}
    for name, value in attributes.items():
        if name.startswith(prefix):
            number, _, field = name.removeprefix(prefix).partition(".")
            if number.isdecimal():
                objects.setdefault(int(number), {})[field] = value
    return [objects[number] for number in sorted(objects)]


def _flat_message(fields: Json) -> Json:
    calls = [{"id": call.get("id"), "function": call} for call in _numbered(fields, "tool_calls.")]
    if name := fields.get("function_call.name"):
        calls.append({"function": {"name": name, "arguments": fields.get("function_call.arguments")}})
    content = fields.get("content")
    # A list of parts is written as JSON, and so is a missing content.
    if isinstance(content, str) and fields.get("role") != "tool":
        if parts := _parts_in(content):
            content = parts
        elif calls and content in ("null", "None"):
            content = None
    return {"role": "user"} | fields | {"content": content, "tool_calls": calls}


def _parts_in(content: str) -> list[Json] | None:
    with contextlib.suppress(ValueError, RecursionError):
        match content.startswith("[") and json.loads(content):
            case [
                {"type": "text" | "image" | "image_url" | "tool_use" | "tool_result" | "thinking"},
                *_,
            ] as parts:
                return list(parts)
    return None


def _nested_message(fields: Json) -> Json:
    calls = [
        {
            "id": call.get("tool_call.id"),
            "function": {part: call.get(f"tool_call.function.{part}") for part in ("name", "arguments")},
        }
        for call in _numbered(fields, "message.tool_calls.")
    ]
    parts = [
        {"type": "image_url", "image_url": url}
        if (url := part.get("message_content.image.image.url"))
        else {"type": part.get("message_content.type", "text"), "text": part.get("message_content.text")}
        for part in _numbered(fields, "message.contents.")
    ]
    role, call_id = fields.get("message.role", "user"), fields.get("message.tool_call_id")
    return {
        "role": "tool" if call_id else "assistant" if role == "model" else role,
        "content": parts or fields.get("message.content"),
        "tool_calls": calls,
        "tool_call_id": call_id,
    }


def _function(fields: Json) -> Json:
    schema = fields.get("parameters") or fields.get("input_schema")
    parameters = json.loads(schema) if isinstance(schema, str) else schema
    return {"name": fields.get("name"), "description": fields.get("description"), "parameters": parameters}
