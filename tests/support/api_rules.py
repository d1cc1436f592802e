"""What OpenAI's API is known to refuse. Written apart from the package, so that it can catch it out."""

import json


def refusal(body, earlier_responses):
    """Why the request would get a 400, or None."""
    if "messages" in body:
        return next(_chat_problems(body), None)
    tools = [inner for tool in body.get("tools", []) for inner in [tool, *tool.get("tools", [])]]
    return next(_tool_problems(body, tools), None) or next(
        _input_problems(body, tools, earlier_responses), None
    )


def _is_json(text):
    try:
        json.loads(text)
    except (TypeError, ValueError):
        return False
    return True


def _chat_problems(body):
    waiting = set()
    for message in body["messages"]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                yield "A tool message answers no call."
            waiting.discard(message["tool_call_id"])
        elif waiting:
            yield "Each tool call must be followed by its tool message."
        for call in message.get("tool_calls", []):
            waiting.add(call["id"])
            if not _is_json(call["function"]["arguments"]):
                yield "The arguments of a call in the history are not JSON."
    if waiting:
        yield "Each tool call must be followed by its tool message."


def _tool_problems(body, tools):
    kinds = [tool["type"] for tool in tools]
    searchable = "namespace" in kinds or any(tool.get("defer_loading") for tool in tools)
    for callers in (tool["allowed_callers"] for tool in tools if "allowed_callers" in tool):
        if not callers or len(set(callers)) < len(callers) or set(callers) - {"direct", "programmatic"}:
            yield "allowed_callers must be a non-empty list of direct and programmatic."
    if "tool_search" in kinds and not searchable:
        yield "Tool search has nothing to find."
    if kinds.count("programmatic_tool_calling") > 1:
        yield "programmatic_tool_calling may be given once."
    callable_ = any("programmatic" in tool.get("allowed_callers", []) for tool in tools)
    if "programmatic_tool_calling" in kinds and not (callable_ or "tool_search" in kinds or "prompt" in body):
        yield "No tool can be called from a program."
    if (
        body.get("tool_choice") == {"type": "programmatic_tool_calling"}
        and "programmatic_tool_calling" not in kinds
    ):
        yield "tool_choice names a tool that is not there."


def _input_problems(body, tools, earlier_responses):
    items = body["input"] if isinstance(body["input"], list) else []
    if previous := body.get("previous_response_id"):
        stored = [
            response for response in earlier_responses if response["id"] == previous and response["store"]
        ]
        if not stored:
            yield f"Previous response {previous} not found."
        items = [*stored[0]["output"], *items]
    calls = {item["call_id"]: item for item in items if item.get("type") == "function_call"}
    outputs = {item["call_id"]: item for item in items if item.get("type") == "function_call_output"}
    if calls.keys() != outputs.keys():
        yield "Each function call needs its output, and each output its call."
    with_schema = {tool["name"] for tool in tools if "output_schema" in tool}
    for call_id, output in outputs.items():
        if calls[call_id]["name"] in with_schema and not _is_json(output["output"]):
            yield "Expected a JSON string because the function declares output_schema."
        if output.get("caller") != calls[call_id].get("caller"):
            yield "An output must keep the caller of its call."
    if any(
        item.get("type") in ("program", "program_output", "reasoning") and "id" not in item for item in items
    ):
        yield "An item has lost its id."
    sent = {item.get("id"): item for item in items}
    for response in earlier_responses:
        for item in (item for item in response["output"] if item.get("id") and item["id"] in sent):
            if any(other["type"] == "reasoning" and other["id"] not in sent for other in response["output"]):
                yield f"{item['id']} came without its reasoning item."
            if item.get("namespace") != sent[item["id"]].get("namespace"):
                yield f"{item['id']} has lost its namespace."
