"""Show a run as a conversation: who said what, and the programs and calls that followed each message."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence

from ptc_notebook.record import items
from ptc_notebook.record.conversation import Spoken
from ptc_notebook.record.state import Record
from ptc_notebook.views import model, wording


def is_conversation(record: Record) -> bool:
    """Say whether there is more to show than a prompt and its answer."""
    opening = len(record.setup.history) + len(record.setup.messages)
    given = [turn for turn in record.spoken[:] if turn.role == "user" or (turn.item or -1) < opening]
    return len(given) > 1


def text_of(record: Record, turn: Spoken) -> str:
    """Return what was said. A picture is named and not shown, since showing it could fetch it."""
    content = (
        record.items[turn.item].get("content") if turn.item is not None and turn.role == "user" else None
    )
    if not isinstance(content, list):
        return turn.text.strip()
    return " ".join(
        part.get("text", f"[{str(part.get('type')).removeprefix('input_')}]") for part in content
    ).strip()


def messages(
    record: Record, step_places: Sequence[int], length: int, value_length: int
) -> list[model.Message]:
    """List the spoken turns, each with the steps that came after it, which are placed in `record.items`."""
    turns = record.spoken[:]
    found = [message(t.role, wording.clip(text_of(record, t), length), earlier=t.item is None) for t in turns]
    places = _places(record, turns)
    for index, place in enumerate(step_places):
        found[max(0, bisect_right(places, place) - 1)]["steps"].append(index)
    for place, work in _earlier_work(record, value_length):
        found[max(0, bisect_right(places, place) - 1)]["work"].append(work)
    return found


def _places(record: Record, turns: list[Spoken]) -> list[int]:
    """Return where each turn stands in `record.items`. One of an earlier run is found there by its text."""
    history, places = record.setup.history, [-1]
    for turn in turns:
        later = range(places[-1] + 1, len(history) if turn.item is None else 0)
        same = (
            n
            for n in later
            if history[n].get("role") == turn.role and items.text_of(history[n].get("content")) == turn.text
        )
        places.append(next(same, places[-1]) if turn.item is None else turn.item)
    return places[1:]


def message(role: str, text: str, *, earlier: bool = False, cut_off: bool = False) -> model.Message:
    return model.Message(
        role=role,
        text=text,
        markdown=[],
        earlier=earlier,
        is_answer=False,
        cut_off=cut_off,
        steps=[],
        work=[],
    )


def _earlier_work(record: Record, length: int) -> list[tuple[int, model.Activity]]:
    """List the programs and calls of earlier runs, of which only the conversation's items are here."""
    found: list[tuple[int, model.Activity]] = []
    asked: dict[str | None, model.Activity] = {}
    for position, item in enumerate([*record.setup.history, *record.setup.messages]):
        if items.is_program(item) or items.is_function_call(item, items.PROGRAM_TOOL):
            name, given = "program", item.get("code") or items.code_in(item) or ""
        elif item.get("type") in items.CALL_ITEMS:
            name, given = items.called_name(item), items.called_with(item).decode()
        else:
            if item.get("call_id") in asked and (outputs := items.outputs_seen([item | {"caller": None}])):
                asked[item.get("call_id")]["result"] = wording.clip(outputs[0], length)
            continue
        work = model.Activity(name=name, given=wording.clip(given, length), result="", failed=False)
        asked[item.get("call_id")] = work
        found.append((position, work))
    return found
