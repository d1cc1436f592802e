"""Write a version as a pytest test or a notebook. Each holds the version's file, and needs no key."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path

from nbformat.v4 import new_code_cell as code
from nbformat.v4 import new_markdown_cell as markdown

from ptc_notebook.integrations.export import literals, notebooks
from ptc_notebook.integrations.export.job import ExportJob
from ptc_notebook.integrations.export.request import first_request
from ptc_notebook.studies.versions.version import Version

_TEST = '''\
"""Guard a version that was shipped. These tests need no key, and no model or tool runs."""

import json

import pytest

import ptc_notebook as ptc
from ptc_notebook.interop import export

TOOLS = None  # Import the list of your tools here.


@pytest.fixture
def version(tmp_path):
    path = tmp_path / "version.json"
    path.write_text(VERSION, encoding="utf-8")
    return ptc.load(path)


@pytest.mark.skipif(TOOLS is None, reason="TOOLS is not set.")
def test_the_tools_still_take_the_arguments_that_were_evaluated(version):
    version.apply(TOOLS)


def test_the_model_is_still_sent_what_was_evaluated(version):
    assert json.loads(export(version, "request")) == json.loads(REQUEST)


VERSION = {version}

REQUEST = {request}
'''


def _file_of(version: Version, job: ExportJob) -> str:
    with tempfile.TemporaryDirectory() as folder:
        version.save(path := Path(folder, "version.json"))
        document = json.loads(path.read_bytes())
    return json.dumps(job.secrets.hide_in(document), indent=2, ensure_ascii=False) + "\n"


def version_test(version: Version, job: ExportJob) -> str:
    texts = {"version": _file_of(version, job), "request": first_request(job)}
    return _TEST.format(**{name: literals.json_text(text) for name, text in texts.items()})


def version_notebook(version: Version, job: ExportJob) -> str:
    tools = notebooks.tool_section(job)
    ask = notebooks.fenced("%%ptc_run --version version --model YOUR_MODEL\nYOUR PROMPT", "text")
    needs = "" if job.tools else "Define its tools with `%%ptc_tool` first. "
    return notebooks.written(
        f"Version {version.number}",
        notebooks.loading("VERSION", "version", _file_of(version, job)),
        code("print(version.instructions)\nversion.tools"),
        *tools,
        markdown(f"## Ask\n\n{needs}This cell would ask a model, and run the tools:\n\n{ask}"),
    )
