import csv
import io
import json
import re
import warnings

import pandas
import polars
import pytest

import ptc_notebook as ptc
from ptc_notebook.analysis.matching import contains
from ptc_notebook.studies.cases.tables import cases_from
from ptc_notebook.studies.grading.graders import grade_answer

CLEAN = [
    ptc.Case("Which agent, in Zürich?", expect="007", evidence=["dock", "22"], group="one call"),
    ptc.Case('Say "how"\nmany', expect=["1.5", "x"], faults={"get_stock": "error"}, name="two"),
]
CSV = (
    "prompt,expect,evidence,faults,name,group\n"
    '"Which agent, in Zürich?",007,dock|22,,,one call\n'
    '"Say ""how""\nmany","[""1.5"", ""x""]",,get_stock:error,two,\n'
)
ROWS = [
    {"prompt": CLEAN[0].prompt, "expect": "007", "evidence": ["dock", 22], "group": "one call"},
    {"prompt": CLEAN[1].prompt, "expect": [1.5, "x"], "faults": {"get_stock": "error"}, "name": "two"},
]


def read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return cases_from(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        "Cases for March,,,,,\n\n" + CSV + ",,,,,\n\n",
        CSV.replace("prompt,expect", " Prompt , Expected ").replace("group\n", "group,owner,\n"),
        "sep=;\nprompt;expect;evidence;faults;name;group\nWhich agent, in Zürich?;007;dock|22;;;one call\n"
        '"Say ""how""\nmany";[\'1.5\', \'x\'];;get_stock;two\n',
    ],
    ids=["clean", "excel", "old mac", "title and empty rows", "other headers", "semicolons"],
)
def test_a_csv_as_a_spreadsheet_saves_it_gives_the_same_cases(tmp_path, text):
    assert read(tmp_path, "cases.csv", text) == CLEAN


