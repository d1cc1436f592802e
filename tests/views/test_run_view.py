import json
import re
from html.parser import HTMLParser
from types import SimpleNamespace

import pytest

from ptc_notebook.record import events as ev
from ptc_notebook.record.endings import abandoned
from ptc_notebook.record.errors import Failure
from ptc_notebook.record.items import assistant_message
from ptc_notebook.record.setup import ModelInfo
from ptc_notebook.record.usage import Tokens
from ptc_notebook.views.live import Frames
from ptc_notebook.views.palette import PALETTE
from ptc_notebook.views.run_view import run_html
from ptc_notebook.views.text import account
from tests.views.records import ask, begin, call, end

MARKUP = '</div><script>alert(1)</script><img src="https://example.com/x.png">'
PIXEL = "data:image/gif;base64,R0lGODlhAQABAAAAACw="


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.pieces = [], []
        self.feed(html)
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.pieces.append(data)


def both(record, findings=()):
    return Parsed(run_html(record, findings)).text, account(record, findings)


def test_a_run_shows_calls_by_line_and_the_bytes_on_each_side():
    record = begin()
    call(record, "list_skus", {"warehouse": "east"}, "x" * 1998, line=1)
    call(record, "get_stock", {"sku": "dock"}, "x" * 478)
    call(record, "get_stock", {"sku": "lamp"}, {"error": "no lamp!"}, status="error")
    shown, text = both(end(record, "12345"))
    assert re.search(r"1 call 2 const rows .* 2 calls 1 failed 3 text", shown)
    assert "Tools returned 2.5 kB Model saw 5 B" in shown
    assert "get_stock (line 2): 2 calls, 1 error" in text
    assert "Tools returned 2.5 kB; the model saw 5 B." in text


def test_bars_are_placed_by_when_each_call_ran():
    record = begin()
    call(record, "list_skus", {}, [], at=1, took=1)
    call(record, "get_stock", {}, [], at=2, took=3)
    bars = re.findall(r"margin-left:([\d.]+)%;width:([\d.]+)%", run_html(end(record)))
    assert bars == [("0.0", "25.0"), ("25.0", "75.0")]


def test_the_text_does_not_depend_on_times_or_the_order_of_calls():
    def text(skus, took):
        record = begin()
        for sku in skus:
            call(record, "get_stock", {"sku": sku}, {"error": sku}, status="error", took=took)
        return account(end(record))

    assert text("abcde", 0.1) == text("edcba", 7)


def test_whatever_a_user_tool_or_model_wrote_stays_text():
    record = begin(f"text('{MARKUP}')", prompt=MARKUP, model=ModelInfo(name=MARKUP))
    call(record, MARKUP, {MARKUP: MARKUP}, MARKUP, status="error", detail=MARKUP, printed=MARKUP)
    record.apply(ev.CallHeld(at=0, call_id=ask(record, MARKUP, MARKUP), reason="approval"))
    answer = f"{MARKUP}\n\n![x](https://example.com/x.png) [y](javascript:alert(1))"
    end(record, MARKUP, answer=answer, images=["https://example.com/x.png"])
    finding = SimpleNamespace(code=MARKUP, line=1, message=f"`{MARKUP}`")
    failed = end(begin(), error=Failure("exception", MARKUP, 1))
    for html in (run_html(record, [finding]), run_html(record, most_bytes=None), run_html(failed)):
        parsed = Parsed(html)
        assert MARKUP in parsed.text
        assert not {"script", "img", "style"} & {tag for tag, _ in parsed.tags}
        assert not any("javascript" in attributes.get("href", "") for _, attributes in parsed.tags)
        assert html.count("<div") == html.count("</div>")


def test_the_text_holds_no_terminal_control_or_half_character():
    text = account(end(begin(), answer="\x1b[2Jgone\ud83d"))
    assert "Answer: \\x1b[2Jgone\ufffd" in text


