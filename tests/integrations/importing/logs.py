"""Write logs in the shapes of Chat Completions. A script stands for the model."""

import itertools
import json

STOCK = {
    "type": "function",
    "function": {
        "name": "stock",
        "description": "Units on hand.",
        "parameters": {"type": "object", "properties": {"sku": {"type": "string"}}, "required": ["sku"]},
    },
}
SYSTEM = {"role": "system", "content": "Count."}
_numbers = itertools.count(1)


def user(text):
    return {"role": "user", "content": text}


def says(text):
    return {"role": "assistant", "content": text}


def asks(call_id, name="stock", **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {**says(None), "tool_calls": [{"id": call_id, "type": "function", "function": function}]}


def answer(call_id, value):
    return {"role": "tool", "tool_call_id": call_id, "content": json.dumps(value)}


def chat(sku, units, call_id=None, prompt=None):
    """Return the messages of a conversation with one call."""
    call_id = call_id or f"call_{sku}_{units}"
    opening = [SYSTEM, user(prompt or f"How many of {sku}?")]
    return [*opening, asks(call_id, sku=sku), answer(call_id, {"units": units}), says(f"{units} of {sku}.")]


def exchanges(messages):
    """Return the growing requests of a conversation, each with its response."""
    usage = {"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 11}
    return [
        {
            "request": {"model": "test-model", "messages": messages[:n], "tools": [STOCK]},
            "response": {"id": f"chatcmpl_{next(_numbers)}", "choices": [{"message": said}], "usage": usage},
        }
        for n, said in enumerate(messages)
        if said["role"] == "assistant"
    ]


def facts(run):
    calls = [(call.tool, call.arguments, call.result) for call in run.calls]
    return run.record.setup.prompt, calls, run.answer


def facts_of(sku, units, prompt=None):
    return prompt or f"How many of {sku}?", [("stock", {"sku": sku}, {"units": units})], f"{units} of {sku}."


def saved(path, documents):
    path.write_text("".join(json.dumps(document) + "\n" for document in documents), encoding="utf-8")
    return path