def test_json_lines_and_frames_give_the_same_cases(tmp_path):
    assert read(tmp_path, "c.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS))) == CLEAN
    assert cases_from(pandas.DataFrame(ROWS)) == CLEAN
    assert cases_from(polars.DataFrame({"prompt": ["a", "b"], "expect": ["007", None]})) == [
        ptc.Case("a", "007"),
        ptc.Case("b"),
    ]


def test_a_column_of_whole_numbers_with_a_gap_is_not_read_as_decimals():
    frame = pandas.DataFrame({"prompt": ["a", "b", "c"], "expect": [22, None, 0]})
    assert [case.expect for case in cases_from(frame)] == [("22",), (), ("0",)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.csv", "prompt,expect\n", "There are no cases in"),
        ("c.csv", "ask,expect\na,b\n", "no column called prompt"),
        ("c.csv", "prompt,expcet\na,b\n", "`expcet` is not a field of a case. Call it `expect`"),
        ("c.csv", "prompt,expect\na,b\nOne, two,3\n", "line 3, has more cells than the header"),
        ("c.csv", 'prompt,expect\n"a,b\nc,d\n', "line 2, is not CSV"),
        ("c.csv", "prompt,expect\n,b\n", "line 2: The prompt is missing"),
        ("c.csv", "prompt,expect,expect\na,b,c\n", "two columns called expect"),
        ("c.csv", "prompt\nZürich\n".encode("cp1252"), "not in UTF-8"),
        ("c.csv", "prompt,faults\na,get_stock:eror\n", "Did you mean error"),
        ("c.jsonl", '{"prompt": "a"}\n{"prompt": \n', "line 2, is not JSON"),
        (
            "c.jsonl",
            '{"prompt": "a", "expect": {"b": 1}}',
            "line 1: A case's expect must be text or a number",
        ),
        ("c.xlsx", b"PK", "is not a .csv, .tsv or .jsonl file"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, name, content, message):
    with pytest.raises(ptc.ConfigError, match=message):
        read(tmp_path, name, content)


def test_an_expectation_that_every_answer_would_meet_is_refused():
    with pytest.raises(ptc.ConfigError, match="expect is empty text"):
        ptc.Case("a", expect=["dock", " "])


@pytest.mark.parametrize(
    "cell", ["1.23457E+14", "1234,5", "0,125", "1.234,5", "12\xa0000", "(3100.25)", "31-", "12.000", "1,234"]
)
def test_a_number_that_a_spreadsheet_reformatted_is_refused_unless_it_is_meant(tmp_path, cell):
    with pytest.raises(ptc.ConfigError, match=f"line 2: {re.escape(cell)} in the column expect"):
        read(tmp_path, "c.csv", f"prompt;expect\na;{cell}\n")
    assert read(tmp_path, "c.csv", f'prompt;expect\na;["{cell}"]\n') == [ptc.Case("a", cell)]


@pytest.mark.parametrize("cell", ["1,234", "1,234.5", "12.000", "2024-03-15", "555 123", "4E21"])
def test_other_figures_stay_as_typed(tmp_path, cell):
    assert read(tmp_path, "c.csv", f'prompt,expect\na,"{cell}"\n') == [ptc.Case("a", cell)]


def test_a_frame_that_was_read_from_a_csv_gives_the_cases_of_that_file():
    assert cases_from(pandas.read_csv(io.StringIO(CSV), dtype=str)) == CLEAN
    assert cases_from(polars.read_csv(CSV.encode(), infer_schema_length=0)) == CLEAN


def test_a_long_prompt_is_read_and_the_limit_of_the_csv_module_is_put_back(tmp_path):
    limit = csv.field_size_limit()
    assert read(tmp_path, "c.csv", f"prompt,expect\n{'a' * 131_073},b\n") == [ptc.Case("a" * 131_073, "b")]
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize(
    "header",
    [
        "prompt,answer",
        "prompt,expected_answer",
        "Input,Expected Output",
        "query,groundTruth",
        "Questions,\n\nQuestion,Answer",
    ],
)
def test_columns_are_known_by_their_usual_names(tmp_path, header):
    assert read(tmp_path, "c.csv", f"{header}\na,b\n") == [ptc.Case("a", "b")]


def test_the_plainest_name_wins_over_another_for_the_same_field(tmp_path):
    assert read(tmp_path, "c.csv", "input,prompt,answer,expected\nx,a,y,b\n") == [ptc.Case("a", "b")]


def test_ignored_columns_are_named_only_if_nothing_is_graded(tmp_path):
    with pytest.warns(UserWarning, match="ignored: Solution, owner. If one holds"):
        read(tmp_path, "c.csv", "prompt,Solution,owner,group,\na,b,c,d,\n")
    with warnings.catch_warnings(action="error"):
        read(tmp_path, "c.csv", "prompt,expect,owner\na,b,c\n")
        read(tmp_path, "c.csv", "prompt\na\n")


@pytest.mark.parametrize(
    ("cell", "right", "wrong"),
    [
        ("$1,234.50", ["1234.5", "It is $1,234.50."], ["1,234", "-1234.5"]),
        ("-$5.00", ["-5"], ["5"]),
        ("12%", ["12 percent", "12", "0.12"], ["13%", "0.12%"]),
        ("9.50 €|dock", ["The dock is 9.5."], ["9.5"]),
        ('[""$5""]', ["$5.00"], ["5"]),
    ],
)
def test_money_and_percentages_are_read_as_numbers(tmp_path, cell, right, wrong):
    [case] = read(tmp_path, "c.csv", f'prompt,expect\na,"{cell}"\n')
    assert [answer for answer in right + wrong if grade_answer(case.expect, answer).correct] == right


def test_evidence_in_a_currency_is_looked_for_as_a_tool_gives_it():
    [case] = cases_from(pandas.DataFrame({"prompt": ["a"], "evidence": ["$1,234.50"]}))
    assert contains('{"total":1234.5}', *case.evidence)


@pytest.mark.parametrize(
    "cell", ["#REF!", "#N/A", "#DIV/0!", "#NAME?", "#####", "($5.00)", "12,5%", "1.234,50 €"]
)
def test_an_error_cell_or_an_unclear_amount_is_refused_with_its_line(tmp_path, cell):
    with pytest.raises(ptc.ConfigError, match=f"line 3: {re.escape(cell)} in the column Answer"):
        read(tmp_path, "c.csv", f'prompt,Answer\na,#1\nb,"{cell}"\n')


def test_a_prompt_may_be_messages_in_any_table(tmp_path):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Which?"}]
    frame = pandas.DataFrame({"messages": [messages], "expect": ["dock"]})
    for given in (
        cases_from(frame),
        read(tmp_path, "c.csv", frame.to_csv(index=False)),
        read(tmp_path, "c.jsonl", json.dumps({"prompt": messages, "ideal": "dock"})),
    ):
        assert given == [ptc.Case(messages, "dock")]


@pytest.mark.parametrize("depth", [1000, 10_000])
def test_a_case_that_is_nested_too_deep_is_refused(tmp_path, depth):
    deep = "[" * depth + "]" * depth
    for name, text in (
        ("c.jsonl", f'\n{{"prompt": "a", "expect": {deep}}}'),
        ("c.csv", f"prompt,expect\na,{deep}"),
    ):
        with pytest.raises(ptc.ConfigError, match=r"line 2: .*(limit of 1,024 levels|must be text)"):
            read(tmp_path, name, text)


def test_a_file_of_several_gigabytes_is_refused_unread(tmp_path):
    with (tmp_path / "c.csv").open("wb") as file:
        file.truncate(3 * 2**30)
    with pytest.raises(ptc.ConfigError, match="the limit for a file is 1,024 MB"):
        cases_from(tmp_path / "c.csv")


def test_a_date_that_a_spreadsheet_may_have_reformatted_gets_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="line 3: 3/15/2024 may be a date"):
        cases = read(tmp_path, "c.csv", "```csv\nprompt,expect\na,3/15/2024\n```\n")
    assert cases == [ptc.Case("a", "3/15/2024")]
