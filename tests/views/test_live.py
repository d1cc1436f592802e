import queue
from types import SimpleNamespace

import ptc_notebook as ptc
from ptc_notebook.views.live import LiveView


def test_the_id_is_in_the_saved_output_before_the_live_view_shows_it():
    painted = queue.SimpleQueue()
    first = []

    def wait():
        first.append(painted.get(timeout=60))

    with LiveView(SimpleNamespace(draw=painted.put), painted.put) as live:
        run = ptc.execute("await tools.wait()", tools=[wait], on_event=live)
    assert isinstance(first[0], str) and run.id in first[0]
