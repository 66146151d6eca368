import jax
import numpy as np
import pytest
from offline.sample_log import read_text

from qwell.algorithms.fitted_q import fit_fitted_q


@pytest.mark.parametrize("regressor", ["trees", "neighbours"])
def test_values_are_exact_on_a_chain_and_an_untried_action_ranks_last(regressor):
    episode = "{0},0,0,0,0\n{0},1,2,10,1\n"
    log = "episode,obs,action,reward,terminated\n" + "".join(map(episode.format, range(20)))
    q, parameters, _ = fit_fitted_q(read_text(log), 3, 0.5, regressor, seed=0)
    (values,) = jax.jit(q.__call__)(parameters, np.zeros((1, 1), np.float32))
    assert [values[0], values[2]] == pytest.approx([5, 10])
    assert values[1] < 5
