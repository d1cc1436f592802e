"""The loop, the importer and the Agents SDK model must read the same items as the same programs and calls."""

import pytest

import ptc_notebook as ptc
from ptc_notebook.integrations.connectors.agents.history import programs_in
from tests.support.server import call, message, program, program_output
from tests.support.shop import stock

DOCK, NOTHING = {"sku": "dock"}, {"sku": "nothing"}


def nested(arguments, call_id):
    return call("stock", arguments, program="call_p") | {"call_id": call_id}


# Each case has the server's responses, the programs' statuses and outputs, and the calls' arguments.
CASES = {
    "calls together": (
        [[program("1"), nested(DOCK, "a"), nested(NOTHING, "b")], [program_output("2"), message("Done.")]],
        [("completed", "2")],
        [DOCK, NOTHING],
    ),
    "a call asked for again": (
        [[program("1"), nested(DOCK, "a")], [nested(DOCK, "a")], [program_output("2"), message("Done.")]],
        [("completed", "2")],
        [DOCK],
    ),
    "an id used for another call": (
        [[program("1"), nested(DOCK, "a")], [nested(NOTHING, "a")], [program_output("2"), message("Done.")]],
        [("completed", "2")],
        [DOCK, NOTHING],
    ),
    "a failed program, then another with its id": (
        [
            [program("1"), nested(DOCK, "a")],
            [program_output("no", status="incomplete"), program("2"), nested(DOCK, "a")],
            [program_output("2"), message("Done.")],
        ],
        [("incomplete", "no"), ("completed", "2")],
        [DOCK, DOCK],
    ),
}
READERS = {
    "loop": lambda record: record,
    "importer": lambda record: ptc.interop.import_run(record.items).record,
    "agents": lambda record: programs_in(record.items, record.setup.tools),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("case", CASES)
def test_each_reader_finds_the_same_programs_and_calls(server, case, reader):
    responses, programs, arguments = CASES[case]
    server.will(*responses)
    live = ptc.run("Go.", tools=[stock], model=server.model(), route="hosted")
    read = READERS[reader](live.record)
    assert [(found.status, found.output) for found in read.programs] == programs
    assert [found.arguments for found in read.calls] == arguments
    assert [(c.status, c.result) for c in read.calls] == [(c.status, c.result) for c in live.calls]
    assert sum(len(found.calls) for found in read.programs) == len(arguments)
