import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ptc_notebook as ptc
from tests.properties.values import json_values, texts


@ptc.tool(allowed_callers=["programmatic"])
def echo(value):
    print(value)
    return value


@ptc.tool(allowed_callers=["programmatic"])
def refuse(value):
    raise ptc.ToolError(value)


@ptc.tool(allowed_callers=["programmatic"], needs_approval=True)
def write(value):
    return value


STATEMENTS = [
    "text(await tools.echo({value: VALUE}));",
    "tools.echo({value: VALUE});",
    "await Promise.all([tools.refuse({value: VALUE}), tools.echo({value: Math.random()})]);",
    "await tools.write({value: VALUE});",
    "console.log(Date.now(), VALUE);",
    "await new Promise((wake) => setTimeout(wake));",
    "throw VALUE;",
]
statements = st.builds(
    lambda form, value: form.replace("VALUE", f"JSON.parse({json.dumps(json.dumps(value))})"),
    st.sampled_from(STATEMENTS),
    json_values,
)
programs = st.lists(statements, min_size=1, max_size=5).map("\n".join)
TOOLS = [echo, refuse, write]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.json"


def reloaded(run, path):
    path.unlink(missing_ok=True)
    run.save(path)
    return ptc.load(path)


@given(programs, texts)
def test_a_run_is_the_same_after_saving_and_loading(path, code, words):
    model = ptc.ScriptedModel(ptc.ScriptedModel.program(code), f"Answer: {words}")
    run = ptc.run(f"Question: {words}", tools=TOOLS, model=model)
    loaded = reloaded(run, path)
    assert loaded.record.events == run.record.events
    assert (repr(loaded), loaded.calls, loaded.answer) == (repr(run), run.calls, run.answer)


@given(programs)
def test_a_loaded_run_replays_to_the_same_end(path, code):
    run = ptc.execute(code, tools=TOOLS, approver=lambda call: True)
    replay = reloaded(run, path).replay()
    assert (replay.status, replay.output, replay.error) == (run.status, run.output, run.error)


@given(programs, st.floats(0, 1))
def test_a_file_cut_short_is_refused_by_name(path, code, share):
    reloaded(ptc.execute(code, tools=TOOLS), path)
    whole = path.read_bytes().rstrip()
    path.write_bytes(whole[: int(share * (len(whole) - 1))])
    with pytest.raises(ptc.ConfigError, match=r"run\.json is cut short"):
        ptc.load(path)
