import csv
import datetime
import io
import json
import warnings

import openpyxl
import pandas
import polars
import pytest
import yaml

import ptc_notebook as ptc
from ptc_notebook.analysis.matching import contains
from ptc_notebook.studies.cases.faults import cut_short
from ptc_notebook.studies.cases.tables import cases_from
from ptc_notebook.studies.grading.graders import grade_answer
from tests.support.errors import refused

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
    ("name", "content", "code", "named"),
    [
        ("c.csv", "prompt,expect\n", "no-cases", "c.csv"),
        ("c.csv", "ask,expect\na,b\n", "no-prompt-column", "c.csv"),
        ("c.csv", "prompt,expcet\na,b\n", "misspelt-column", "`expect`"),
        ("c.csv", "prompt,expect\na,b\nOne, two,3\n", "bad-file", "line 3"),
        ("c.csv", 'prompt,expect\n"a,b\nc,d\n', "bad-file", "line 2"),
        ("c.csv", "prompt,expect\n,b\n", "no-prompt", "line 2"),
        ("c.csv", "prompt,expect,expect\na,b,c\n", "duplicate-column", "expect"),
        ("c.csv", "prompt\n在庫はいくつですか。\n".encode("shift_jis"), "unknown-encoding", "UTF-8"),
        ("c.csv", "prompt,faults\na,get_stock:eror\n", "bad-fault", "Did you mean error"),
        ("c.csv", "prompt,data\na,{task: 1\n", "bad-file", "line 2"),
        ("c.tsv", 'prompt\texpect\n"a\nb"\tc\n\td\n', "no-prompt", "line 4"),
        ("c.jsonl", '{"prompt": "a"}\n{"prompt": \n', "bad-file", "line 2"),
        ("c.jsonl", '{"prompt": "a", "expect": {"b": 1}}', "bad-expect", "line 1"),
        ("c.json", '[\n{"prompt": "a"},\n{prompt}]', "bad-file", "line 3"),
        ("c.json", '{"train": [{"prompt": "a"}], "test": [{"prompt": "b"}]}', "bad-file", "train, test"),
        ("c.xlsx", b"PK", "bad-file", "c.xlsx"),
        ("c.parquet", b"PK", "bad-file", "c.parquet"),
        ("c.docx", b"PK", "unknown-format", ".xlsx"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, name, content, code, named):
    with refused(code, named):
        read(tmp_path, name, content)


def test_an_expectation_that_every_answer_would_meet_is_refused():
    with refused("bad-expect"):
        ptc.Case("a", expect=["dock", " "])


@pytest.mark.parametrize(
    "cell", ["1.23457E+14", "1234,5", "0,125", "1.234,5", "12\xa0000", "(3100.25)", "31-", "12.000", "1,234"]
)
def test_a_number_that_a_spreadsheet_reformatted_is_refused_unless_it_is_meant(tmp_path, cell):
    with refused("ambiguous-number", f"line 2: {cell}"):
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


def test_unused_columns_are_named(tmp_path):
    with pytest.warns(UserWarning, match="ignored: Solution, owner. If one holds"):
        read(tmp_path, "c.csv", "prompt,Solution,owner,group,\na,b,c,d,\n")
    with pytest.warns(UserWarning, match="ignored: context, answer"):
        assert read(tmp_path, "c.csv", "question,context,answer,reference\na,b,old,c\n") == [
            ptc.Case("a", "c")
        ]
    with warnings.catch_warnings(action="error"):
        read(tmp_path, "c.csv", ",prompt,expect\n0,a,b\n")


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
    with refused("error-cell" if cell[0] == "#" else "ambiguous-number", f"line 3: {cell}", "Answer"):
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
        with pytest.raises(ptc.ConfigError) as raised:
            read(tmp_path, name, text)
        assert raised.value.code in ("too-deep", "bad-expect") and "line 2" in str(raised.value)


def test_a_file_of_several_gigabytes_is_refused_unread(tmp_path):
    with (tmp_path / "c.csv").open("wb") as file:
        file.truncate(3 * 2**30)
    with refused("file-too-large", "1,024 MB"):
        cases_from(tmp_path / "c.csv")


def test_a_date_that_a_spreadsheet_may_have_reformatted_gets_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="line 3: 3/4/2024 may be a date"):
        cases = read(tmp_path, "c.csv", "```csv\nprompt,expect\na,3/4/2024\nb,3/15/2024\n```\n")
    assert cases == [ptc.Case("a", "3/4/2024"), ptc.Case("b", "3/15/2024")]


