from playwright.sync_api import expect

from tests.browser.lab import audit
from tests.support.server import KEY, Raw

PAGE = b"""<!DOCTYPE html><html><head><title>502 Bad Gateway</title><style>h1 { color: red }</style></head>
<body><h1>Bad Gateway</h1><img src=x onerror="document.title=1"><hr><center>nginx</center></body></html>"""


def test_a_proxys_502_is_shown_by_its_status_and_title_and_its_hint_tries_again(lab, server):
    headers = {"content-type": "text/html", "x-should-retry": "false"}
    server.will(Raw(PAGE, status=502, headers=headers), "It is back.")
    model = f"ptc.OpenAIModel('m', base_url={server.url!r}, api_key={KEY!r})"
    set_up = f"%load_ext ptc_notebook\nimport ptc_notebook as ptc\n%config PTC.model = {model}"
    lab.open(set_up, "%%ptc_run --route direct\nHello.", "")
    lab.run_all()
    expect(lab.output(1)).to_contain_text("RunError")
    view = lab.output(1).locator(".ptc-run")
    expect(view).to_contain_text("502 Bad Gateway")
    assert not any(raw in lab.output(1).inner_text() for raw in ("<", "color: red", "nginx"))
    audit(view, "static-502")

    lab.cell(2).locator(".cm-content").fill(view.locator("code", has_text="%ptc_resume").inner_text())
    lab.run(2)
    expect(lab.output(2).locator(".ptc-answer")).to_have_text("It is back.")
