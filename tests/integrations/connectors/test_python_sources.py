import functools
import sys
import textwrap
import time
import types
from unittest.mock import ANY

import pydantic
import pytest

import ptc_notebook as ptc
from tests.integrations.connectors.support import call, marks
from tests.support.errors import refused


class Base:
    def ping(self) -> None:
        return {"up": True}


class Tickets(Base):
    def __init__(self):
        self.open = {1: "Printer"}
        self.kind, self.clock = dict, time.time

    @property
    def count(self):
        raise AssertionError("A property must not be read.")

    def get_ticket(self, id: int) -> dict[str, str]:
        """Reads a ticket.

        Args:
            id: Its number.
        """
        return {"id": id, "title": self.open[id]} if id in self.open else None

    def create_ticket(self, title: str, tags: list = None) -> "Missing":  # noqa: F821, RUF013
        self.open[len(self.open) + 1] = title
        return len(self.open)

    async def close_ticket(self, id, *, reason="done"):
        return self.open.pop(id)

    @staticmethod
    def version() -> int:
        return 2**60

    @classmethod
    def name(cls) -> str:
        return cls.__name__

    @functools.cache  # noqa: B019
    def queues(self) -> list[str]:
        return ["it"]

    def _load(self):
        pass


def test_an_object_gives_its_public_methods_with_an_unknown_effect():
    tools = ptc.tools_from(Tickets())
    names = ["ping", "get_ticket", "create_ticket", "close_ticket", "version", "name", "queues"]
    assert list(marks(tools).items()) == [(name, "programmatic ?") for name in names]
    assert {tool.origin for tool in tools} == {"Tickets object"}
    assert tools[1].parameters["properties"]["id"] == {"type": "integer", "description": "Its number."}
    results = [call(tools, name).result for name in ("ping", "name", "queues")]
    assert results == [{"up": True}, "Tickets", ["it"]]
    assert call(tools, "close_ticket", id=1).result == "Printer"


def test_a_loose_annotation_describes_and_the_value_arrives_as_it_is():
    tools = ptc.tools_from(Tickets(), big_integers="string")
    assert tools[1].output_schema["additionalProperties"] == {"type": "string"}
    assert call(tools, "get_ticket", id=1).result == {"id": 1, "title": "Printer"}
    missing = call(tools, "get_ticket", id=9)
    assert (missing.status, missing.result) == ("ok", None)
    assert call(tools, "create_ticket", title="Lamp", tags=None).result == 2
    assert call(tools, "version").result == str(2**60)


def test_patterns_pick_tools_and_mark_their_effects():
    options = {"include": ["*_ticket", "ping"], "exclude": "close_*", "namespace": "it"}
    tools = ptc.tools_from(Tickets(), reads=["get_*"], writes=["it__create_ticket"], **options)
    assert marks(tools) == {
        "it__ping": "programmatic ?",
        "it__get_ticket": "programmatic read",
        "it__create_ticket": "programmatic write",
    }
    twice = "for (const _ of [1, 2]) await tools.it__create_ticket({title: 'Lamp'})"
    assert ptc.execute(twice, tools=tools).status == "paused"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"reads": ["*"], "writes": ["create_*"]}, ["programmatic read", "programmatic write"]),
        ({"reads": ["get_ticket"], "writes": ["*"]}, ["programmatic read", "programmatic write"]),
        ({"writes": ["create_*"], "needs_approval": True}, ["programmatic ?", "direct gated"]),
        ({"reads": ["get_*"], "needs_approval": True}, ["programmatic read", "direct gated"]),
        ({"allowed_callers": ["direct", "programmatic"]}, ["direct+programmatic ?"] * 2),
    ],
)
def test_overlapping_marks_and_approval(options, expected):
    tools = ptc.tools_from(Tickets(), include=["get_ticket", "create_ticket"], **options)
    assert list(marks(tools).values()) == expected


def test_a_method_that_cannot_be_a_tool_costs_no_other():
    class Files(pydantic.BaseModel):
        def size(self) -> int:
            return 1

        def attach(self, module: types.ModuleType):
            pass

    with pytest.warns(UserWarning, match="attach is left out.*`module` cannot be sent as JSON"):
        assert [tool.name for tool in ptc.tools_from(Files())] == ["size"]
    with refused("parameter-not-json", "`module`"):
        ptc.tools_from(Files(), include=["attach"])


