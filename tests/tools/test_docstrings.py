import functools
import re
import shutil
from pathlib import Path

import pytest

import ptc_notebook as ptc
from tests.support.errors import refused
from tests.tools.documented import TOOLS, add_up, compare, get_stock, model


def documented(text, **options):
    def find(sku: str, limit=5, **filters): ...

    find.__doc__ = text
    tool = ptc.tool(find, **options)
    return tool.description, {
        name: field.get("description") for name, field in tool.parameters["properties"].items()
    }


def test_all_but_the_parameters_stays_in_the_description():
    assert ptc.tool(get_stock).description == (
        "Units on hand.\n\nStock in transit is left out.\n\n"
        "Returns:\n    units: The count.\n    site: The warehouse.\n\nNotes:\n    Counts are taken nightly."
    )


@pytest.mark.parametrize(
    "text",
    [
        "Finds.\nArgs:\n  sku: The code,\n    in capitals.\n  limit (int): At most.\n"
        "  colour: A filter.\nSlow.",
        "Args:\n    sku: The code,\n        in capitals.\n    limit (int): At most.\n    colour: A filter.",
        "Finds.\n\nArgs:\n    sku (str): The code,\n        in capitals.\n    no colon here\n\n"
        "Keyword Args:\n    limit (int): At most.\n    **filters: Any column.\n\n"
        "Raises:\n    KeyError: If gone.",
        "Finds.\n\nParameters\n----------\nsku: str\n    The code,\n    in capitals.\nlimit : int, optional\n"
        "    At most.\n\nsku must exist.\n\nSee Also\n--------\nlist_all : Everything.",
        "Finds.\n\n:param sku: The code,\n    in capitals.\n:param limit: At most.\n:type limit: int\n"
        ":param gone: Unused.\n\nSlow.\n\n:raises KeyError: If gone.\n:rtype: list",
        "Finds.\n\n@param sku: The code,\n    in capitals.\n@param limit: At most.\n"
        "@type limit: int\n@return: Rows.",
    ],
)
def test_no_word_is_lost(text):
    description, fields = documented(text)
    assert (" ".join(fields["sku"].split()), fields["limit"]) == ("The code, in capitals.", "At most. (int)")
    markup = {"Args", "Keyword", "Parameters", "param", "type", "str", "optional", *fields}
    assert set(re.findall(r"\w+", text)) - markup <= set(
        re.findall(r"\w+", f"{description} {fields}".replace("\\n", " "))
    )
    assert "capitals" not in description


def test_a_callable_object_has_the_docstrings_of_its_class_and_its_call():
    class Order:
        """The shop's order desk."""

        def __call__(self, sku: str, site: str):
            """Orders one.

            Args:
                sku: What to order.
            """

    for tool in ptc.tool(Order()), ptc.tool(functools.partial(Order(), site="Oslo")):
        assert tool.description == "The shop's order desk.\n\nOrders one."
        assert tool.parameters["properties"]["sku"]["description"] == "What to order."


@pytest.fixture
def released(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "saved/1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_a_released_cassette_still_plays(released):
    assert "nightly" not in Path("cassette.json").read_text()
    assert ptc.run("Count.", tools=TOOLS, cassette="cassette.json").answer == "3"


@pytest.mark.parametrize(
    "edit",
    [
        {"description": "Units on hand. Ask first."},
        {"description": ptc.tool(get_stock).description + " Ask first."},
        {"parameters": {"sku": "The product code, in capitals."}},
    ],
)
def test_a_released_cassette_still_notices_an_edit(released, edit):
    with refused("cassette-mismatch", "get_stock"):
        ptc.run("Count.", tools=[TOOLS[0].with_options(**edit), *TOOLS[1:]], cassette="cassette.json")


def test_a_new_cassette_notices_a_new_section(tmp_path):
    def noted(*amounts: float): ...

    noted.__doc__ = add_up.__doc__ + ":raises ValueError: Never."
    options = {"model": ptc.ScriptedModel("Done."), "route": "direct", "cassette": tmp_path / "new.json"}
    ptc.run("Add.", tools=[add_up], **options)
    with refused("cassette-mismatch", "description"):
        ptc.run("Add.", tools=[ptc.tool(noted, name="add_up")], **options)


def test_a_released_paused_run_still_resumes(released):
    assert ptc.load("paused.json").resume(True, tools=TOOLS, model=model("")).answer == "ordered dock"


def test_a_released_study_keeps_its_trials(released):
    report = compare(model("text('This would be wrong, if it ran.')"))
    assert (list(report.to_dataframe()["correct"]), report.paid.requests) == ([True, True], 0)
