from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import qwell
from qwell.envs.builtin.matrix_file import read_matrix


def matrix_from(text, encoding="utf-8"):
    Path("m.csv").write_bytes(text.encode(encoding))
    return read_matrix("m.csv")[0]


CELL = st.sampled_from([None, None, 0, 0.5, 100, -2.25, 7])


@given(
    cells=st.integers(3, 5).flatmap(
        lambda n: st.lists(st.lists(CELL, min_size=n, max_size=n), min_size=n, max_size=n)
    ),
    separator=st.sampled_from([",", ";", "\t", ", "]),
    no_door=st.sampled_from(["-1", "", "−1"]),
    labels=st.sampled_from([None, "names", "numbers", "header", "side"]),
    title=st.booleans(),
    gaps=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    ending=st.sampled_from(["\n", "\r\n"]),
)
def test_a_matrix_reads_the_same_however_it_is_saved(
    cells, separator, no_door, labels, title, gaps, encoding, ending
):
    for row in cells:
        row[-1] = 3 if row[-1] is None else row[-1]
    mark = "," if separator == ";" else "."
    rows = [
        [no_door if cell is None else str(cell).replace(".", mark) for cell in row] for row in cells
    ]
    names = [str(i) if labels == "numbers" else f"Room {i}" for i in range(len(cells))]
    if labels in ("names", "numbers", "side"):
        rows = [[name, *row] for name, row in zip(names, rows, strict=True)]
    if labels in ("names", "numbers", "header"):
        rows.insert(0, names if labels == "header" else ["", *names])
    lines = ["Rewards by room"] * title + [separator.join(row) for row in rows]
    text = (ending * (1 + gaps)).join(lines) + ending + gaps * (separator * len(cells) + ending)
    np.testing.assert_array_equal(matrix_from(text, encoding), np.array(cells, float))


@pytest.mark.parametrize("text", [",0.0,1.0\n0.0,5,6\n1.0,7,8\n", ";1,0;2,0\n1,0;5;6\n2,0;7;8\n"])
def test_room_numbers_with_a_decimal_mark_are_labels_too(text):
    np.testing.assert_array_equal(matrix_from(text), [[5, 6], [7, 8]])


def test_columns_are_matched_to_rows_by_label():
    np.testing.assert_array_equal(matrix_from(",B,A\nA,1,2\nB,3,4\n"), [[2, 1], [4, 3]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0,1,2\n\n5,1\n3,4,5\n", "Row 3 of m.csv has 2 cells"),
        ("5,1,2\n5,x,1\n3,4,5\n", "Row 2 of m.csv holds 'x'"),
        ("5,1,2\n5,nan,1\n3,4,5\n", "Row 2 of m.csv holds nan"),
        ("5,1,2\n3,4,5\n", "2 rows of rewards and 3 columns"),
        ("5;1.000\n3;4\n", "could be a decimal or thousands"),
        (",A,B\nA,1,2\nB,3,4\nTotal,4,6\n", "3 rows of rewards and 2 columns"),
        ("", "holds no rewards"),
    ],
)
def test_a_bad_matrix_is_refused_with_its_row(text, cause):
    with pytest.raises(qwell.InputError, match=cause):
        matrix_from(text)
