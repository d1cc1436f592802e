import asyncio

import pytest

import ptc_notebook as ptc
from tests.endurance.support import assert_stopped_by, attempt


async def filler(size: int) -> str:
    return "x" * size


@pytest.mark.parametrize(
    "body", ["tools.echo({});", "await tools.echo({});", "try { tools.echo({}); } catch {}"]
)
def test_a_flood_of_calls_stops_at_the_limit(body):
    run = attempt(f"for (let n = 0; n < 1000; n++) {{ {body} }}", max_calls=50, memory_mb=32)
    assert_stopped_by(run, "max_calls")
    assert len(run.calls) == 50


@pytest.mark.parametrize(
    "body",
    [
        "text('é'.repeat(100));",
        "text('');",
        "console.log(n, n);",
        "try { text('x'.repeat(100)); } catch {}",
        "image('data:image/png;base64,AAAA');",
        "text('x'.repeat(100)); await tools.echo({});",
    ],
)
def test_a_flood_of_output_stops_at_the_limit(body):
    run = attempt(f"for (let n = 0; n < 3000; n++) {{ {body} }}", output_bytes=2000, memory_mb=32)
    assert_stopped_by(run, "output_bytes")
    assert 1000 < len(run.output.encode()) + sum(map(len, run.programs[0].images)) <= 2000


def test_a_program_that_swallows_its_stop_for_ever_still_names_the_first_limit():
    assert_stopped_by(
        attempt("for (;;) try { tools.echo({}); } catch {}", max_calls=5, memory_mb=32), "max_calls"
    )


def test_a_flood_of_timers_counts_as_memory():
    run = attempt("for (let n = 0; n < 50_000; n++) clearTimeout(setTimeout(() => {}));", memory_mb=32)
    assert_stopped_by(run, "memory_mb")


def test_a_program_past_the_size_limit_does_not_start():
    run = attempt("await tools.echo({});" + " " * 1000, code_bytes=1000)
    assert_stopped_by(run, "code_bytes")
    assert run.calls == []


def test_a_result_past_the_size_limit_is_not_kept():
    run = attempt("await tools.filler({size: 2000});", filler, result_bytes=1000)
    assert_stopped_by(run, "result_bytes")
    assert len(run.calls[0].result_json) < 1000


@pytest.mark.parametrize("wait", ["await", ""], ids=["in turn", "at once"])
def test_results_that_the_program_drops_cannot_fill_the_kernel(wait):
    run = attempt(f"for (let n = 0; n < 2000; n++) {wait} tools.filler({{size: 1e5}});", filler, memory_mb=32)
    assert_stopped_by(run, "memory_mb")
    assert "which the run keeps" in run.error.message
    assert sum(len(call.result_json or b"") for call in run.calls) < 4.1 * 32 * 2**20


def test_no_more_calls_are_in_flight_than_the_limit():
    running, most = set(), []

    async def wait(n: int):
        running.add(n)
        most.append(len(running))
        await asyncio.sleep(0)
        running.remove(n)

    run = attempt(
        "await Promise.all(Array.from({length: 50}, (_, n) => tools.wait({n})));", wait, concurrency=7
    )
    assert (run.status, max(most)) == ("completed", 7)


@pytest.mark.parametrize("use", ["await tools.echo({value})", "text(value)"])
def test_a_cyclic_value_cannot_leave_a_program(use):
    run = attempt(f"const value = {{}}; value.self = value;\n{use};")
    assert (run.error.kind, run.error.line, run.calls) == ("exception", 2, [])
    assert "circular" in run.error.message


@pytest.mark.parametrize("depth", [300, 100_000])
def test_very_deep_arguments_are_refused_in_the_program(depth):
    run = attempt(
        f"let value = []; for (let n = 0; n < {depth}; n++) value = [value];\ntools.echo({{value}});"
    )
    assert (run.error.kind, run.error.line, run.calls) == ("exception", 2, [])
    assert "nested over 200 deep" in run.error.message


def test_brackets_in_text_are_not_depth():
    run = attempt(r"""text((await tools.echo({value: '\\"[{'.repeat(300)})).length);""")
    assert run.output == "1200"


def cyclic():
    value = {}
    value["self"] = value
    return value


def deep():
    value = []
    for _ in range(100_000):
        value = [value]
    return value


@pytest.mark.parametrize("make", [cyclic, deep])
@pytest.mark.parametrize("output_type", [None, list | dict], ids=["untyped", "typed"])
def test_a_cyclic_or_very_deep_result_is_an_error_of_its_call(make, output_type):
    tool = ptc.tool(make, name="make", allowed_callers=["programmatic"], output_type=output_type)
    run = attempt("text((await tools.make()).error);", tool)
    assert run.calls[0].status == "error"
    assert "contains itself or is nested over 200 deep" in run.output
