"""Handle the ways in which servers that are compatible with OpenAI's differ from it.

No rule for reading a reply depends on which server sent it, since a proxy can stand before any of them.

| Difference | Servers | Handled by |
|---|---|---|
| Thinking is in `reasoning_content`, which must go back | DeepSeek, llama.cpp, LM Studio | `MESSAGE_FIELDS` |
| Thinking is in `reasoning` | vLLM, Ollama, LM Studio, OpenRouter | `MESSAGE_FIELDS` |
| Signed blocks stream in pieces, in `reasoning_details` | OpenRouter | `add_piece` |
| A signature is in `extra_content`, at times in a delta of its own | Gemini | `CALL_FIELDS` |
| Thinking is in the text, at times with no opening tag | vLLM, llama.cpp, Ollama | `thinking.py` |
| Streamed calls have no `index`, or all have the same | Gemini, Ollama | `starts_new_call` |
| Each streamed piece of a call has a fresh id | Some gateways | `starts_new_call` |
| A call has no id, or its arguments are an object | Gemini, llama.cpp | `base.call_from` |
| A reply with calls finishes as `stop` | Gemini, Ollama | The calls decide |
| A chunk has no choices, or its choice has no delta | Azure | The reader skips it |
| A reply finishes as `abort`, `error` and the like | vLLM, DeepSeek, OpenRouter | `CUT_OFF_REASONS` |
| Cached tokens have another name | DeepSeek | `chat_tokens` |
| Thinking counts in the total, and not in the output | Gemini | `chat_tokens` |
| The usage holds the price that was charged | OpenRouter | `chat_tokens` |
| An error comes inside a 200 or a stream | OpenRouter, vLLM, llama.cpp, LM Studio | `status_in` |
| An error is a bare string, or is wrapped in a list | LM Studio, Gemini | `error_in` |
| A bad key, spent credit or an absent model is a 400 | Gemini, Anthropic, LM Studio | `refusal_in` |
| An error is an HTML page | Proxies | `page_title_or` |
| A schema for the answer may be refused, or stop tool calls | Assumed of all | `is_openai` |
| A tool's name may be longer than OpenAI allows | Assumed of all | `check_tool_names` |
"""

from __future__ import annotations

import dataclasses
import html
import json
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal
from urllib.parse import urlsplit

from ptc_notebook.models.base import CONTENT_FILTER, SERVER_FAULT, SERVER_STOP, TOKEN_LIMIT
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.usage import Tokens

MESSAGE_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
"""The fields of a reply that go back to the server as they came, even when they are empty."""
CALL_FIELDS = ("extra_content",)
"""The fields of a tool call that go back likewise."""

CUT_OFF_REASONS = {
    "length": TOKEN_LIMIT,
    "max_tokens": TOKEN_LIMIT,
    "model_length": TOKEN_LIMIT,
    "content_filter": CONTENT_FILTER,
    "repetition": "the model repeated itself",
    **dict.fromkeys(["other", "image_other", "pause_turn"], SERVER_STOP),
    **dict.fromkeys(["abort", "aborted", "error", "insufficient_system_resource"], SERVER_FAULT),
}
"""The values of `finish_reason` which mean that the reply is not whole."""

_SPENT_CODES = (
    *("insufficient_quota", "credit_balance_exhausted", "billing_hard_limit_reached", "billing_not_active"),
    *("usage_limit_exceeded", "organization_usage_limit_exceeded", "organization_spend_limit_exceeded"),
    *("project_spend_limit_exceeded", "api_key_spend_limit_exceeded"),
)
Refusal = Literal["bad-key", "spent", "no-model"]
_REFUSALS: dict[Refusal, str] = {
    "bad-key": r"api[ _]key (is )?(not valid|invalid|expired)|(invalid|incorrect)[ _]api[ _]key",
    "spent": r"credit balance is too low|insufficient (credits|balance)|reached your .{0,30}usage limits",
    "no-model": r"model_not_found|model is (not loaded|unloaded)|no models? loaded|failed to load model",
}
_STATUS_OF_CODE = {
    "rate_limit_exceeded": 429,
    "rate_limit_error": 429,
    **dict.fromkeys(_SPENT_CODES, 429),
    "server_error": 500,
    "api_error": 500,
    "server_is_overloaded": 503,
    "overloaded_error": 529,
}
_TEXT_OF_DETAIL = {"reasoning.text": "text", "reasoning.summary": "summary"}


def add_piece(whole: dict[str, Any], field: str, piece: Any) -> None:
    """Add a streamed `piece` to that `field` of a message or a call."""
    held = whole.get(field)
    if isinstance(held, str) and isinstance(piece, str):
        whole[field] = held + piece
    elif isinstance(piece, list):
        for detail in piece:
            _add_detail(whole.setdefault(field, []), detail)
    elif isinstance(held, dict) and isinstance(piece, dict):
        whole[field] = held | piece
    elif piece is not None:
        whole[field] = piece


def _add_detail(details: list[dict[str, Any]], piece: dict[str, Any]) -> None:
    """Join the pieces of one block, since a signature is valid only for the whole."""
    last, text = details[-1] if details else {}, _TEXT_OF_DETAIL.get(piece.get("type", ""))
    if text and not last.get("signature") and all(last.get(k) == piece.get(k) for k in ("type", "index")):
        joined = (last.get(text) or "") + (piece.get(text) or "")
        last |= {key: value for key, value in piece.items() if value} | {text: joined}
    else:
        details.append(dict(piece))


