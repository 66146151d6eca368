"""State values of a given policy.

An environment with its policy fixed has one action left, "go on", and that action's value is the
state's. So every learner predicts with no code of its own.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np

from qwell.agent import Agent
from qwell.api.training import train
from qwell.config import EXPLORATION, without_unused
from qwell.engine import settings as user_settings
from qwell.envs.layout import rows
from qwell.envs.layout.rows import REWARD, TERMINATED, TRUNCATED
from qwell.envs.task import Task
from qwell.errors import InputError, suggestion
from qwell.evaluation.episodes import told_of_masks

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
UNUSED |= {"env", "goal", "life_loss", "workers", "actors", "seeds", "ray"}
UNUSED -= {"await_reward"}  # which holds the learning rate too


class _Following(gymnasium.Env[Any, Any]):
    action_space = gymnasium.spaces.Discrete(1)

    def __init__(self, task: Task, policy: Callable[[Any], Any] | None) -> None:
        self._layout, self._policy, self._copy = task.layout, policy, task.make_vector_env(1)
        if isinstance(policy, Agent):  # each copy has its own episode to remember
            self._policy = copy.copy(policy)
        self._ask = told_of_masks(policy, task.layout.actions.count) if policy else None
        self._outcome = np.zeros((1, task.layout.outcome_width))
        self.observation_space = task.layout.observations.space

    def _observation(self) -> Any:
        view = rows.split_view(self._copy.views[0], self._layout.width)
        self._seen, self._mask = self._layout.observations.restore(*view), view[1]
        if self._layout.observations.has_mask:  # the only action left is always legal
            return self._seen | {"action_mask": [1]}
        return self._seen

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._reward = 0.0
        if isinstance(self._policy, Agent):
            self._policy.reset()
        self._copy.reset([int(self.np_random.integers(2**30))])
        return self._observation(), {}

    def step(self, action: Any) -> Any:
        actions, mask = self._layout.actions, self._mask
        if isinstance(self._policy, Agent):
            index = actions.index(self._policy.act(self._seen, mask, self._reward))
        elif self._ask:
            index = actions.index(self._ask(self._seen, mask))
        else:
            legal = range(actions.count) if mask is None else np.flatnonzero(mask)
            index = legal[int(self.np_random.random() * len(legal))]
        self._copy.step([index], self._outcome, restart=False)
        reward, terminated, truncated = self._outcome[0, [REWARD, TERMINATED, TRUNCATED]].tolist()
        self._reward = reward
        return self._observation(), reward, terminated, bool(truncated), {}


class StateValues:
    """Call it with an observation for the policy's discounted return from there."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent

    def __call__(self, observation: Any) -> float:
        mask = [1] if self.agent.layout.masked else None
        return float(self.agent.q_values(observation, mask)[0])


def predict(
    env: Any, policy: Callable[[Any], Any] | None = None, method: str = "td", **settings: Any
) -> StateValues:
    """Learn a policy's state values.

    Args:
        env: As for `train`, but not a vector environment.
        policy: An agent or a function from an observation to an action. Unset, uniform random.
        method: `td` (TD(λ) with `trace_decay`), `monte-carlo`, `lstd` or `least-squares-mc`.
        **settings: As for `train`. `features` makes it linear and `hidden` a network.
    """
    given = without_unused(user_settings.gather(None, settings), UNUSED, "prediction")
    methods = NETWORK_METHODS if "hidden" in given else METHODS
    if method not in methods:
        advice = suggestion(method, methods, f"Choose from {', '.join(methods)}.")
        raise InputError(f"There is no such prediction method as {method} here.{advice}")
    of_env = ("env_args", "max_episode_steps", "action_bins")
    # The policy must see what it would see in play: whole pictures, or an agent's own.
    size = policy.layout.observations.picture_size if isinstance(policy, Agent) else None
    playing = {name: given.pop(name, None) for name in of_env} | {
        "picture_size": size,
        "life_loss": False,
    }
    with user_settings.open_task(env, playing) as task:
        if task.is_vector:
            raise InputError("predict needs a single environment, or a way to make them.")
        following = partial(_Following, task, policy)
        defaults: dict[str, Any] = methods[method] | (
            {} if "episodes" in given else {"steps": PREDICTION_STEPS}
        )
        if "learning_rate" in given and "anneal" in defaults:  # a textbook's α is constant
            defaults["anneal"] = False
        if given.get("target_network") is False:
            defaults.pop("target_every", None)
        fixed: dict[str, Any] = {
            "evaluate_every": 0,
            "workers": 0,
            "max_episode_steps": task.time_limit,
        }
        source = following() if task.fixed_num_envs else following
        return StateValues(train(source, **(defaults | given | fixed)))
