import gymnasium
import pytest

from qwell.envs import known
from qwell.envs.task import Task


@pytest.mark.parametrize(
    "changed",
    [
        lambda: Task("CartPole-v1", {"sutton_barto_reward": True}),
        lambda: Task("CartPole-v1", max_episode_steps=50),
        lambda: Task("Taxi-v4", {"fickle_passenger": True}),
        lambda: Task(gymnasium.wrappers.ClipReward(gymnasium.make("CartPole-v1"), 0, 0.5)),
    ],
)
def test_a_changed_task_has_neither_twin_nor_threshold(changed):
    assert (changed().twin, changed().threshold) == (None, None)


def test_only_a_harmless_wrapper_keeps_the_model():
    lake = gymnasium.make("FrozenLake-v1")
    layout = Task(lake).layout
    assert known.listed_model(gymnasium.wrappers.RecordEpisodeStatistics(lake), layout).states == 16
    assert known.listed_model(gymnasium.wrappers.ClipReward(lake, 0, 0.5), layout) is None
