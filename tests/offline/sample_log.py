"""A small log, and a way to read its variants."""

from pathlib import Path

import jax
import numpy as np

from qwell.offline.logs import read_log

CLEAN = """episode,obs_a,obs_b,action,reward,terminated
0,0.5,1,0,1.25,0
0,1.5,2,1,-2,1
1,2.5,3,1,0,0
1,3.5,4,0,3,0
1,4.5,5,,,
"""


def read_text(text, columns=None, encoding="utf-8"):
    Path("log.csv").write_bytes(text.encode(encoding))
    return read_log("log.csv", columns).steps


def steps_of(text, columns=None, encoding="utf-8"):
    return jax.tree.map(np.ndarray.tolist, read_text(text, columns, encoding))
