"""A credential in a log's errors reaches no view, file or export."""

import json

import pytest

from ptc_notebook import interop

KEY = "8f3a1c9e77d2"
REFUSED = f"Client error '401 Unauthorized' for url 'https://shop.example/stock?sku=dock&api_key={KEY}'"


def log_with(result, answer="It is down."):
    call = {"id": "c1", "type": "function", "function": {"name": "get_stock", "arguments": "{}"}}
    return [
        {"role": "user", "content": "How many docks?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": result},
        {"role": "assistant", "content": answer},
    ]


@pytest.mark.parametrize(
    ("result", "errors"),
    [
        (json.dumps({"error": REFUSED}), None),
        (json.dumps({"ok": False, "error": {"message": REFUSED}}), None),
        (REFUSED, None),
        (f"Oops: GET /stock?sku=dock&api_key={KEY}", "Oops"),
    ],
)
def test_a_key_in_a_failed_result_is_hidden_wherever_the_log_repeats_it(tmp_path, result, errors):
    log = log_with(result, f"The key {KEY} was refused.")
    for run in (interop.import_run(log, errors=errors), *interop.import_runs([log], errors=errors)):
        run.save(tmp_path / "run.json")
        assert "sku=dock&api_key=[redacted]" in str(run.calls[0].result)
        assert run.answer == "The key [redacted] was refused."
        assert KEY not in (tmp_path / "run.json").read_text() + run.to_html()


def test_a_key_in_the_error_of_a_request_is_hidden():
    exchange = {"request": {"model": "m", "messages": log_with("3")[:1]}, "error": {"message": REFUSED}}
    assert "api_key=[redacted]" in interop.import_run(exchange).error.message


def test_a_result_that_is_no_error_is_the_users_own():
    link = f"https://shop.example/report?sig={KEY}"
    assert (
        interop.import_run(log_with(json.dumps({"error": None, "link": link}))).calls[0].result["link"]
        == link
    )
