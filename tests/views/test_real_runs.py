"""Views of runs that the engine made, where the other tests build their records by hand."""

import json
import re

import nbformat
import pytest
from nbconvert import HTMLExporter

import ptc_notebook as ptc
from ptc_notebook.record.recorder import Watcher
from ptc_notebook.views.run_view import live_html
from tests.support.server import call, run_program

Script = ptc.ScriptedModel


@ptc.tool(allowed_callers=["programmatic"])
def echo(value: str) -> str:
    return value


def words(html):
    return re.sub("<[^>]+>", "", html)


class EveryFrame(Watcher):
    def watch(self, record):
        self.frames, apply = [], record.apply

        def apply_and_paint(event):
            apply(event)
            self.frames.append(words(live_html(record, record.duration)))

        record.apply = apply_and_paint


@pytest.mark.parametrize("api", ["responses", "chat"])
def test_the_live_view_shows_the_program_and_the_answer_before_they_are_whole(server, api):
    server.will(run_program("text(1111 + 2222 + 3333 + 4444)"), "First comes this, and then the end.")
    live = EveryFrame()
    ptc.run("Add them.", tools=[echo], model=server.model(api=api), on_event=live)
    assert any("being written" in frame and "1111" in frame and "4444" not in frame for frame in live.frames)
    assert any("First comes" in frame and "the end" not in frame for frame in live.frames)


def test_a_model_that_got_an_error_is_not_said_to_have_seen_nothing():
    model = Script(Script.program("await tools.echo({ value: 'a' }); null.x"), "It failed.")
    view = ptc.run("Try.", tools=[echo], model=model)._repr_mimebundle_()
    assert "the program emitted 0 B" in view["text/plain"]


def test_a_rejected_call_is_not_shown_as_a_failure():
    gated = ptc.tool(lambda: 1, name="pay", allowed_callers=["programmatic"], needs_approval=True)
    shown = words(
        ptc.execute("text(await tools.pay())", tools=[gated]).resume(False)._repr_mimebundle_()["text/html"]
    )
    assert "1 rejected" in shown
    assert "1 failed" not in shown


def test_thousands_of_calls_full_of_markup_fit_in_a_saved_notebook():
    code = """const value = '<"é&'.repeat(300);
    text(await Promise.all(Array.from({ length: 2000 }, (_, n) => tools.echo({ value: n + value }))))"""
    run = ptc.execute(code, tools=[echo])
    assert len(run.calls) == 2000
    assert len(json.dumps(run._repr_mimebundle_(), ensure_ascii=False).encode()) < 500_000


def test_a_program_keeps_its_indents_through_nbconvert():
    bundle = ptc.execute("if (true) {\n    const a = 1;\n}")._repr_mimebundle_()
    cell = nbformat.v4.new_code_cell(outputs=[nbformat.v4.new_output("display_data", bundle)])
    html, _ = HTMLExporter().from_notebook_node(nbformat.v4.new_notebook(cells=[cell]))
    assert "2    const a = 1;" in words(html)


def test_a_call_whose_program_a_log_lacks_is_not_shown_as_direct():
    nested = call("echo", {"value": "a"}, program="call_gone")
    result = {"type": "function_call_output", "call_id": nested["call_id"], "output": "a"}
    for view in ptc.interop.import_run([nested, result])._repr_mimebundle_().values():
        assert "Calls of a program that is not in the log" in view
        assert "go to the model" not in view
