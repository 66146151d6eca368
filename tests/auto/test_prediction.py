import numpy as np
from gymnasium import spaces
from hard_cases import Cue, Haystack, Timed, Walk

from qwell.auto.prediction import Predictions
from qwell.envs.task import Task
from qwell.evaluation.collect import random_play


class Evidence(Timed):
    """Each reading leans a little towards the action that pays at the end."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))

    def see(self):
        return np.float32([self.np_random.normal(100 + 0.6 * self.secret), self.age])

    def pay(self, action):
        return self.age == 19 and action == self.secret, self.age == 19


class Drift(Timed):
    """The hidden state moves each reading by less than a third of its noise."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))

    def see(self):
        return np.float32([self.np_random.normal(0.3 * self.secret)])

    def pay(self, action):
        return 0, self.age == 199


class Spread(Evidence):
    """The readings lean neither way. Only how widely they vary tells which action pays."""

    def see(self):
        return np.float32([self.np_random.normal(0, 1 + self.secret), self.age])


class Position(Walk):
    """Forty values drift by themselves, and actions set only the last."""

    observation_space = spaces.Box(-np.inf, np.inf, (41,))

    def see(self):
        if self.age == 0:
            self.drifting = np.zeros(40)
        self.drifting += self.np_random.standard_normal(40)
        return np.float32([*self.drifting, self.place])

    def pay(self, action):
        self.place = action
        return 0, self.age == 49


def predictions_of(env):
    with Task(env) as task:
        steps = random_play(task, task.make_vector_env(20), 20_000, seed=0)
        return Predictions(steps, task.layout, seed=0)


def test_a_cue_is_found_in_the_first_observation_and_not_in_the_last_few():
    gains = predictions_of(Cue).of_history
    assert gains["first"].reward > 0.3
    assert gains["change"].reward == gains["recent"].reward == 0


def test_evidence_is_found_in_its_sum():
    gains = predictions_of(Evidence).of_history
    assert gains["sum"].reward > 2 * gains["change"].reward + 0.1


def test_evidence_in_a_spread_is_found_in_the_products():
    gains = predictions_of(Spread).of_history
    assert gains["products"].reward > gains["sum"].reward + 0.1


def test_evidence_too_faint_for_the_networks_is_found():
    gains = predictions_of(Drift).of_history
    assert 0 < gains["traces"].observation < 0.03


def test_the_one_value_that_actions_move_is_found_among_many():
    assert predictions_of(Position).of_action.observation > 0.3


def test_history_is_no_help_where_all_is_observed():
    walk, haystack = predictions_of(Walk), predictions_of(Haystack)
    assert not np.any([*walk.of_history.values(), *haystack.of_history.values()])
    assert walk.of_action.observation > 0.9
    assert haystack.of_action.observation == 0
    assert walk.unexplained_reward < 0.05 < 0.8 < haystack.unexplained_reward
