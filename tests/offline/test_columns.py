"""A log's columns, however the file is saved."""

import jax
import numpy as np
import pyarrow
import pyarrow.parquet
from hypothesis import given
from hypothesis import strategies as st

from offline.sample_log import CLEAN, steps_of
from qwell.offline.logs import read_log


@given(
    separator=st.sampled_from([",", ";", "\t"]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    flags=st.sampled_from([("0", "1"), ("FALSE", "TRUE"), ("false", "True"), ("no", "Yes")]),
    title=st.booleans(),
    blanks=st.booleans(),
    padded=st.booleans(),
    interleaved=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    ending=st.sampled_from(["\n", "\r\n"]),
)
def test_a_log_reads_the_same_however_it_is_saved(
    separator, case, flags, title, blanks, padded, interleaved, encoding, ending
):
    header, *rows = (line.split(",") for line in CLEAN.splitlines())
    rows = [[f"run {row[0]}", *row[1:5], row[5] and flags[int(row[5])]] for row in rows]
    if separator == ";":
        rows = [[cell.replace(".", ",") for cell in row] for row in rows]
    rows = [rows[i] for i in (0, 2, 3, 1, 4)] if interleaved else rows
    rows[2:2] = [[""], [""] * 6] * blanks
    lines = [(separator + " " * padded).join(row) for row in (list(map(case, header)), *rows)]
    text = ending.join(["Plant log, week 3", ""] * title + lines) + ending * (1 + blanks)
    assert steps_of(text, encoding=encoding) == steps_of(CLEAN)


def test_a_decimal_comma_is_found_however_late_it_comes():
    rows = "".join(f"0;{i};0;1;0\n" for i in range(300))
    assert steps_of(f"episode;obs;action;reward;terminated\n{rows}0;1;0;2,5;1\n").reward[-1] == 2.5


def test_parquet_may_hold_a_vector_in_a_cell():
    columns = {
        "Episode": [0, 0, 1, 1, 1],
        "obs": [[i + 0.5, i + 1] for i in range(5)],
        "action": [0, 1, 1, 0, None],
    }
    columns |= {"reward": [1.25, -2, 0, 3, None], "terminated": [False, True, False, False, None]}
    pyarrow.parquet.write_table(pyarrow.table(columns), "log.parquet")
    assert jax.tree.map(np.ndarray.tolist, read_log("log.parquet").steps) == steps_of(CLEAN)