def test_a_module_gives_only_its_own_functions(tmp_path, monkeypatch):
    (tmp_path / "depot").mkdir()
    (tmp_path / "depot" / "shelves.py").write_text("def count(sku: str) -> int:\n    return 3")
    source = """
        import functools
        from json import dumps
        from os import getcwd
        import ptc_notebook as ptc
        from depot.shelves import count

        class Shelf: ...
        def _hidden(): ...
        @functools.cache
        def regions(): return ["north"]
        @ptc.tool(needs_approval=True)
        def scrap(sku: str): ...
    """
    (tmp_path / "depot" / "__init__.py").write_text(textwrap.dedent(source))
    monkeypatch.syspath_prepend(tmp_path)
    tools = ptc.tools_from(__import__("depot"))
    del sys.modules["depot"], sys.modules["depot.shelves"]
    assert marks(tools) == {"count": "programmatic ?", "regions": "programmatic ?", "scrap": "direct gated"}


def test_a_list_takes_functions_tools_and_objects_and_a_dict_names_them():
    def add(a: int, b: int) -> str:
        return a + b

    class Search:
        def __call__(self, words: str):
            return [words]

    strict = ptc.tool(add, name="strict", allowed_callers=["direct"])
    hosted, shell = ptc.hosted_tool({"type": "web_search"}), ptc.shell_tool(print)
    tools = ptc.tools_from([functools.partial(add, b=1), Search(), strict, Base(), hosted, shell])
    assert list(marks(tools))[:4] == ["add", "Search", "strict", "ping"]
    assert (call(tools, "add", a=2).result, call(tools, "strict", a=2, b=1).status) == (3, "error")
    assert (tools[2].spec, tools[4].spec) == (strict.spec, hosted.spec)
    assert call(ptc.tools_from({"plus": add, "one": lambda: 1}), "one").result == 1
    assert [tool.name for tool in ptc.tools_from(types.SimpleNamespace(plus=add, size=1))] == ["plus"]


def test_a_mark_never_lifts_an_approval():
    gated = ptc.tool(lambda: 1, name="pay", needs_approval=True)
    assert marks(ptc.tools_from([gated], reads=["pay"], needs_approval=False)) == {"pay": "direct gated"}


@pytest.mark.parametrize(
    ("source", "options", "code", "named"),
    [
        (None, {}, "not-a-source", "None"),
        ([3], {}, "not-a-source", "int"),
        ([{"type": "function"}], {}, "bare-definition", "input_json_schema"),
        ({"paths": {}}, {}, "bad-document", '"openapi"'),
        (types.ModuleType("empty"), {}, "no-tools", "empty"),
        (type("Bare", (), {}), {}, "no-tools", "Bare"),
        ("absent.yaml", {}, ANY, "absent.yaml"),
        ("http://127.0.0.1:1/openapi.json", {}, "url-as-source", "from_mcp"),
        ([Base(), Base()], {}, ANY, "ping and ping"),
        (Tickets(), {"writes": ["create_tiket"]}, "unknown-tool", "create_ticket"),
        (Tickets(), {"writes": True}, "bad-patterns", "writes"),
        (Tickets(), {"reads": ["ping"], "writes": ["ping"]}, "read-and-write", "ping"),
        (Tickets(), {"timeot": 1}, ANY, "timeout"),
        (Tickets(), {"inclde": ["ping"]}, ANY, "include"),
        (Tickets(), {"base_url": "http://127.0.0.1:1"}, "option-for-other-source", "base_url"),
    ],
)
def test_a_mistake_names_its_fix(source, options, code, named):
    with refused(code, named):
        ptc.tools_from(source, **options)


def test_a_glob_that_matches_nothing_is_a_warning():
    with pytest.warns(UserWarning, match=r"writes has 'delete_\*', which matches no tool") as warned:
        ptc.tools_from(Base(), writes=["delete_*"])
    assert warned[0].filename == __file__


def test_an_unmarked_tool_stays_unmarked():
    assert [tool.is_read for tool in ptc.tools_from([ptc.tool(Base().ping)])] == [False]