@pytest.mark.parametrize("filler", ['"<&', "😀", "a;1\n"])
def test_a_huge_run_stays_under_500_kb_and_keeps_its_failure_in_sight(filler):
    record = begin(filler * 60_000, prompt=filler * 100_000)
    for number in range(10_000):
        large = filler * (2000 if number < 200 else 1)
        call(record, "get_stock", {"sku": large}, large, printed=large)
    call(record, "get_stock", {"sku": "the-last"}, {"error": "gone"}, status="error")
    end(record, filler * 300_000, answer=filler * 100_000, images=[PIXEL + "A" * 100_000] * 9)
    html, text = run_html(record), account(record)
    assert len(json.dumps({"text/html": html, "text/plain": text}, ensure_ascii=False).encode()) < 500_000
    assert len(text) < 10_000
    assert "10,001 calls" in html
    assert "the-last" in html


def test_an_error_far_down_a_long_program_is_shown_on_its_line():
    code = "\n".join(f"step{number}();" for number in range(1, 1001))
    for shown in both(end(begin(code), "", error=Failure("exception", "It broke", 900))):
        assert "step900()" in shown
        assert "step500()" not in shown
        assert "line 900" in shown


def test_a_paused_run_shows_what_waits_and_why():
    record = begin()
    record.apply(ev.CallHeld(at=0, call_id=ask(record, "reorder", {"sku": "dock"}), reason="repeat"))
    for shown in both(end(record, status="paused")):
        assert "paused" in shown
        assert re.search('sku"?:? ?"dock"', shown)
        assert "repeat a write" in shown


@pytest.mark.parametrize(
    ("setup", "words"),
    [
        ({"model": ModelInfo(name="s", scripted=True)}, "scripted model"),
        ({"model": ModelInfo(name="s", scripted=True), "route": "hosted"}, "scripted, not OpenAI's runtime"),
        ({"cassette": "tape.json", "cassette_mode": "play"}, "no request went to the model"),
        ({"mode": "replay"}, "no model and no tool ran"),
        ({"mode": "execute"}, "no model"),
    ],
)
def test_a_run_says_what_was_not_real(setup, words):
    assert all(words in shown for shown in both(end(begin(**setup))))


def test_a_write_played_from_a_cassette_is_marked_as_not_run():
    record = begin(cassette="tape.json", cassette_mode="play")
    call(record, "reorder", {"sku": "dock"}, "ordered", played=True)
    assert all("not run" in shown for shown in both(end(record)))


def test_a_hosted_program_shows_its_requests_and_reported_tokens():
    record = begin(route="hosted")
    for _ in range(3):
        record.apply(ev.TurnFinished(at=0, tokens=Tokens(total_tokens=500, cost=0.01)))
    shown, text = both(end(record))
    assert "hosted · 4 requests" in shown
    assert "Program: completed, 4 requests" in text
    assert "1,500 tokens · about $0.03" in shown


def test_direct_calls_are_not_shown_as_reduced():
    record = begin(None, route="direct")
    call(record, "get_stock", {"sku": "dock"}, "x" * 98)
    shown, text = both(end(record))
    assert "all 100 B go to the model" in shown
    assert "Direct calls: 100 B returned" in text


def test_an_inline_image_is_shown():
    tags = Parsed(run_html(end(begin(), "", images=[PIXEL]))).tags
    assert [attributes["src"] for tag, attributes in tags if tag == "img"] == [PIXEL]


def test_a_program_written_as_text_suggests_the_text_mode():
    assert all('programs="text"' in shown for shown in both(end(begin(None), answer="```js\ntext(1)\n```")))


def test_the_live_view_shows_what_is_being_written():
    record = begin(None)
    record.apply(ev.TurnStarted(at=0))
    assert "Waiting for the model" in Frames().next(record, 1)["waiting"]
    record.apply(ev.Delta(at=0, part="answer", text="Let me look"))
    record.apply(ev.Delta(at=0, part="program", text="const sk"))
    frame = Frames().next(record, 1)
    assert frame["answer"][0]["children"] == ["Let me look"]
    assert "".join(text for _, text in frame["draft"]["lines"][0]["tokens"]) == "const sk"


