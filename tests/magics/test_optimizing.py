import ptc_notebook as ptc

SET_UP = """
cases = [ptc.Case(f"Question {n}?", "dock") for n in range(13)]
def reply(body):
    if body["model"] == "reflector":
        return "```\\nName the SKU.\\n```"
    return "The dock." if "Name the SKU" in str(body) else "That one."
server.fallback = reply
model, reflector = server.model(), server.model("reflector")
"""


def test_the_search_starts_from_the_latest_version_and_changes_nothing(notebook, server):
    notebook.shell.user_ns["server"] = server
    notebook.run(SET_UP)
    flags = "stock --cases cases --model model --route direct"
    notebook.run(f"%%ptc_eval {flags}\nBe brief.")
    assert isinstance(notebook.attempt(f"%ptc_optimize {flags}").error, ptc.ConfigError)
    cell = notebook.run(f"%ptc_optimize {flags} --reflection-model reflector --budget 50000tokens")
    assert "better" in cell.text and "Be brief." in str(server.requests[13])
    assert notebook["optimized.instructions"] == "Name the SKU."
    assert notebook["optimized.report.paid.requests"] == 1 + 13  # The original's trials were kept.
    assert ").instructions" in cell.displayed[-1]["text/html"]
    notebook.run(f"%%ptc_eval {flags}\nBe brief.")
    assert len(notebook["report.versions"]) == 1
