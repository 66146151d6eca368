import jax
import numpy as np
from algorithms.tiny import start, tiny

from qwell.q_functions.supported import SupportedQ


def test_an_action_that_the_log_rarely_took_ranks_last():
    algorithm = tiny()
    plain = algorithm.q
    q = SupportedQ(plain.preprocessor, 3, plain.network, plain.values, support=0.3)
    weights, imitator = np.zeros(q.weight_count), np.zeros(q.imitator.weight_count)
    weights[-3:], imitator[-3:] = [1, 2, 9], [0, 0, -9]
    parameters = start(algorithm)[0].parameters | {"weights": weights, "imitator": imitator}
    [values] = jax.jit(q)(parameters, np.zeros((1, 1))).tolist()
    assert values[2] < values[0] == 1 < values[1] == 2
