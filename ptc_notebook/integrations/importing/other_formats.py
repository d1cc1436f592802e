"""Name the formats that are not read, and say how to get one that is."""

from __future__ import annotations

from typing import Any

from ptc_notebook.record.errors import ConfigError

_TRACE_IT = "trace the agent with OpenTelemetry, with the content of messages on, and import the OTLP JSON"
_FIXES = {
    "Jaeger's JSON": "Get the trace as OTLP JSON, from Jaeger's /api/v3/traces/ID or from the file exporter "
    "of an OpenTelemetry Collector.",
    "a Langfuse export": "Pass the messages of its generations, as {'messages': [*input, output]}, or "
    f"{_TRACE_IT}.",
    "a log of Gemini's own API": f"Log the requests of its OpenAI-compatible endpoint, or {_TRACE_IT}.",
    "a log of Bedrock's own API": "If it holds Anthropic's Messages under inputBodyJson and outputBodyJson, "
    f"pass those as {{'request': ..., 'response': ...}}. Otherwise {_TRACE_IT}.",
}
_BEDROCK_PARTS = ("toolUse", "toolResult", "reasoningContent")


def refuse_other_format(document: dict[str, Any], place: str) -> None:
    if name := _format_of(document):
        raise ConfigError(f"{place} is {name}, which is not read. {_FIXES[name]}", code="unread-format")


def _format_of(document: dict[str, Any]) -> str | None:
    match document:
        case {"traceID": _, "spans": list()}:
            return "Jaeger's JSON"
        case {"observations": list()} | {"traceId": _, "type": "GENERATION" | "SPAN" | "EVENT"}:
            return "a Langfuse export"
        case {"projectId": _, "timestamp": _, "input": _, "output": _}:
            return "a Langfuse export"
        case {"contents": [{"parts": _}, *_]} | {"usageMetadata": _} | {"candidates": [{"content": _}, *_]}:
            return "a log of Gemini's own API"
        case {"schemaType": "ModelInvocationLog"} | {"input": {"inputBodyJson": _}}:
            return "a log of Bedrock's own API"
        case {"output": {"message": _}, "stopReason": _} | {"modelId": _, "messages": _}:
            return "a log of Bedrock's own API"
        case {"messages": list(messages)}:
            return next(filter(None, (_format_of(each) for each in messages if isinstance(each, dict))), None)
        case {"role": _, "parts": [dict(part), *_]} if "type" not in part:
            return "a log of Gemini's own API"
        case {"role": _, "content": list(parts)}:
            if any(isinstance(part, dict) and not part.keys().isdisjoint(_BEDROCK_PARTS) for part in parts):
                return "a log of Bedrock's own API"
    return None
