"""The marks that say whether a tool reads, and which of its fields vary."""

import pytest

import ptc_notebook as ptc
from tests.support.errors import refused
from tests.support.shop import get_stock


@pytest.mark.parametrize(
    ("options", "is_read"),
    [
        ({}, False),
        ({"writes": False}, True),
        ({"writes": True}, False),
        ({"writes": False, "needs_approval": True}, False),
    ],
)
def test_only_a_marked_tool_is_a_read(options, is_read):
    assert ptc.tool(get_stock, **options).is_read is is_read


def test_a_connector_marks_its_reads():
    assert not ptc.tools_from([get_stock])[0].is_read
    assert ptc.tools_from([get_stock], reads=["get_*"])[0].is_read


def test_marks_leave_the_definition_alone():
    marked = ptc.tool(get_stock, writes=False, volatile=["id", "items[].at", "[].a[][]"])
    assert marked.spec == ptc.tool(get_stock).spec
    assert marked.with_options(timeout=1).options["volatile"] == ["id", "items[].at", "[].a[][]"]


@pytest.mark.parametrize("paths", ["request_id", [""], ["items[0].at"], ["a..b"], [1]])
def test_volatile_takes_a_list_of_paths(paths):
    with refused("bad-volatile", "get_stock"):
        ptc.tool(get_stock, volatile=paths)
