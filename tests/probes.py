"""Tiny environments whose values are known, and helpers that look inside a run."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from gymnasium.experimental.functional import FuncEnv

from qwell.config import checked
from qwell.engine import settings as user_settings
from qwell.presets.resolving import resolve
from qwell.presets.traits import Traits
from qwell.training.loop import Training
from qwell.types import Trajectory

# Two states, cut off after four steps. Action 1 in state 1 pays 5 for ever, and action 2 there
# pays 40 one time in four. An illegal action would pay 1,000.
FORK = {"gamma": 0.8, "max_episode_steps": 4}
FORK_MASKS = np.array([[1, 1, 0], [0, 1, 1]], np.int8)
FORK_REWARDS = np.array([[0, 10, 1000], [1000, 5, 40]], np.float32)
FORK_CHANCES = np.array([[1, 1, 1], [1, 1, 0.25]], np.float32)
FORK_ENDS = np.array([[False, True, True], [True, False, True]])
FORK_VALUES = np.array([[20, 10, -np.inf], [-np.inf, 25, 10]])


class Fork(gymnasium.Env):
    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(3)

    def __init__(self, scale=1.0):
        self.scale = scale

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {"action_mask": FORK_MASKS[0]}

    def step(self, action):
        pair, self.state = (self.state, action), 1
        reward = (
            self.scale * float(FORK_REWARDS[pair]) * (self.np_random.random() < FORK_CHANCES[pair])
        )
        return 1, reward, FORK_ENDS[pair], False, {"action_mask": FORK_MASKS[1]}


class JaxFork(FuncEnv):
    """Its state is (where, whether the episode has ended)."""

    observation_space, action_space = Fork.observation_space, Fork.action_space

    def initial(self, rng, params=None):
        return 0, False

    def transition(self, state, action, rng, params=None):
        return jnp.int32(1), jnp.asarray(FORK_ENDS)[state[0], action]

    def observation(self, state, rng, params=None):
        return state[0]

    def reward(self, state, action, next_state, rng, params=None):
        paid = (
            jax.random.uniform(rng, dtype=jnp.float32) < jnp.asarray(FORK_CHANCES)[state[0], action]
        )
        return paid * jnp.asarray(FORK_REWARDS)[state[0], action]

    def terminal(self, state, rng, params=None):
        return state[1]

    def state_info(self, state, params=None):
        return {"action_mask": jnp.asarray(FORK_MASKS)[state[0]]}


def fork_values(agent):
    """On the way from state 0 to state 1, which matters to an agent with memory."""
    agent.reset()
    first = agent.q_values(0, FORK_MASKS[0])
    agent.act(0, [1, 0, 0])
    return np.array([first, agent.q_values(1, FORK_MASKS[1], reward=0)])


class Scripted(gymnasium.Env):
    """Each step's result is `script(step in the episode, action)`; a reset is step 0."""

    def __init__(self, script, observation_space=None, action_space=None):
        self.script = script
        self.observation_space = observation_space or spaces.Box(-100, 100, (1,))
        self.action_space = action_space or spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        observation, *_, info = self.script(0, None)
        return observation, info

    def step(self, action):
        self.age += 1
        return self.script(self.age, action)


def config_of(traits=None, **settings):
    return resolve(checked(settings), traits or Traits(100))


def training_of(env, **settings):
    given = checked({"evaluate_every": 0, "steps": 10**6} | settings)
    task = user_settings.open_task(env, given)
    return Training(task, user_settings.config_for(task, given))


def one_rollout(training):
    schedule, steps = training.schedule(1), training.clock.steps
    learner, played = training.runner.run(
        training.state.learner, schedule, steps, training.rng, lambda _: False
    )
    return training.end_iteration(learner, schedule, played)


def stored(training):
    """What the first environment has put into replay, in order."""
    ring = jax.device_get(training.state.learner.replay)
    steps = jax.tree.map(lambda x: x[: ring.filled, 0], ring.steps)
    return (
        steps if steps.is_padding is None else jax.tree.map(lambda x: x[~steps.is_padding], steps)
    )


def trajectory(reward, terminated=0, truncated=0, **fields):
    """[time, 1], from lists. Observations and actions that are left out are zero."""
    zeros = np.zeros(len(reward))
    terminated = zeros + terminated
    columns = dict.fromkeys(("observation", "next_observation", "action"), zeros)
    columns |= {"reward": reward, "is_greedy": zeros + 1, "discount": 1 - terminated}
    columns |= {"is_last": (terminated == 1) | (zeros + truncated > 0)} | fields
    kinds = {"action": np.int32} | dict.fromkeys(
        ("is_greedy", "is_last", "mask", "next_mask"), bool
    )
    arrays = {k: np.asarray(v, kinds.get(k, np.float32))[:, None] for k, v in columns.items()}
    for name in ("observation", "next_observation"):
        arrays[name] = arrays[name][..., None]
    return Trajectory(**{"mask": None, "next_mask": None} | arrays)
