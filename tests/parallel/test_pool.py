import contextlib
import os
from functools import partial

from qwell.parallel import pickling
from qwell.parallel.pool import Pool
from qwell.system.processes import WorkerError


def test_a_worker_that_dies_fails_its_own_job_and_is_replaced():
    works = [partial(os._exit, 3), partial(os.getenv, "COLOUR")]
    with contextlib.closing(Pool([{"COLOUR": "red"}])) as pool:
        outcomes = dict(pool.map([pickling.pack(work, [], False) for work in works]))
    assert isinstance(outcomes[0], WorkerError)
    assert "exit status 3" in str(outcomes[0])
    assert outcomes[1] == "red"
