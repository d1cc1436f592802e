"""`import_runs` on a log that holds many conversations."""

import itertools
import json
import random

import pytest

from ptc_notebook.interop import import_run, import_runs
from tests.integrations.importing.logs import (
    answer,
    asks,
    chat,
    exchanges,
    facts,
    facts_of,
    saved,
    says,
    user,
)
from tests.support.errors import refused
from tests.support.server import call, message

pytestmark = pytest.mark.filterwarnings("error:Not imported")
DAY = [("dock", 22), ("lamp", 3), ("dock", 21), ("dock", 21)]


def interleaved(streams, seed):
    turns = [number for number, stream in enumerate(streams) for _ in stream]
    random.Random(seed).shuffle(turns)
    streams = [iter(stream) for stream in streams]
    return [next(streams[number]) for number in turns]


def sorted_facts(runs):
    return sorted(map(facts, runs), key=repr)


def day(call_id=None):
    return [chat(sku, units, call_id or f"call_{n}") for n, (sku, units) in enumerate(DAY)]


EXPECTED = sorted((facts_of(*each) for each in DAY), key=repr)


@pytest.mark.parametrize("call_id", [None, "call_0"])
@pytest.mark.parametrize("seed", range(10))
def test_overlapping_conversations_are_told_apart_even_with_the_same_prompt(seed, call_id):
    chats = day(call_id)
    runs = import_runs(interleaved([exchanges(each) for each in chats], seed))
    assert sorted_facts(runs) == EXPECTED
    assert [run.usage.total_tokens for run in runs] == [22] * 4


@pytest.mark.parametrize("name", ["request_id", "session_id"])
def test_ids_pair_requests_with_responses_that_overlap(name):
    chats = day()
    streams = [
        [
            {name: f"{n}-{m * (name == 'request_id')}", part: body}
            for m, pair in enumerate(exchanges(each))
            for part, body in pair.items()
        ]
        for n, each in enumerate(chats)
    ]
    assert sorted_facts(import_runs(interleaved(streams, 1))) == EXPECTED


def test_a_response_that_could_answer_either_request_is_listed_and_not_guessed():
    first, second = exchanges(chat("dock", 22)), exchanges(chat("lamp", 3))
    log = [*first[0].values(), *second[0].values(), first[1]["request"], second[1]["request"]]
    with pytest.warns(UserWarning, match="any of several requests.*entry 7"):
        runs = import_runs([*log, second[1]["response"], first[1]["response"]])
    assert [facts(run) for run in runs] == [(*facts_of(*each)[:2], None) for each in DAY[:2]]


@pytest.mark.parametrize(
    "write",
    [
        lambda chats: chats,
        lambda chats: [{"messages": each} for each in chats],
        lambda chats: [part for each in chats for pair in exchanges(each) for part in pair.values()],
        lambda chats: [pair for each in chats for pair in exchanges(each)][::-1],
        lambda chats: interleaved([[m | {"session_id": n} for m in each] for n, each in enumerate(chats)], 2),
    ],
)
def test_other_ways_to_log_a_day(tmp_path, write):
    chats = day()
    assert sorted_facts(import_runs(saved(tmp_path / "day.jsonl", write(chats)))) == EXPECTED


def test_a_folder_with_a_file_for_each_conversation(tmp_path):
    for number, messages in enumerate(day()):
        saved(tmp_path / f"{number}.jsonl", messages)
    assert [facts(run) for run in import_runs(tmp_path)] == [facts_of(*each) for each in DAY]


def test_stored_responses_are_followed_by_their_ids():
    def stored(sku):
        asked = call("stock", {"sku": sku})
        output = {"type": "function_call_output", "call_id": asked["call_id"], "output": '{"units": 1}'}
        return [
            {"request": {"input": f"How many of {sku}?"}, "response": {"id": sku, "output": [asked]}},
            {
                "request": {"input": [output], "previous_response_id": sku},
                "response": {"id": f"{sku}2", "output": [message(f"1 of {sku}.")]},
            },
        ]

    log = itertools.chain.from_iterable(zip(stored("a"), stored("b"), strict=True))
    assert [facts(run) for run in import_runs(log)] == [facts_of("a", 1), facts_of("b", 1)]


def test_an_agent_that_rewrites_its_history_still_has_one_conversation():
    messages = [*chat("dock", 22)[:4], asks("c2", sku="lamp"), answer("c2", {"units": 3}), says("25.")]
    log = json.loads(json.dumps(exchanges(messages)))
    log[1]["request"]["messages"][0]["content"] = "Count. It is 9:01."
    log[2]["request"]["messages"][3]["content"] = "[cut]"
    (run,) = import_runs(log)
    assert [each.result for each in run.calls] == [{"units": 22}, {"units": 3}]
    assert (run.answer, run.usage.total_tokens) == ("25.", 33)


def test_an_example_that_every_request_holds_does_not_join_them():
    example = [user("Great!"), says("positive")]
    log = [exchanges([*example, user(text), says("positive")])[-1] for text in ("Fine.", "Lovely.")]
    assert len(import_runs(log)) == 2


def test_a_later_prompt_stays_in_its_conversation():
    (run,) = import_runs(
        exchanges([*chat("dock", 22), user("Sure?"), says("Yes."), user("Sure?"), says("Yes.")])
    )
    assert (run.usage.turns, run.usage.total_tokens) == (4, 44)


def test_other_lines_and_an_unfinished_last_line_are_listed(tmp_path):
    path = saved(tmp_path / "day.jsonl", [{"level": "INFO", "message": "up"}, *exchanges(chat("dock", 22))])
    path.write_text(path.read_text() + '{"request": {"mess')
    with pytest.warns(
        UserWarning, match=r"(?s)no part of a conversation.*line 1.*cut short.*day.jsonl, line 4"
    ):
        assert [facts(run) for run in import_runs(path)] == [facts_of("dock", 22)]


def test_import_run_refuses_to_merge_conversations():
    with refused("several-conversations", "4", "import_runs"):
        import_run(map(exchanges, day()))


def test_a_log_that_ends_within_a_character_loses_only_its_last_line(tmp_path):
    path = saved(tmp_path / "day.jsonl", [{"messages": chat("dock", 22)}])
    path.write_bytes(path.read_bytes() + '{"messages": [{"content": "é'.encode()[:-1])
    with pytest.warns(UserWarning, match="day.jsonl, line 2"):
        assert [facts(run) for run in import_runs(path)] == [facts_of("dock", 22)]
