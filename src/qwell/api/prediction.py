"""State values of a given policy.

With its policy fixed, an environment is a Markov reward process. Qwell presents that as an
environment with one action, whose Q-value is the state's value, so every learner can predict.
"""

import copy
from functools import partial
from typing import Any, Unpack

import gymnasium
import numpy as np

from qwell.agent import Agent
from qwell.api.evaluation import UserPolicy
from qwell.api.training import train
from qwell.config import EXPLORATION, TASK_SETTINGS, without_unused
from qwell.config.keywords import EnvSource, Settings
from qwell.engine import settings as user_settings
from qwell.envs.layout import rows
from qwell.envs.layout.rows import DISCOUNT, IS_LAST, REWARD
from qwell.envs.protocols import Continuation
from qwell.envs.task import Task
from qwell.errors import InputError, suggestion
from qwell.evaluation.episode_policies import told_of_masks

METHODS: dict[str, dict[str, Any]] = {
    "td": {"algo": "q-learning", "learning_rate": 0.1, "anneal": True},
    "monte-carlo": {"algo": "monte-carlo"},
    "lstd": {"algo": "lspi"},
    "least-squares-mc": {"algo": "lspi", "bootstrap": "none"},
}
NETWORK_METHODS: dict[str, dict[str, Any]] = {
    "td": {"algo": "dqn", "loss": "squared", "target_every": 100},
    "monte-carlo": {"algo": "dqn", "loss": "squared", "n_step": 500, "train_every": 50},
}
PREDICTION_STEPS = 200_000
# The policy is given, so nothing explores, and no agent is chosen or scored.
UNUSED = {*EXPLORATION, "cut_traces", "stop_at", "evaluate_every", "eval_env", "eval_env_args"}
UNUSED |= {"seconds", "count_based", "sample_efficient", "step_seconds", "dyna"}
UNUSED |= {"env", "goal", "life_loss", "workers", "actors", "seeds", "ray"}
UNUSED -= {"await_reward"}  # it also holds the learning rate's schedule


class _RewardProcess(gymnasium.Env[Any, Any]):
    """Ignores its one action, and takes the policy's action in the real environment."""

    action_space = gymnasium.spaces.Discrete(1)

    def __init__(self, task: Task, policy: UserPolicy | None) -> None:
        self._layout = task.layout
        self._env = task.make_vector_env(1)
        # Each env needs its own agent, which may carry a recurrent state through the episode.
        self._agent = copy.copy(policy) if isinstance(policy, Agent) else None
        self._rule = told_of_masks(policy, task.layout.actions.count) if policy else None
        self._outcome = np.zeros((1, task.layout.outcome_width))
        self.observation_space = task.layout.observations.space

    def _observe(self) -> Any:
        self._mask = rows.split_view(self._env.views[0], self._layout.width)[1]
        self._observation, self._policy_mask = self._layout.for_rule(self._env.views[0])
        if self._layout.observations.has_mask:  # the only action left is always legal
            return self._observation | {"action_mask": [1]}
        return self._observation

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._reward = 0.0
        if self._agent:
            self._agent.reset()
        self._env.reset([int(self.np_random.integers(2**30))])
        return self._observe(), {}

    def step(self, action: Any) -> Any:
        actions = self._layout.actions
        mask = self._policy_mask
        if self._agent:
            index = actions.index(self._agent.act(self._observation, mask, self._reward))
        elif self._rule:
            index = actions.index(self._rule(self._observation, mask))
        else:
            legal = np.ones(actions.count, bool) if self._mask is None else self._mask
            index = actions.parts.any_of(legal, np.array(self.np_random.random())).tolist()
        self._env.step([index], self._outcome, restart=False)
        self._reward, discount, is_last = self._outcome[0, [REWARD, DISCOUNT, IS_LAST]].tolist()
        return self._observe(), self._reward, Continuation(discount, is_last > 0), False, {}


class StateValues:
    """Call it with an observation for the policy's discounted return from there."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent

    def __call__(self, observation: object) -> float:
        mask = [1] if self.agent.layout.masked else None
        return float(self.agent.q_values(observation, mask)[0])


def predict(
    env: EnvSource,
    policy: UserPolicy | None = None,
    method: str = "td",
    **settings: Unpack[Settings],
) -> StateValues:
    """Learn a policy's state values.

    Args:
        env: As for `train`, but not a vector environment.
        policy: An agent or a function from an observation to an action. Unset, uniform random.
        method: `td` (TD(λ) with `trace_decay`), `monte-carlo`, `lstd` or `least-squares-mc`.
        **settings: As for `train`. `features` makes it linear and `hidden` a network.

    Returns:
        A function from an observation to the policy's value.
    """
    given = without_unused(user_settings.gather(None, settings), UNUSED, "prediction")
    methods = NETWORK_METHODS if "hidden" in given else METHODS
    if method not in methods:
        advice = suggestion(method, methods, f"Choose from {', '.join(methods)}.")
        raise InputError(f"There is no such prediction method as {method} here.{advice}")
    env_settings = {name: given.pop(name, None) for name in TASK_SETTINGS}
    if isinstance(policy, Agent):
        stated = {name: value for name, value in env_settings.items() if value is not None}
        env_settings |= policy.layout.settings() | stated
    env_settings["life_loss"] = False
    # A function sees whole images, and an agent sees the size that it was trained on.
    size = policy.layout.observations.picture_size if isinstance(policy, Agent) else None
    env_settings["picture_size"] = size

    defaults = dict(methods[method])
    if "episodes" not in given:
        defaults["steps"] = PREDICTION_STEPS
    if "learning_rate" in given and "anneal" in defaults:  # a textbook's α is constant
        defaults["anneal"] = False
    if given.get("target_network") is False:
        defaults.pop("target_every", None)
    with user_settings.open_task(env, env_settings, to_train=False) as task:
        if not task.adapter.can_step_one_env:
            raise InputError("predict needs a single environment, or a way to make them.")
        make_env = partial(_RewardProcess, task, policy)
        source = make_env() if task.fixed_num_envs else make_env
        fixed: dict[str, Any] = {
            "evaluate_every": 0,
            "workers": 0,
            "max_episode_steps": task.time_limit,
        }
        return StateValues(train(source, **(defaults | given | fixed)))
