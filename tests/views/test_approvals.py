import ipywidgets

from ptc_notebook.record import events as ev
from ptc_notebook.views.approvals import Approvals
from tests.views.records import ask, begin


def hold(record, *skus):
    ids = [ask(record, "reorder", {"sku": sku}) for sku in skus]
    for call_id in ids:
        record.apply(ev.CallHeld(at=0, call_id=call_id, reason="approval"))
    return ids


def buttons(widget, description):
    if isinstance(widget, ipywidgets.Button):
        return [widget] if widget.description == description else []
    return [found for child in getattr(widget, "children", ()) for found in buttons(child, description)]


def test_a_call_is_decided_once_however_often_its_buttons_are_clicked():
    record, decisions = begin(), []
    (only,) = hold(record, "dock")
    panel = Approvals(record, decisions.append)
    for description in ("Approve", "Approve", "Reject"):
        buttons(panel.widget, description)[0].click()
    assert decisions == [{only: True}]


def test_approve_all_covers_neither_a_decided_call_nor_a_later_one():
    record, decisions = begin(), []
    first, *others = hold(record, *range(30))
    panel = Approvals(record, decisions.append)
    buttons(panel.widget, "Reject")[0].click()
    hold(record, "later")
    panel.update(record)
    buttons(panel.widget, "Approve all")[0].click()
    assert decisions == [{first: False}, dict.fromkeys(others, True)]


def test_a_later_call_does_not_take_the_place_of_a_clicked_button():
    record = begin()
    hold(record, "dock")
    panel = Approvals(record, lambda decisions: None)
    buttons(panel.widget, "Approve")[0].click()
    hold(record, "lamp")
    panel.update(record)
    assert [button.disabled for button in buttons(panel.widget, "Approve")] == [True, False]
