import pytest
from algorithms.recall import Recall

import qwell


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"algo": "dqn", "burn_in": 5}, "needs recurrent"),
        ({"algo": "r2d2", "bandit": True}, "needs curiosity"),
        ({"algo": "r2d2", "rollout": 50}, "unlearnt"),
        ({"algo": "r2d2", "retrace": True}, "needs a λ"),
    ],
)
def test_what_makes_no_sense_is_refused(settings, cause):
    with pytest.raises(qwell.InputError, match=cause):
        qwell.train(Recall, **settings)
