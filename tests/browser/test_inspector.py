from playwright.sync_api import expect

TOOL = """%%ptc_tool
def stock(sku: str):
    calls.append(sku)
    return {"sku": sku, "available_units": {"lamp": 3, "dock": 22}[sku]}"""
PROGRAM = """const lamp = await tools.stock({ sku: "lamp" });
const dock = await tools.stock({ sku: "dock" });
text(`total ${lamp.available_units + dock.units}`);"""


def test_a_program_and_a_result_are_edited_and_replayed(lab):
    lab.open("%load_ext ptc_notebook\ncalls = []", TOOL, f"%%ptc_js\n{PROGRAM}", "%ptc_inspect", "calls")
    lab.run_all()
    inspector = lab.output(3).locator(".ptc-inspector")
    output = inspector.locator(".ptc-output")
    expect(output).to_have_text("total NaN")

    inspector.locator(".ptc-code textarea").fill(PROGRAM.replace("dock.units", "dock.available_units"))
    inspector.get_by_role("button", name="Replay").click()
    expect(output).to_have_text("total 25")

    inspector.locator(".ptc-lines select").select_option(index=2)
    expect(inspector.locator(".ptc-calls option")).to_have_count(1)
    expect(inspector.locator(".ptc-result textarea")).to_have_value(
        '{\n  "available_units": 22,\n  "sku": "dock"\n}'
    )
    inspector.locator(".ptc-result textarea").fill('{"available_units": 100}')
    inspector.get_by_role("button", name="Replay").click()
    expect(output).to_have_text("total 103")

    lab.run(4)
    expect(lab.cell(4).locator(".jp-InputPrompt")).to_have_text("[6]:")
    expect(lab.output(4)).to_contain_text("['lamp', 'dock']")


def test_the_inspector_can_be_the_default_view(lab):
    lab.open("%load_ext ptc_notebook\n%config PTC.view = 'inspector'", "%%ptc_js\ntext(6 * 7)")
    lab.run_all()
    expect(lab.output(1).locator(".ptc-inspector .ptc-output")).to_have_text("42")
