import jax
import numpy as np
from algorithms.tiny import start, tiny

from qwell import parts
from qwell.types import Context


def test_a_curious_policy_adds_intrinsic_values_and_the_returned_one_does_not():
    algorithm = tiny(bonus=parts.RND(beta=0.5))
    q, weights = algorithm.q, np.zeros(algorithm.q.weight_count, np.float32)
    for network, bias in zip(q.flattening.template, (1, 2), strict=True):
        weights[q.flattening.span(network.head.layers[-1].bias)] = bias
    parameters = start(algorithm)[0].parameters | {"weights": weights}
    rows, policy = np.zeros((2, 1), np.float32), np.float32([0, 1])
    context = Context(policy, policy, policy)
    values, _ = jax.jit(q.step)(parameters, rows, policy == 0, context, rows[:, :0])
    assert values.tolist() == [[1] * 3, [1 + 0.5 * parts.RND.scale * 2] * 3]
    assert jax.jit(q)(parameters, rows).tolist() == [[1] * 3] * 2
