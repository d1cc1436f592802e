"""Records built from events, for states that are slow or awkward to reach by running something."""

import orjson

from ptc_notebook.record import events as ev
from ptc_notebook.record.setup import ModelInfo, Setup, ToolSpec
from ptc_notebook.record.state import Record

CODE = """\
const skus = await tools.list_skus({ warehouse: "east" });
const rows = await Promise.all(skus.map((sku) => tools.get_stock({ sku })));
text(rows.filter((row) => row.units < 10));"""
TOOLS = (ToolSpec(name="list_skus"), ToolSpec(name="get_stock"), ToolSpec(name="reorder", writes=True))


def begin(code=CODE, **setup):
    """A record whose program has started."""
    defaults = {"mode": "run", "tools": TOOLS, "prompt": "What is low?", "model": ModelInfo(name="gpt-5.6")}
    record = Record(Setup(id="run-id", created=0, **defaults | setup))
    if code is not None:
        record.apply(
            ev.ProgramStarted(at=0, program_id="p", code=code, hosted=record.setup.route == "hosted")
        )
    return record


def ask(record, tool, arguments, line=2, at=0.0):
    call_id = f"call-{len(record.calls)}"
    place = {"caller": "programmatic", "program_id": "p", "line": line} if record.programs else {}
    arguments_json = orjson.dumps(arguments)
    started = {"caller": "direct"} | place
    record.apply(ev.CallStarted(at=at, call_id=call_id, tool=tool, arguments_json=arguments_json, **started))
    return call_id


def call(record, tool, arguments, result, *, line=2, at=0.0, took=0.01, status="ok", **more):
    call_id = ask(record, tool, arguments, line, at)
    record.apply(ev.CallRunning(at=at, call_id=call_id))
    result_json = orjson.dumps(result)
    record.apply(
        ev.CallFinished(
            at=at + took, call_id=call_id, tool=tool, status=status, result_json=result_json, **more
        )
    )


def end(record, output="[]", *, answer="Nothing is low.", error=None, status=None, images=()):
    at = record.duration
    if record.programs and status != "paused":
        record.apply(ev.ProgramStepped(at=at, program_id="p", images=tuple(images)))
        ended = "incomplete" if error or status else "completed"
        record.apply(ev.ProgramFinished(at=at, program_id="p", status=ended, output=output, error=error))
    status = status or ("failed" if error else "completed")
    answer = answer if status == "completed" else None
    record.apply(ev.RunFinished(at=at, status=status, answer=answer, error=error))
    return record
