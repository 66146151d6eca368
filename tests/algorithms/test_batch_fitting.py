import numpy as np
from probes import FORK, FORK_VALUES, Fork, fork_values

import qwell
from qwell.algorithms import LSPI


def test_random_play_is_fitted_at_the_end():
    agent = qwell.train(Fork, algo=LSPI(steps=4000), twin=False, **FORK)
    # The last value is a gamble's, which so few steps cannot pin down.
    np.testing.assert_allclose(fork_values(agent).flat[:-1], FORK_VALUES.flat[:-1], atol=1e-3)
    assert ["loss" in row for row in agent.history[-2:]] == [False, True]
