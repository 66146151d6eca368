import gymnasium

from qwell.envs.task import Task


def test_a_vector_environment_keeps_its_threshold():
    assert Task(gymnasium.make_vec("CartPole-v1", 2)).threshold == 475
    assert Task(gymnasium.make_vec("FrozenLake-v1", 2)).threshold == 0.7
    assert Task(gymnasium.make_vec("CartPole-v1", 2, max_episode_steps=50)).threshold is None
