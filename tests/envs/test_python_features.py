import numpy as np
from probes import FORK, JaxFork

import qwell


def test_features_in_python_work_on_a_compiled_environment():
    agent = qwell.train(JaxFork, features=lambda state: np.eye(2)[state], steps=3000, **FORK)
    assert agent.score.mean == 15
