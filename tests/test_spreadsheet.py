from pathlib import Path

import pytest

from qwell import InputError
from qwell.spreadsheet import Numbers, as_text, rows_of, separator_of


def test_rows_keep_their_line_numbers_without_hints_comments_and_blanks():
    Path("a.csv").write_text("sep=;\n# a note\n1,5; 2,5\n\n3,5;4\n")
    assert list(rows_of("a.csv", separator_of("a.csv"))) == [(3, ["1,5", "2,5"]), (5, ["3,5", "4"])]


@pytest.mark.parametrize(("other", "expected"), [("0.5", 1234), ("0,5", 1.234)])
def test_the_other_cells_decide_the_decimal_mark(other, expected):
    assert Numbers([other, "1,234"], ";").read("1,234", "Row 1") == expected


def test_a_number_that_could_be_read_two_ways_is_refused():
    with pytest.raises(InputError, match="Row 1 holds 1,234, which could be"):
        Numbers(["1,234"], ";").read("1,234", "Row 1")


def test_text_is_kept_from_being_a_formula():
    assert [as_text("=1+1"), as_text("dqn")] == ["'=1+1", "dqn"]