def test_a_date_that_lost_its_format_gets_a_warning_and_a_count_does_not(tmp_path):
    with pytest.warns(UserWarning, match="line 3: 45366 .* 2024-03-15"):
        read(tmp_path, "c.csv", "prompt,expect\nHow many units?,45000\nWhen did it ship?,45366\n")


def test_a_frame_gives_its_values_as_they_were_typed():
    columns = {"prompt": ["a", "b"], "expect": [0.1, float("nan")], "data": [47, None]}
    indexed = pandas.DataFrame(columns).astype({"expect": "float32"}).set_index("expect")
    for frame in indexed, polars.DataFrame(columns).cast({"expect": polars.Float32}):
        assert repr(cases_from(frame)) == repr([ptc.Case("a", "0.1", data=47), ptc.Case("b")])
    # pandas reads a list in a Parquet file as an array.
    arrays = pandas.DataFrame({"prompt": ["a"], "faults": [pandas.Series(["get_stock:error"]).to_numpy()]})
    assert cases_from(arrays) == [ptc.Case("a", faults={"get_stock": "error"})]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("prompt", ["Zürich", "¿Año?", "It’s £5 or 6 €", "é ÅÄÖ", "Où à São Paulo"])
def test_a_short_csv_is_read_in_the_encodings_that_excel_writes(tmp_path, prompt, encoding):
    assert read(tmp_path, "c.csv", f"prompt,expect\r\n{prompt},b\r\n".encode(encoding)) == [
        ptc.Case(prompt, "b")
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.json", json.dumps(ROWS)),
        ("c.json", json.dumps({"version": 2, "cases": ROWS}, indent=1)),
        ("c.json", "\n".join(map(json.dumps, ROWS))),
        ("c.json", pandas.DataFrame(ROWS).to_json()),
        ("c.jsonl", json.dumps(ROWS, indent=1)),
        ("c.json", f"```json\n// March\n{json.dumps(ROWS, indent=1)[:-2]}, // more soon\n]\n```\n"),
        ("c.yaml", yaml.safe_dump(ROWS)),
        ("c.yml", yaml.safe_dump({"tests": ROWS})),
    ],
)
def test_a_document_gives_the_same_cases_however_it_holds_them(tmp_path, name, text):
    assert read(tmp_path, name, text) == CLEAN


@pytest.mark.parametrize("prompt", ["한ü9", "Z\u200b!", "a½{在"])
def test_utf8_is_never_taken_for_another_encoding(tmp_path, prompt):
    assert read(tmp_path, "c.csv", f"prompt,expect\n{prompt},b\n") == [ptc.Case(prompt, "b")]


def test_yaml_keeps_no_and_007_as_text(tmp_path):
    text = "- {prompt: a, expect: no}\n- {prompt: b, expect: 007}\n"
    assert read(tmp_path, "c.yaml", text) == [ptc.Case("a", "no"), ptc.Case("b", "007")]


def test_a_date_is_a_date_in_a_frame_and_in_parquet(tmp_path):
    columns = {"prompt": ["a", "b"], "expect": [datetime.date(2024, 3, 15), None]}
    polars.DataFrame(columns).write_parquet(tmp_path / "c.parquet")
    stamps = pandas.DataFrame(columns).astype({"expect": "datetime64[ns]"})
    for given in (tmp_path / "c.parquet", stamps):
        assert cases_from(given) == [ptc.Case("a", "2024-03-15"), ptc.Case("b")]


def workbook(path, rows, merged=None):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Cases")
    for row in rows:
        sheet.append(row)
    if merged:
        sheet.merge_cells(merged)
    book.save(path)
    return path


