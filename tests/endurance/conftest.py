"""Every test here ends with the same two checks: the next program runs, and no process is left behind."""

import psutil
import pytest

import ptc_notebook as ptc
from ptc_notebook.sandbox import pool


@pytest.fixture(autouse=True)
def nothing_is_left_behind():
    before = set(psutil.Process().children())
    yield
    after = ptc.execute("text(await tools.double({n: 21}))", tools=[double])
    assert (after.status, after.output) == ("completed", "42")
    assert not pool._busy
    new = {child.pid for child in set(psutil.Process().children()) - before}
    assert new <= {worker.pid for worker in pool._idle}


def double(n: int) -> int:
    return 2 * n
