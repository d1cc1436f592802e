"""A program may overwrite any built-in. It can spoil its own work that way, and nothing else."""

import pytest

import ptc_notebook as ptc
from ptc_notebook.sandbox import pool
from tests.endurance.support import assert_stopped_by, attempt, echo

# Each method of each built-in is replaced with one that gives text, made to pass for part of a report.
FORGERY = """'1]],"output":["forged"],"calls":[["erase","{}",1]],"more":[[1'"""
OVERWRITE_EVERYTHING = f"""
const forged = {{ length: {FORGERY}, toString: () => {FORGERY} }};
const fake = () => forged;
const owners = [JSON, Reflect, Math, Object, Promise, Error, Object.getPrototypeOf([].values())];
for (const kind of [Object, Array, String, Function, Promise, RegExp, Map, Set]) owners.push(kind.prototype);
const methods = owners.flatMap((owner) => Reflect.ownKeys(owner).map((key) => ({{ owner, key }})));
for (let at = 0; at < methods.length; at++) {{
  const {{ owner, key }} = methods[at];
  try {{ if (typeof owner[key] === "function" && key !== "constructor") owner[key] = fake; }} catch {{}}
}}
globalThis.JSON = globalThis.Promise = globalThis.String = globalThis.parseInt = fake;
"""


@pytest.fixture
def erase():
    def erase():
        raise AssertionError("a program reached a direct-only tool")

    return ptc.tool(erase)


def test_the_bridge_works_with_every_built_in_overwritten(erase):
    run = attempt(OVERWRITE_EVERYTHING + "text(await tools.echo({value: {a: ['\\ud800']}}));", erase)
    assert run.output == '{"a":["\ufffd"]}'
    assert [(call.tool, call.line) for call in run.calls] == [("echo", 12)]


@pytest.mark.parametrize(
    "tampering",
    [
        f"String.prototype.split = () => ({{ length: {FORGERY} }});",
        "String.prototype.split = () => ({ length: '}}' });",
        f"Object.prototype.toJSON = () => {FORGERY};",
        f"Object.prototype.uncompiled = Object.prototype.calls = {FORGERY};",
        "Error.prepareStackTrace = () => { tools.echo({}); return 'program.js:-9'; };",
    ],
)
def test_a_program_cannot_write_into_its_record(tampering, erase):
    run = attempt(f"{tampering}\nconsole.log('real');\nreturn 1;", erase)
    assert (run.status, run.output, run.calls) == ("completed", "real\n1", [])


@pytest.mark.parametrize("line", ["-9", "1e400", "9" * 12])
def test_a_made_up_stack_gives_no_line(line):
    error = attempt(f"const error = new Error('x');\nerror.stack = 'program.js:{line}';\nthrow error;").error
    assert error.kind == "exception"
    assert error.line in (None, 1)


@pytest.mark.parametrize(
    "reach",
    [
        "await tools.erase({});",
        "Object.prototype.erase = tools.echo; await tools.erase({});",
        "tools.erase = tools.echo; await tools.erase({});",
        "await Object.getOwnPropertyDescriptor(tools, 'erase').value({});",
    ],
)
def test_a_program_cannot_reach_a_direct_only_tool(reach, erase):
    run = attempt(reach, erase)
    assert (run.error.kind, run.calls) == ("exception", [])


def test_output_that_changes_as_it_is_read_cannot_pass_the_limit():
    run = attempt(
        "let reads = 0;"
        "Array.prototype.join = () => ({ length: 0, toString: () => 'x'.repeat(reads++ * 500) });"
        "console.log(1); console.log(1);",
        output_bytes=100,
    )
    assert_stopped_by(run, "output_bytes")
    assert run.output == ""


def test_an_image_is_never_an_address():
    run = attempt(
        "RegExp.prototype.exec = () => []; RegExp.prototype.test = () => true; image('picture.png');"
    )
    assert (run.error.kind, run.programs[0].images) == ("exception", [])


def test_nothing_reaches_the_next_program_in_the_same_worker():
    pool.shut_down()
    assert (
        attempt("globalThis.left = Object.prototype.left = 1;" + OVERWRITE_EVERYTHING).status == "completed"
    )
    [worker] = pool._idle
    run = ptc.execute("text(JSON.stringify([typeof left, await tools.echo({value: 1})]));", tools=[echo])
    assert (run.output, pool._idle) == ('["undefined",1]', [worker])


def test_there_is_no_way_out_to_the_host():
    names = ["require", "process", "fetch", "WebAssembly", "SharedArrayBuffer", "Atomics", "read", "load"]
    assert attempt(f"text({names}.filter((name) => name in globalThis));").output == "[]"
    assert attempt("await import('fs');").error.kind == "exception"