def test_a_workbook_gives_its_cells_as_they_are_typed(tmp_path):
    values = ["007", 22, 0, 0.12, datetime.datetime(2024, 3, 15), "a|b", False]
    rows = [
        ["Questions"],
        [],
        ["Prompt", "Expected", "group"],
        *([f"q{n}", v, "g"] for n, v in enumerate(values)),
    ]
    cases = cases_from(workbook(tmp_path / "c.xlsx", rows, merged="C4:C10"))
    answers = ["007", "22.0", "0", "12%", "March 15, 2024", "a and b", "False."]
    assert all(grade_answer(case.expect, answer).correct for case, answer in zip(cases, answers, strict=True))
    assert not grade_answer(cases[4].expect, "45366").correct and {case.group for case in cases} == {"g"}
    with refused("error-cell", "sheet Cases, row 2", "#REF!"):
        cases_from(workbook(tmp_path / "c.xlsx", [["prompt", "expect"], ["a", "#REF!"]]))


@pytest.mark.parametrize(
    "rows",
    [
        [['"Hello" she said', "a"], ["b", "c"]],
        [['"Big screen', "a"], ["b", "c"], ['Is it 27"', "d"]],
        [["a", '"wide'], ["b", '27"']],
        [['"Big screen', '27"']],
    ],
)
def test_a_quote_in_a_tsv_is_plain_text_unless_excel_wrote_it(tmp_path, rows):
    plain = "".join("\t".join(row) + "\n" for row in [["prompt", "expect"], *rows])
    assert read(tmp_path, "c.tsv", plain) == [ptc.Case(*row) for row in rows]
    rows = [*rows, ["def f():\n\treturn 1", "two\nlines"], ["a\tb", "c"]]
    csv.writer(excel := io.StringIO(), "excel-tab").writerows([["prompt", "expect"], *rows])
    assert read(tmp_path, "c.tsv", excel.getvalue()) == [ptc.Case(*row) for row in rows]


@pytest.mark.parametrize(
    ("row", "expect"),
    [
        ({"input": "a", "target": "b"}, "b"),
        ({"question": "a", "answer": "She has |16-3| = <<13>>13.\n#### 1,080"}, ptc.Number(1080)),
        ({"question": "a", "answers": ["NYC", "New York"]}, ptc.AnyOf("NYC", "New York")),
        (
            {"question": "a", "answers": {"text": ["b", "c", "b"], "answer_start": [1, 5, 1]}},
            ptc.AnyOf("b", "c"),
        ),
        ({"question": "a", "expect": ["b", "c"]}, ["b", "c"]),
    ],
)
def test_the_columns_of_published_sets_are_understood(tmp_path, row, expect):
    for given in (cases_from([row]), read(tmp_path, "c.csv", pandas.DataFrame([row]).to_csv())):
        assert given == [ptc.Case("a", expect)]


def test_an_incomplete_result_loses_the_same_field_in_whichever_order_a_tool_gives_them():
    assert cut_short({"z": 1, "a": 2}) == cut_short({"a": 2, "z": 1}) == {"a": 2}


def test_user_and_data_hold_json(tmp_path):
    row = {"prompt": "a", "user": ["It is 7.", "Yes | no"], "data": {"task": 47}}
    text = 'prompt,user,data\na,"[""It is 7."", ""Yes | no""]","{""task"": 47}"\nb,,0\n'
    assert read(tmp_path, "c.csv", text) == [ptc.Case(**row), ptc.Case("b", data=0)]
    assert cases_from(polars.DataFrame([row])) == cases_from([row]) == [ptc.Case(**row)]
    with refused("bad-case-data"):
        ptc.Case("a", data={"shop": object()})


def test_a_column_that_only_shares_a_title_with_a_field_is_left_out_and_named(tmp_path):
    rows = [{"prompt": "a", "expect": "b", "user": "ops", "evidence": e} for e in (["x"], [{"page": 3}])]
    (tmp_path / "c.csv").write_text(pandas.DataFrame(rows).to_csv())
    for given in (rows, tmp_path / "c.csv"):
        with pytest.warns(UserWarning, match="ignored: user, evidence"):
            assert cases_from(given) == [ptc.Case("a", "b")] * 2