def test_the_live_view_counts_the_wait_and_each_retry():
    record = begin(None)
    record.apply(ev.TurnStarted(at=2))
    assert Frames().next(record, 9)["waiting"] == "Waiting for the model: 7 s."
    for at in (10, 14):
        record.apply(ev.Retry(at=at, wait=4, error=Failure("model", "429: slow down")))
    assert Frames().next(record, 15)["waiting"].endswith("13 s. Retry 2 in 3 s. 429: slow down")
    assert "Retry 2 is under way" in Frames().next(record, 19)["waiting"]


def test_the_live_view_sends_the_newest_calls_first_and_each_state_of_a_call_once():
    record, frames = begin(), Frames()
    for number in range(500):
        call(record, "get_stock", {"n": number}, 1)
    queued = [ask(record, "get_stock", {"n": number}) for number in range(500, 600)]

    def sent():
        return [row["number"] for row in frames.next(record, 1)["steps"][0]["calls"]]

    first, step = sent(), Frames().next(record, 1)["steps"][0]
    assert (step["done"], step["total"]) == (500, 600)
    assert 500 in first
    assert 1 not in first
    assert sorted(first + [number for _ in range(9) for number in sent()]) == list(range(1, 601))
    record.apply(ev.CallRunning(at=1, call_id=queued[0]))
    assert sent() == [501]


def test_calls_are_numbered_with_failures_first_and_a_page_holds_each_whole():
    record = begin()
    for number in range(1, 301):
        status = "error" if number == 250 else "ok"
        call(record, "get_stock", {"n": number}, f"{'x' * 1500} end of {number}.", status=status)
    shown, whole = Parsed(run_html(end(record))).text, run_html(record, most_bytes=None)
    assert re.findall(r"(\d+) get_stock n=(\d+)", shown)[:3] == [("250", "250"), ("1", "1"), ("2", "2")]
    assert "180 more calls left out" in shown
    assert all(f"end of {number}." in whole for number in range(1, 301))


def test_each_of_twenty_waiting_calls_is_shown_to_its_last_argument():
    record = begin()
    for number in range(20):
        arguments = {"memo": "x" * (15_000 if number == 17 else 5) + "END", "amount": 9000 + number}
        record.apply(ev.CallHeld(at=0, call_id=ask(record, "reorder", arguments), reason="approval"))
    shown = Parsed(run_html(end(record, status="paused"))).text
    assert all(f'END" amount {9000 + number}' in shown for number in range(20))


def test_a_write_that_was_cut_off_is_said_to_have_perhaps_happened():
    record = begin()
    record.apply(ev.CallHeld(at=0, call_id=ask(record, "reorder", {}), reason="unknown"))
    assert all("may already have happened" in shown for shown in both(end(record, status="paused")))


def test_a_call_that_never_started_is_not_shown_as_rejected():
    record = begin()
    ask(record, "get_stock", {})
    record.apply(abandoned(record.calls[0], 0))
    html = run_html(end(record, status="interrupted"))
    assert "1 not started" in html
    assert "rejected" not in html
    assert PALETTE["red"] not in html


@pytest.mark.parametrize(("result", "marked"), [({"error": "no", "code": 4}, True), ({"error": None}, False)])
def test_a_result_that_is_an_error_is_marked(result, marked):
    record = begin()
    call(record, "get_stock", {}, result)
    assert ("1 returned an error" in run_html(end(record))) is marked


def test_a_reply_that_was_cut_off_is_marked():
    record, error = begin(None), Failure("model", "It ran out of tokens.", cut_off=True)
    record.apply(ev.TurnFinished(at=0, items=(assistant_message("The total is 12"),), error=error))
    assert "The total is 12 cut off here" in Parsed(run_html(end(record, error=error))).text


def test_a_prompt_of_messages_shows_each_role_and_fetches_no_picture():
    picture = {"type": "input_image", "image_url": "https://example.com/x.png"}
    asked = {"role": "user", "content": [{"type": "input_text", "text": "And this?"}, picture]}
    html = run_html(end(begin(None, messages=({"role": "assistant", "content": "Hello."}, asked))))
    assert "assistant: Hello. user: And this? [image]" in Parsed(html).text
    assert "example.com" not in html
