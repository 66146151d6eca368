import numpy as np
import pytest
from probes import FORK, FORK_VALUES, Fork, fork_values

import qwell
from algorithms.users_parts import Table
from qwell import algorithms, parts


def test_a_users_whole_algorithm_trains_on_the_shared_loop():
    algorithm = Table(exploration=parts.EpsilonGreedy(end=1.0))
    agent = qwell.train(Fork, algo=algorithm, steps=40_000, evaluate_every=0, **FORK)
    np.testing.assert_allclose(fork_values(agent), FORK_VALUES, atol=2.5)


def test_a_users_algorithm_that_cannot_be_compiled_is_refused():
    class InNumPy(Table):
        def update(self, learner, steps, schedule):
            return super().update(learner, steps._replace(reward=np.array(steps.reward)), schedule)

    with pytest.raises(qwell.InputError, match="InNumPy cannot be compiled"):
        qwell.train(Fork, algo=InNumPy())


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"exploration": parts.NoisyNets()}, "NoisyNets needs a network"),
        ({"exploration": 0.1}, "exploration must be"),
        ({"replay": parts.Prioritized()}, "replay must be .*Uniform.*Prioritized"),
        ({"features": "tiles"}, "features must be"),
    ],
)
def test_a_table_refuses_parts_that_it_cannot_use(given, cause):
    with pytest.raises(qwell.InputError, match=cause):
        algorithms.TemporalDifference(**given)


def test_an_algorithm_with_its_own_q_function_saves_resumes_and_loads():
    agent = qwell.train(Fork, algo=Table(), steps=2000, out="run", **FORK)
    with pytest.raises(qwell.InputError, match="its own algo"):
        qwell.load("run")
    assert (fork_values(qwell.load("run", algo=Table)) == fork_values(agent)).all()
    assert qwell.resume("run", env=Fork, algo=Table(), steps=3000).steps == 3000
