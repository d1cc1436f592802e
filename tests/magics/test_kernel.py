"""A real kernel shows widgets, as the shell of the other tests does not. This also runs on ipywidgets 7."""

import sys

import pytest
from jupyter_client import KernelManager

WIDGET = "application/vnd.jupyter.widget-view+json"


@pytest.fixture
def client(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    manager = KernelManager()
    manager.kernel_spec.argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    manager.start_kernel()
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(timeout=120)
    yield client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def run(client, cell):
    """Return the content of each message that the cell sent."""
    messages = []
    client.execute_interactive(cell, output_hook=messages.append, stop_on_error=False, timeout=120)
    return [message["content"] for message in messages]


def widgets(contents):
    return [content["data"][WIDGET]["model_id"] for content in contents if WIDGET in content.get("data", ())]


def test_a_paused_cell_shows_a_widget_whose_click_finishes_the_run(client):
    run(client, "%load_ext ptc_notebook\npaid = []")
    run(client, "%%ptc_tool --approve --callers programmatic\ndef pay(cents: int): paid.append(cents)")
    _live, buttons = widgets(run(client, "%%ptc_js -o held\nawait tools.pay({ cents: 5 }); text('done')"))
    (call_id,) = (c["text"] for c in run(client, "print(held.pending[0].id, end='')") if "text" in c)
    request = {"id": "1", "kind": "decide", "given": {"decisions": {call_id: True}}}
    click = {"comm_id": buttons, "data": {"method": "custom", "content": request}}
    client.shell_channel.send(client.session.msg("comm_msg", click))
    shown = run(client, "%ptc_inspect held\nprint(held.output, paid, end='')")
    assert len(widgets(shown)) == 1
    assert [content["text"] for content in shown if "text" in content] == ["done [5]"]


def test_a_cell_of_python_that_is_run_again_holds_the_writes_of_its_unfinished_run(client, ptc_home):
    set_up = "import ptc_notebook as ptc\npaid = []\ndef order(item: str): paid.append(item)\n"
    run(
        client,
        set_up + "pay = ptc.tool(order, name='pay', needs_approval=True, allowed_callers=['programmatic'])",
    )
    cell = """\
code = "await tools.order({item: 'A'}); await tools.pay({item: 'B'})"
runs = [ptc.execute(code, tools=[order, pay]) for _ in range(2)] + [ptc.execute("text(1)")]
print([call.reason for run in runs for call in run.pending], paid, end="")"""
    printed = ["".join(content.get("text", "") for content in run(client, cell)) for _ in range(2)]
    assert printed == ["['approval', 'approval'] ['A', 'A']", "['repeat', 'repeat'] ['A', 'A']"]
    assert list(ptc_home.iterdir()) == []
