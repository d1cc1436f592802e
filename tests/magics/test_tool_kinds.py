CELL = """%%ptc_tool
def run(command: str):
    return command

@ptc.custom_tool
def shout(text):
    return text.upper()

shell = ptc.shell_tool(run, needs_approval=True)
"""


def test_an_executor_does_not_become_an_ungated_tool(notebook):
    card = notebook.run(CELL).text
    assert card.startswith("2 tools")
    assert "shell: programmatic, shell, writes, needs approval" in card
    assert "Output: HI" in notebook.run('%%ptc_js\ntext(await tools.shout("hi"))').text
