import json

import pytest
from pydantic import BaseModel

import ptc_notebook as ptc
from ptc_notebook.record.call_key import CallKeys


class Filter(BaseModel):
    field: str
    exact: bool = True
    within: "Filter | None" = None


@ptc.tool(allowed_callers=["programmatic"])
def search(query: str, limit: int = 1, shelf: str | None = "main", where: list[Filter] | None = None) -> list:
    return [query, limit, shelf]


@ptc.tool(
    input_json_schema={
        "type": "object",
        "properties": {
            "id": {"type": "integer"},
            "note": {"type": ["string", "null"]},
            "tag": {"type": "string"},
        },
    }
)
def patch(**fields):
    return fields


@pytest.mark.parametrize(
    ("tool", "one", "other", "is_same"),
    [
        ("search", {"query": "a", "limit": 2}, {"limit": 2.0, "query": "a"}, True),
        ("search", {"query": "a"}, {"query": "a", "limit": 1, "shelf": "main", "where": None}, True),
        ("search", {"where": [{"field": "f"}]}, {"where": [{"field": "f", "exact": True}]}, True),
        ("search", {"where": [{"within": {}}]}, {"where": [{"within": {"within": None}}]}, True),
        ("search", {"where": [{"field": "f"}]}, {"where": [{"field": "f", "exact": 1}]}, False),
        ("search", {"query": "a"}, {"query": "a", "limit": True}, False),
        ("search", {"query": "a"}, {"query": "a", "shelf": None}, False),
        ("patch", {"id": 1}, {"id": 1, "tag": None}, True),
        ("patch", {"id": 1}, {"id": 1, "note": None}, False),
        ("patch", {"id": 2**70}, {"id": 2**70 + 1}, False),
        ("undefined", {"a": 1}, {"a": 1, "b": None}, True),
        ("undefined", {"a": {}}, {"a": {"b": None}}, False),
        ("undefined", "text", "text ", False),
    ],
)
def test_two_calls_have_one_key_only_if_they_mean_the_same(tool, one, other, is_same):
    key = CallKeys([search.spec, patch.spec])
    assert (key(tool, json.dumps(one).encode()) == key(tool, json.dumps(other).encode())) is is_same


def test_a_default_that_no_schema_shows_is_matched_too():
    def tagged(tags: list[str] = ["new"]):  # noqa: B006
        return tags

    run = ptc.execute("text(await tools.tagged({}))", tools=[tagged])
    assert run.replay("text(await tools.tagged({tags: ['new']}))").output == '["new"]'
    assert run.replay("text(await tools.tagged({tags: []}))").error.kind == "replay"


def test_a_replay_that_spells_out_a_default_or_leaves_one_out_is_answered(tmp_path):
    code = "text([await tools.search({query: 'a'}), await tools.search({query: 'b', limit: 1})])"
    ptc.execute(code, tools=[search]).save(tmp_path / "run.json")
    run = ptc.load(tmp_path / "run.json")
    edited = "text([await tools.search({limit: 1, query: 'a'}), await tools.search({query: 'b'})])"
    assert run.replay(edited).output == run.output
    assert run.replay("await tools.search({query: 'a', limit: 2})").error.kind == "replay"
