"""Unusual responses and results."""

import pytest

import ptc_notebook as ptc
from tests.support.server import Reply, call, message, program, program_output, run_program
from tests.support.shop import BOTH, stock

LONGEST = 10_485_760


@pytest.mark.parametrize("route", ["local", "hosted", "direct"])
def test_an_answer_that_a_compaction_follows_is_the_answer(server, route):
    compaction = {"type": "compaction", "id": "cmp_1", "encrypted_content": "opaque"}
    server.will([message("22."), compaction], "Yes.")
    run = ptc.run("Docks?", tools=[stock], model=server.model(), route=route)
    assert (run.answer, len(server.requests)) == ("22.", 1)
    ptc.run("Sure?", after=run)
    assert compaction in server.requests[1]["input"]


@pytest.mark.parametrize("route", ["local", "hosted", "direct"])
def test_a_result_that_the_api_would_refuse_is_an_error_first(server, route):
    @ptc.tool(allowed_callers=BOTH)
    def dump() -> str:
        return "x" * (LONGEST + 1)

    replies = {
        "local": [run_program("text(await tools.dump({}))"), "Too long."],
        "hosted": [
            [program("1"), call("dump", {}, program="call_p")],
            [program_output(""), message("Too long.")],
        ],
        "direct": [call("dump", {}), "Too long."],
    }
    server.will(*replies[route])
    limits = ptc.Limits(output_bytes=2 * LONGEST)
    assert ptc.run("All.", tools=[dump], model=server.model(), route=route, limits=limits).answer
    sent = server.requests[1]["input"][-1]["output"]
    assert (len(sent) < 1000, "10,485,760" in sent) == (True, True)


def test_an_interrupted_answer_is_kept_as_partial_and_never_as_the_answer(tmp_path):
    class Stopped(ptc.Model):
        async def respond(self, request):
            request.show("There are 2")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as stopped:
        ptc.run("Docks?", tools=[stock], model=Stopped())
    stopped.value.run.save(tmp_path / "run.json")
    run = ptc.load(tmp_path / "run.json")
    assert (run.status, run.answer, run.record.partial_answer) == ("interrupted", None, "There are 2")


def test_an_answer_that_the_server_cut_off_is_partial_until_the_run_goes_on(server):
    server.will(Reply([message("There are 2")], cut_off=True), "There are 22.")
    run = ptc.run("Docks?", tools=[stock], model=server.model())
    assert (run.answer, run.record.partial_answer) == (None, "There are 2")
    assert run.resume().record.partial_answer == ""
