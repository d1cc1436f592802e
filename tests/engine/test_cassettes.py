import pytest

import ptc_notebook as ptc
from tests.support import shop
from tests.support.errors import refused
from tests.support.server import KEY, call, error, message, program, program_output, run_program
from tests.support.shop import payer, stock

CODE = "text([await tools.stock({sku: 'dock'}), await tools.pay({order: 'A'}), Math.random(), Date.now()])"


@pytest.fixture
def go(server, tmp_path):
    """Runs with the cassette. The server has replies for one run only."""
    pay, paid = payer(writes=True)
    server.will(run_program(CODE), "Paid.")

    def go(prompt="Pay.", **options):
        defaults = {"tools": [stock, pay], "model": server.model(), "cassette": tmp_path / "tape.json"}
        return ptc.run(prompt, **defaults | options)

    go.paid = paid
    return go


def test_a_second_run_makes_no_request_and_no_write(go, server, tmp_path):
    first, second = go(), go()
    assert (second.answer, second.output) == ("Paid.", first.output)
    assert (len(server.requests), go.paid) == (2, ["A"])
    assert [call.played for call in second.calls] == [False, True]
    assert "cassette" in repr(second)
    assert KEY not in (tmp_path / "tape.json").read_text()


@pytest.mark.parametrize("model", ["test-model", None])
def test_playing_needs_no_key(go, model):
    go()
    assert go(model=model).answer == "Paid."


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"prompt": "Pay twice."}, "the prompt changed from `Pay.` to `Pay twice.`"),
        ({"tools": [stock]}, "the tool pay is missing"),
        ({"model": "other-model"}, "the model changed"),
        ({"settings": {"temperature": 1}}, "the settings changed"),
    ],
)
def test_a_changed_set_up_says_what_changed_and_how_to_record_again(go, server, change, said):
    go()
    with refused("cassette-mismatch", said, "delete the file"):
        go(**change)
    assert len(server.requests) == 2


def test_a_changed_result_is_named(go, server, monkeypatch):
    go()
    monkeypatch.setitem(shop.SHELVES, "dock", 23)
    run = go()
    assert (run.error.kind, len(server.requests), go.paid) == ("replay", 2, ["A"])
    assert 'the result of stock({"sku":"dock"}) changed' in run.error.message


def test_a_hosted_run_with_an_approval_plays_again(server, tmp_path):
    pay, paid = payer(needs_approval=True)
    server.will(
        [program("1"), call("pay", {"order": "A"}, program="call_p")],
        [program_output("ok"), message("Paid.")],
    )
    for _ in range(2):
        paused = ptc.run(
            "Pay.", tools=[pay], model=server.model(), route="hosted", cassette=tmp_path / "t.json"
        )
        assert paused.resume(True).answer == "Paid."
    assert (len(server.requests), paid) == (2, ["A"])


def test_a_file_that_is_not_a_cassette_is_left_alone(go, server, tmp_path):
    (tmp_path / "tape.json").write_text("{}")
    with refused("not-a-saved-run", "tape.json"):
        go()
    assert ((tmp_path / "tape.json").read_text(), server.requests) == ("{}", [])


def test_a_recording_that_a_failed_request_cut_short_goes_on_in_the_next_run(server, tmp_path):
    pay, paid = payer(writes=True)
    second = run_program("text(await tools.pay({order: 'B'}))")
    server.will(run_program(CODE), error(401), error(401), second, "Paid.")
    options = {"tools": [stock, pay], "model": server.model(), "cassette": tmp_path / "tape.json"}
    runs = [ptc.run("Pay.", **options) for _ in range(4)]
    assert [run.answer for run in runs] == [None, None, "Paid.", "Paid."]
    assert [run.record.setup.cassette_mode for run in runs] == ["record", "extend", "extend", "play"]
    assert (len(server.requests), paid) == (5, ["A", "B"])
