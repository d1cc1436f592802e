import re
from pathlib import Path

import pytest
from IPython.core.magic_arguments import argument, magic_arguments

from ptc_notebook.magics.arguments import parse, unquoted
from tests.support.errors import refused


@magic_arguments()
@argument("run", nargs="?")
@argument("-e", "--expect", nargs="+", action="extend", type=unquoted)
@argument("--cases")
def magic(line):
    """Stand for any magic."""


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('--expect "desk lamp"', ["desk lamp"]),
        ('--expect="desk lamp"', ["desk lamp"]),
        ("--expect='desk  lamp' dock", ["desk  lamp", "dock"]),
        ('-e="a # b" --expect=c  # it\'s a comment', ["a # b", "c"]),
        ('--expect="-5" "--cases=\'x y\'"', ["-5", "--cases='x y'"]),
        ("--expect O'Brien 5\" C:\\new", ["O'Brien", '5"', "C:\\new"]),
    ],
)
def test_a_quoted_value_is_one_word_after_a_space_or_an_equals_sign(line, expected):
    assert parse(magic, line).expect == expected


def test_an_expression_is_one_word_though_it_has_spaces_in_its_brackets():
    flags = parse(magic, 'report.run(1, "local :)") --cases=frame[frame.n > 2].head(3) -e x')
    assert (flags.run, flags.cases) == ('report.run(1, "local :)")', "frame[frame.n > 2].head(3)")


@pytest.mark.parametrize("line", ['--expect "desk', '--expect="desk'])
def test_a_quote_that_is_not_closed_is_refused(line):
    with refused("bad-magic-line", "quotation"):
        parse(magic, line)


def test_the_manual_names_every_magic_and_flag(notebook):
    page = (Path(__file__).parents[2] / "docs/magics.md").read_text("utf-8")
    magics = notebook.shell.magics_manager.magics
    ours = {
        name: magic for kind in magics.values() for name, magic in kind.items() if name.startswith("ptc_")
    }
    words = {*ours, *(flag for magic in ours.values() for flag in magic.parser._option_string_actions)}
    assert words - set(re.findall(r"[-\w]+", page)) == set()
