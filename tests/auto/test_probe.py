import numpy as np

import qwell
from qwell.auto.probe import probe
from qwell.envs.task import Task


def test_a_probe_plays_whole_legal_episodes_well_and_badly_and_repeats():
    agent = qwell.solve("qwell/Rooms-v0")
    with Task("qwell/Rooms-v0") as task:
        envs = task.make_vector_env(5)
        (steps, score), again = (probe(task, envs, agent, 1000, seed=3) for _ in range(2))
    assert len(steps.reward) == score.lengths.sum() >= 1000
    assert steps.is_last.sum() == len(score.returns)
    assert steps.mask[np.arange(len(steps.action)), steps.action].all()
    greedy = [agent.act(int(state)) for state in steps.observation[:, 0]] == steps.action
    assert 0.3 < greedy.mean() < 0.95
    assert np.array_equal(steps.action, again.steps.action)
