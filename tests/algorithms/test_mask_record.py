import jax
import numpy as np
from probes import trajectory

from qwell.algorithms.mask_record import MaskRecord


def after(record, **fields):
    """A step from state 0 to state 1."""
    steps = jax.tree.map(lambda x: x[:, 0], trajectory([0], **fields))
    return record.after(np.int32([0]), np.int32([1]), steps)


def test_a_mask_is_needed_where_none_was_seen_and_everywhere_once_one_has_varied():
    record = after(MaskRecord.empty(3, 2), terminated=1, mask=[[1, 0]])
    assert record.needs_mask().tolist() == [False, False, True]
    assert after(record, mask=[[1, 1]]).needs_mask().all()
