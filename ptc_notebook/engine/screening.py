"""Decide whether a response may be acted on. If not, the run fails and can be resumed."""

from __future__ import annotations

from ptc_notebook.engine.routes import PROGRAMMATIC, DirectRoute
from ptc_notebook.models.base import Response, model_failure
from ptc_notebook.models.fences import Block, first_block
from ptc_notebook.record.errors import Failure
from ptc_notebook.record.items import (
    asks_for_call,
    assistant_message,
    final_answer,
    is_api_search_output,
    is_program,
    is_program_output,
    is_reply,
    program_of,
    refusal_in,
    text_of,
)
from ptc_notebook.record.setup import Item
from ptc_notebook.record.state import Record
from ptc_notebook.tools.hosted import without_secrets

_NOTHING_RAN = "Nothing of it ran. Resume the run to ask again."


def program_block(items: list[Item]) -> tuple[int, Block] | None:
    """Return the position of the first reply with a fenced program, and that program."""
    blocks = (
        (n, first_block(text_of(item.get("content")))) for n, item in enumerate(items) if is_reply(item)
    )
    return next(((position, block) for position, block in blocks if block), None)


def screen(response: Response, record: Record, route: DirectRoute) -> None:
    response.items = list(map(_without_echoed_secrets, response.items))
    response.error = response.error or _fault(response.items, route)
    if response.error is None and route.hosted and not record.setup.played:
        response.error = _broken_protocol(response.items, record)
    if response.error is None and route.programs_in_text:
        response.error = _screen_text(response.items, record)


def _without_echoed_secrets(item: Item) -> Item:
    """Clean the definitions that the output of a search repeats, since every item is saved."""
    if not is_api_search_output(item) or not item.get("tools"):
        return item
    tools = [without_secrets(tool) if tool.get("type") == "mcp" else tool for tool in item["tools"]]
    return {**item, "tools": tools}


def _fault(items: list[Item], route: DirectRoute) -> Failure | None:
    if refusal := refusal_in(items):
        return model_failure(f"The model refused: {refusal}")
    calls = [item for item in items if asks_for_call(item)]
    if any(item.get("status") == "incomplete" for item in calls):
        return Failure(
            "model",
            "The model's reply was cut off in the middle of a call, so nothing of it ran.",
            cut_off=True,
        )
    answer = final_answer(items)
    said_nothing = not items and not route.hosted if answer is None else not answer.strip()
    if said_nothing and not calls:
        return model_failure("The model's reply is empty. Resume the run to ask again.")
    return None


def _broken_protocol(items: list[Item], record: Record) -> Failure | None:
    known = {item.get("call_id") for item in record.items if is_program(item)}
    for item in items:
        what = f"The response has a {item.get('type')} item, {item.get('call_id') or item.get('id')},"
        owner = item.get("call_id") if is_program_output(item) else program_of(item)
        if is_program(item) and not (isinstance(item.get("code"), str) and item["code"].strip()):
            return model_failure(f"{what} with no code. {_NOTHING_RAN}")
        if is_program(item):
            known.add(item.get("call_id"))
        elif (owner is not None or is_program_output(item)) and owner not in known:
            return model_failure(f"{what} for the program {owner}, which does not exist. {_NOTHING_RAN}")
    return None


def _screen_text(items: list[Item], record: Record) -> Failure | None:
    found = program_block(items)
    if found is None:
        must = record.setup.tool_choice == PROGRAMMATIC and not record.response_spans
        return (
            model_failure("tool_choice asks for a program, and the reply has no js block.") if must else None
        )
    position, block = found
    if block.end is None:
        return Failure(
            "model",
            "The model's reply was cut off inside its js block, so nothing of it ran. "
            "Raise the limit on output tokens in `settings`, or ask for less.",
            cut_off=True,
        )
    # What follows a program was written before it ran. Kept, an invented result would pass for a real one.
    text = text_of(items[position].get("content"))
    if text[block.end :].strip():
        items[position] = {**items[position], "content": assistant_message(text[: block.end])["content"]}
    return None