def starts_new_call(piece: Mapping[str, Any], call: Mapping[str, Any]) -> bool:
    """Say whether a streamed `piece` begins another call, though it has the index of `call`.

    A new id proves nothing by itself: the piece must name a function, and `call` must be over.
    """
    new, held = piece.get("function") or {}, call["function"]
    if not (new.get("name") and held["name"]):
        return False
    if piece.get("id") and call.get("id"):
        return bool(
            piece["id"] != call["id"] and (new["name"] != held["name"] or _is_whole(held["arguments"]))
        )
    opens = isinstance(new.get("arguments"), dict) or str(new.get("arguments")).lstrip().startswith("{")
    return opens and _is_whole(held["arguments"])


def without_empty_tails(calls: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Drop each closing piece that looked like a new call: a fresh id, the same name, and no arguments."""
    return [
        call
        for before, call in zip([None, *calls], calls, strict=False)
        if not before
        or call["function"]["arguments"]
        or (call["index"], call["function"]["name"]) != (before["index"], before["function"]["name"])
    ]


def _is_whole(arguments: str) -> bool:
    try:
        return arguments.rstrip().endswith("}") and json.loads(arguments) is not None
    except ValueError:
        return False


def tokens_in(document: Mapping[str, Any], read: str, written: str) -> Tokens:
    """Return a reply's usage. The two APIs differ in their names for what was `read` and `written`."""
    usage = document.get("usage") or {}
    of_input, of_output = (usage.get(f"{name}_details") or {} for name in (read, written))
    return Tokens(
        input_tokens=usage.get(read),
        cached_tokens=of_input.get("cached_tokens"),
        cache_write_tokens=of_input.get("cache_write_tokens"),
        output_tokens=usage.get(written),
        reasoning_tokens=of_output.get("reasoning_tokens"),
        total_tokens=usage.get("total_tokens"),
    )


def chat_tokens(document: Mapping[str, Any]) -> Tokens:
    """Return the usage of a chat completion, as OpenAI would have counted it."""
    tokens, usage = tokens_in(document, "prompt_tokens", "completion_tokens"), document.get("usage") or {}
    mended: dict[str, Any] = {}
    if tokens.cached_tokens is None:
        mended["cached_tokens"] = usage.get("prompt_cache_hit_tokens")
    if tokens.input_tokens is not None and tokens.output_tokens is not None:
        counted = tokens.input_tokens + tokens.output_tokens
        mended["total_tokens"] = tokens.total_tokens or counted
        if (thinking := mended["total_tokens"] - counted) > 0:
            mended["output_tokens"] = tokens.output_tokens + thinking
            mended["reasoning_tokens"] = tokens.reasoning_tokens or thinking
    # With the user's own key for the provider, this figure is only OpenRouter's fee.
    if isinstance(usage.get("cost"), int | float) and not usage.get("is_byok"):
        mended["cost"] = float(usage["cost"])
    return dataclasses.replace(tokens, **mended)


def error_in(body: Any) -> Mapping[str, Any]:
    """Return the error in a reply's `body` as a dict, with its `message` if it has one."""
    if isinstance(body, list) and body:
        return error_in(body[0])
    if isinstance(body, Mapping):
        return error_in(body["error"]) if body.get("error") else body
    return {"message": body} if body and isinstance(body, str) else {}


def page_title_or(text: str) -> str:
    """Return the title of an HTML page, or its first heading. Other text is returned as it is."""
    if not re.match(r"\W{0,3}\s*<(!doctype html|!--|html|head|body|title|h1)", text, re.IGNORECASE):
        return text
    for tag in ("title", "h1"):
        found = re.search(rf"<{tag}[^>]*>(.*?)</{tag}", text[:100_000], re.IGNORECASE | re.DOTALL)
        if found and (words := html.unescape(re.sub(r"<[^>]*>", " ", found[1])).split()):
            return f'an HTML page, "{" ".join(words)}"'
    return "an HTML page with no title"


def refusal_in(error: Mapping[str, Any], status: int | None) -> Refusal | None:
    """Return the fault of the account or the server that an error names, whatever its status says."""
    if error.get("code") in _SPENT_CODES or error.get("type") in _SPENT_CODES:
        return "spent"
    said = f"{error.get('code')} {error.get('message')}" if status in (None, 400, 422) else ""
    return next((kind for kind, words in _REFUSALS.items() if re.search(words, said, re.IGNORECASE)), None)


def is_error_status(status: object) -> bool:
    return isinstance(status, int) and 400 <= status < 600


def status_in(error: Mapping[str, Any]) -> int | None:
    """Return the HTTP status that an error inside a 200 or a stream stands for, if it names one."""
    for word in (str(error.get(key)) for key in ("code", "type")):
        if word.isdecimal() and is_error_status(int(word)):
            return int(word)
        if word in _STATUS_OF_CODE:
            return _STATUS_OF_CODE[word]
    return None


def is_openai(address: str | None) -> bool:
    """Say whether OpenAI's own software serves `address`."""
    return f".{urlsplit(address or '').hostname}".endswith((".api.openai.com", ".openai.azure.com"))


def check_tool_names(names: Sequence[str], longest: int, api: str, *, own_address: bool) -> None:
    """Refuse a name that `api` would refuse. Another server may take it, so there it only warns."""
    for name in names:
        if len(name) > longest:
            problem = f"The name of the tool {name} has {len(name)} characters, and {api} allows {longest}."
            fix = "Give it a shorter name or namespace, or let only programs call it."
            if not own_address:
                raise ConfigError(f"{problem} {fix}", code="tool-name-too-long")
            warnings.warn(f"{problem} If this server refuses it too: {fix}", stacklevel=1)
