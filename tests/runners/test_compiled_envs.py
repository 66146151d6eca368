import numpy as np
from probes import FORK, JaxFork, one_rollout, stored, training_of


def test_a_time_limit_keeps_the_discount_and_a_terminal_state_does_not():
    training = training_of(JaxFork, algo="dqn", envs=1, rollout=200, hidden=[], **FORK)
    one_rollout(training)
    steps = stored(training)
    ends = np.flatnonzero(steps.is_last)
    lengths = np.diff(ends, prepend=-1)
    is_terminal = steps.action[ends] != steps.observation[ends, 0]
    assert (steps.discount[ends] == ~is_terminal).all()
    assert set(lengths[~is_terminal]) == {4}
    assert (steps.discount[~steps.is_last] == 1).all()
    assert (steps.next_observation[ends] == 1).all()  # not the next episode's first
