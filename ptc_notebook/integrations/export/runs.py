"""Write a run as a pytest test or a notebook. Each holds its recording, and needs no key."""

from __future__ import annotations

import json

from nbformat.v4 import new_code_cell as code
from nbformat.v4 import new_markdown_cell as markdown

from ptc_notebook.api.handle import Run
from ptc_notebook.integrations.export import literals, notebooks
from ptc_notebook.integrations.export.job import ExportJob
from ptc_notebook.integrations.export.versions import version_notebook, version_test
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.state import Record
from ptc_notebook.record.text import shorten
from ptc_notebook.store import saved

_TEST = '''\
"""Run a program in local V8 on recorded results. It needs no key, and no model or tool runs.

It fails if a change to PROGRAM changes the output or the calls. If you keep the program elsewhere, read
it into PROGRAM from there.
"""

import pytest

import ptc_notebook as ptc

PROGRAM = {program}

EXPECTED_OUTPUT = {output}

EXPECTED_CALLS = {calls}


@pytest.fixture
def replay(tmp_path):
    path = tmp_path / "recording.json"
    path.write_text(RECORDING, encoding="utf-8")
    run = ptc.load(path).replay(PROGRAM)
    run.raise_for_status()
    return run


def test_the_program_gives_the_expected_output(replay):
    assert replay.output == EXPECTED_OUTPUT


def test_the_program_makes_the_expected_calls(replay):
    made = [[call.tool, call.arguments] for call in replay.calls]
    assert [call for call in EXPECTED_CALLS if call not in made] == []
    assert len(made) == len(EXPECTED_CALLS)


RECORDING = {recording}
'''


def _recording(record: Record, job: ExportJob) -> tuple[str, Run]:
    """Return the saved form without secrets, and its run, marked so that no copy repeats a write."""
    document = json.loads(saved.encode(saved.Saved(record, resumed=True)))
    for event in document["events"]:
        # A traceback names the paths of this machine.
        event.update({name: "" for name in ("detail", "printed") if name in event})
    events = ",\n".join(json.dumps(event) for event in job.secrets.hide_in(document.pop("events")))
    text = f'{json.dumps(document)[:-1]}, "events": [\n{events}\n]}}\n'
    return text, Run(saved.decode(text.encode(), "The recording").record)


def regression_test(job: ExportJob) -> str:
    if job.version:
        return version_test(job.version, job)
    run = job.needs_run("A regression test")
    if not run.programs:
        raise ConfigError(
            "This run has no program to test. Write one with run.replay(code), and export that.",
            code="no-program",
        )
    replay = run.replay()
    if replay.error:
        raise ConfigError(
            f"Its test could not pass, since the program fails on the recorded results: {replay.error}\n"
            "Mend it with run.replay(code), or give results with run.replay(overrides=...), and export that.",
            code="test-would-fail",
        )
    if replay.output != run.output and run.programs[-1].status == "completed":
        raise ConfigError(
            f"In local V8 the program gives {shorten(replay.output, 200)!r}, and the run has "
            f"{shorten(run.output, 200)!r}. If the first is right, export run.replay().",
            code="replay-differs",
        )
    recording, hidden = _recording(replay.record, job)
    expected = hidden.replay() if job.secrets.placeholders else hidden
    if expected.error:
        raise ConfigError(
            f"The program does not complete once secrets are taken out of its results: {expected.error}",
            code="test-would-fail",
        )
    return _TEST.format(
        program=literals.python_text(expected.programs[0].code),
        output=literals.python(expected.output),
        calls=literals.python([[call.tool, call.arguments] for call in expected.calls]),
        recording=literals.json_text(recording),
    )


def notebook(job: ExportJob) -> str:
    if job.version:
        return version_notebook(job.version, job)
    run = job.needs_run("A notebook")
    tools = notebooks.tool_section(job)
    recording, recorded = _recording(run.record, job)
    cells = [markdown("## The run"), notebooks.loading("RECORDING", "recorded", recording), code("recorded")]
    for number, program in enumerate(recorded.programs):
        fails = recorded.replay(program=number).status != "completed"
        said = "It ends in an error, as you will see." if fails else "Edit it and run it again."
        cells.append(markdown(f"## Program {number + 1}\n\nThis replays it on the recorded results. {said}"))
        source = "recorded"
        if number < len(recorded.programs) - 1:
            source = f"program_{number + 1}"
            cells.append(code(f"{source} = recorded.replay(program={number})"))
        tags = {"tags": ["raises-exception"]} if fails else {}
        cells.append(code(f"%%ptc_js --replay {source}\n{program.code}", metadata=tags))
    cells += tools
    setup = recorded.record.setup
    # The magic would ask something else without the run's list of messages, or its output type.
    if tools and setup.prompt and not (setup.messages or setup.output_schema):
        flags = f"--route {setup.route} --model YOUR_MODEL"
        if lines := [turn.text for turn in recorded.record.user_turns if turn.items]:
            cells += [markdown("## What the user said next"), code(f"lines = {literals.python(lines)}")]
            flags += " --user lines"
        flags += f" --stop-after {','.join(setup.stop_after)}" if setup.stop_after else ""
        cell = notebooks.fenced(f"%%ptc_run {flags}\n{setup.prompt}", "text")
        cells.append(markdown(f"## Ask again\n\nThis cell would ask a model, and run the tools:\n\n{cell}"))
    return notebooks.written("A recorded run", *cells)
