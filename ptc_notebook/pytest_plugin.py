"""Give each pytest test a cassette, so that a test of an agent runs with no model and no key.

pytest imports it in every project where the package is installed, so it imports nothing of the package.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

_MISSING = "This test has no cassette"
_LONGEST_NAME = 120
_PASSED = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("ptc_notebook").addoption(
        "--ptc-update",
        action="store_true",
        help="Record the cassettes of the selected tests afresh, with the real model and real writes.",
    )


@pytest.fixture
def ptc_cassette(request: pytest.FixtureRequest) -> Iterator[Path]:
    """Give a path for `ptc.run(..., cassette=)`, beside the test and named after it.

    The test fails if the file is missing. With `--ptc-update`, the run records it afresh.
    """
    path = request.path.with_name(_file_name(request.path.stem, request.node.nodeid.partition("::")[2]))
    if not request.config.getoption("--ptc-update"):
        if not path.exists():
            fix = "Record it with `pytest --ptc-update`, and commit the file."
            pytest.fail(f"{_MISSING}: {path.name} is not beside it. {fix}", pytrace=False)
        yield path
        return
    earlier = path.with_name(f"{path.name}.earlier")
    if path.exists():
        path.replace(earlier)
    yield path
    # A wrong key, or a test that now fails, must not cost the user a good recording.
    if earlier.exists() and not (path.exists() and request.node.stash.get(_PASSED, False)):
        earlier.replace(path)
    earlier.unlink(missing_ok=True)


def _file_name(module: str, test: str) -> str:
    """A parameter can hold any text, and two names must differ even where a file system ignores case."""
    function, _, parameters = test.partition("[")
    name = f"{module}.{function.replace('::', '.')}"
    if parameters:
        name += "-" + re.sub(r"[^A-Za-z0-9_.-]+", "_", parameters[:-1])
    if len(name) > _LONGEST_NAME or (parameters and not re.fullmatch(r"[a-z0-9_.-]+\]", parameters)):
        name = f"{name[:_LONGEST_NAME]}-{hashlib.sha256(ascii(test).encode()).hexdigest()[:8]}"
    return f"{name}.json"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.when == "call":
        item.stash[_PASSED] = report.passed


@pytest.hookimpl(tryfirst=True)
def pytest_report_teststatus(report: pytest.TestReport) -> tuple[str, str, str] | None:
    """The fixture stops a test before another fixture can call a model. That counts as a failure."""
    is_ours = report.failed and report.when == "setup" and report.longreprtext.startswith(_MISSING)
    return ("failed", "F", "FAILED") if is_ours else None
