"""A trained agent: a Q-function, its parameters, and the spaces that it speaks in."""

import dataclasses
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import jax
import numpy as np
from gymnasium import spaces

from qwell import mind as minds
from qwell import policies, runtime
from qwell.config import Config, checked, name_of, storable
from qwell.envs import sources
from qwell.envs.actions import Actions
from qwell.envs.featured import observations_of
from qwell.envs.observations import LARGEST_NUMBER, MASK_KEY
from qwell.envs.rows import BAD_REWARD, Layout, split_view
from qwell.envs.spaces import rebuild
from qwell.errors import InputError
from qwell.findings import Finding
from qwell.models.linear import LinearQ
from qwell.models.network import NetworkQ
from qwell.models.recurrent import RecurrentQ
from qwell.models.regressors import ForestQ, NeighboursQ
from qwell.models.supported import SupportedQ
from qwell.score import Score
from qwell.storage import tensors
from qwell.storage.run_folder import AGENT_FILE, SEEDS_FILE
from qwell.storage.table_file import read_table
from qwell.types import Array, Parameters

Q_FUNCTIONS: dict[str, Any] = {
    kind.tag: kind for kind in (NetworkQ, RecurrentQ, LinearQ, SupportedQ, ForestQ, NeighboursQ)
}


def recall(
    q: Any, parameters: Parameters, observation: Array, mask: Array | None, mind: Array | None
) -> tuple[Array, Array | None]:
    """Values, with −inf for illegal actions, and the mind once the best of them is taken."""
    if mind is None:
        return policies.legal(q(parameters, observation), mask), None
    values, cue, carry = minds.think(q, parameters, observation, mind)
    values = policies.legal(values, mask)
    return values, minds.after_action(cue, carry, values.argmax(-1))


@lru_cache(maxsize=32)
def values_program(q: Any, width: int) -> Callable[[Parameters, Array], Array]:
    """From [n, view_width] to [n, actions]. To an agent with memory, each begins an episode."""
    return jax.jit(
        lambda parameters, views: recall(q, parameters, *split_view(views, width), None)[0]
    )


@lru_cache(maxsize=32)
def recall_program(q: Any, width: int) -> Callable[..., tuple[Array, Array]]:
    def step(parameters: Parameters, views: Array, mind: Array, reward: Array) -> Any:
        return recall(q, parameters, *split_view(views, width), minds.after_outcome(mind, reward))

    return jax.jit(step)


@dataclass(frozen=True)
class Origin:
    """Where an agent came from."""

    algo: str
    gamma: float
    steps: int
    env: str | None = None
    env_args: dict[str, Any] | None = None
    max_episode_steps: int | None = None
    columns: list[str] | None = None  # the observation's, in the log that it was fitted to
    clip_rewards: bool = False  # its values are then sums of rewards between −1 and 1

    @classmethod
    def of(cls, config: Config, steps: int) -> "Origin":
        environment = (config.env, config.env_args, config.max_episode_steps)
        return cls(config.algo, config.gamma, steps, *environment, None, config.clip_rewards)


class Agent:
    """Call `act` for an action, or `q_values` for what each action is worth."""

    def __init__(self, q: Any, parameters: Parameters, layout: Layout, origin: Origin) -> None:
        runtime.configure()
        self.q, self.layout, self.origin = q, layout, origin
        self.parameters: Parameters = runtime.placed(parameters, q)
        if getattr(q, "basis_name", None) == "table":
            layout.observations.require_bounds()
        self._values = values_program(q, layout.width)
        self.reset()
        # What training found out. A loaded agent has none of these.
        self.score: Score | None = None
        self.findings: list[Finding] = []
        self.history: list[dict[str, Any]] = []
        self.config: Config | None = None
        self.chosen_step: int | None = None
        self.stop_reason: str | None = None
        self.on_twin = False
        self.estimate: Any = None  # from `fit`

    def __reduce__(self) -> Any:
        """For the way back from a worker process, which a compiled program cannot make."""
        made_from = ("q", "parameters", "layout", "origin")
        state = {k: v for k, v in vars(self).items() if k not in made_from and k[0] != "_"}
        return Agent, (self.q, jax.device_get(self.parameters), self.layout, self.origin), state

    @property
    def steps(self) -> int:
        return self.origin.steps

    def q_values(self, observation: Any, mask: Any = None, reward: float | None = None) -> Array:
        """Each action's discounted return in the environment's units; −inf where it is illegal.

        An agent with memory gives what `act` would go by now, and its memory does not move on.
        """
        return self._consider(observation, mask, reward)[0]

    def _consider(self, observation: Any, mask: Any, reward: float | None) -> tuple[Array, Any]:
        layout = self.layout
        if mask is None and layout.observations.has_mask and isinstance(observation, dict):
            mask = observation.get(MASK_KEY)
        view = np.empty((1, layout.width + (mask is not None) * layout.actions.count))
        layout.observations.write(observation, view[0])
        if problem := layout.problem(view, None):
            raise InputError(problem[1])
        if mask is not None:
            view[0, layout.width :] = layout.actions.mask(mask)
        elif layout.masked and getattr(self.q, "basis_name", None) not in ("table", "grid"):
            warnings.warn(
                "This agent was trained with action masks, so it never learnt what illegal "
                "actions are worth. Pass mask=.",
                stacklevel=3,
            )
        view = view.astype(np.float32)
        if self._mind is None:
            return np.array(self._values(self.parameters, view))[0], None
        program = recall_program(self.q, layout.width)
        values, mind = program(self.parameters, view, self._mind, self._told(reward))
        return np.array(values)[0], mind

    def _told(self, reward: float | None) -> Array:
        if reward is not None and not abs(reward) < LARGEST_NUMBER:
            raise InputError(BAD_REWARD.format(reward))
        usual, varies = self.usual_reward
        if reward is None and varies and not isinstance(self._mind, np.ndarray):
            warnings.warn(
                "This agent was told each step's reward in training, and they varied. Pass the "
                f"last one as reward=, or it is taken to be {usual:g}.",
                stacklevel=4,
            )
        return np.array([usual if reward is None else reward], np.float32)

    @cached_property
    def usual_reward(self) -> tuple[float, bool]:
        """What stands in for a reward that is not given, and whether training met any other."""
        least, most = np.asarray(self.parameters.get("rewards", (0, 0))).tolist()
        return (min(max(0.0, least), most), least < most) if least <= most else (0.0, False)

    def act(self, observation: Any, mask: Any = None, reward: float | None = None) -> Any:
        """The best legal action, and the first of them in a tie.

        An agent with memory takes it that you do as it says. `reward` is that of the last step.
        """
        values, mind = self._consider(observation, mask, reward)
        best = int(values.argmax())
        if values[best] == -np.inf:
            raise InputError("The mask allows no action. Do not act once an episode is over.")
        self._mind = mind
        return self.layout.actions.element(best)

    __call__ = act

    def reset(self) -> None:
        """Mark the start of an episode. It does nothing for an agent without memory."""
        self._mind = minds.blank(self.q, 1) if minds.remembers(self.q) else None

    def save(self, path: str | os.PathLike[str]) -> None:
        fields = {field.name: getattr(self.q, field.name) for field in dataclasses.fields(self.q)}
        code = {name: name_of(value) for name, value in fields.items() if callable(value)}
        fields |= dict.fromkeys(code)
        if function := self.layout.observations.function:
            code["features"] = name_of(function)
        record = {
            "q": {"tag": self.q.tag, "fields": fields, "code": code},
            "layout": self.layout.describe(),
            "origin": vars(self.origin) | {"env_args": storable(self.origin.env_args)},
        }
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        tensors.write(Path(path), "agent", self.parameters, record)

    def _repr_html_(self) -> str:
        from qwell.report.notebook import agent_html

        return agent_html(self)

    def __repr__(self) -> str:
        scored = f", scoring {self.score}" if self.score else ""
        return f"<Agent {self.origin.algo} on {self.origin.env}, {self.steps:,} steps{scored}>"


def load(path: str | os.PathLike[str], **code: Any) -> Agent:
    """Open an agent file, a run folder, or a Q-table in CSV.

    No code in a file is ever run, so an agent with its own `network` or `features` needs the
    same function again, as a keyword.
    """
    if (Path(path) / SEEDS_FILE).is_file():
        raise InputError(f"{path} holds a run for each seed. Name one of its seed-N folders.")
    file = Path(path) / AGENT_FILE if Path(path).is_dir() else Path(path)
    if file.suffix.lower() in (".csv", ".tsv"):
        return _from_table(file)
    parameters, record = tensors.read(file, "agent")
    saved, stored = record["q"], record["layout"]
    code = {name: value for name, value in code.items() if value is not None}
    for name in saved["code"].keys() - code.keys():
        raise InputError(
            f"{file} was trained with its own {name}, {saved['code'][name]}. Give it again, as "
            f"{name}=... or --{name} file.py:Name."
        )
    for name in code.keys() - saved["code"].keys():
        raise InputError(f"{file} was not trained with its own {name}. Leave {name} out.")
    code = {k: sources.load_object(v) if isinstance(v, str) else v for k, v in code.items()}
    fields = {name: _frozen(value) for name, value in saved["fields"].items()}
    q = Q_FUNCTIONS[saved["tag"]](**{name: code.get(name, v) for name, v in fields.items()})
    layout = Layout(
        observations_of(
            rebuild(stored["observation_space"]), code.get("features"), stored.get("picture_size")
        ),
        Actions(rebuild(stored["action_space"]), stored["action_bins"]),
        stored["masked"],
    )
    origin = Origin(**record["origin"] | checked({"env_args": record["origin"]["env_args"]}))
    if code:
        _require_fit(q, parameters, layout, file)
    return Agent(q, parameters, layout, origin)


def _from_table(file: Path) -> Agent:
    """The file holds no spaces, so the agent takes any vector of the right length."""
    levels, values, first_action = read_table(file)
    q = LinearQ("grid", tuple(map(len, levels)))
    low, high = (np.array([level[end] for level in levels]) for end in (0, -1))
    half = np.array([np.diff(level).mean() / 2 if len(level) > 1 else 0.5 for level in levels])
    parameters = q.placement(low - half, high + half) | {"weights": values[None].astype(np.float32)}
    seen = observations_of(spaces.Box(-np.inf, np.inf, (len(levels),), np.float32), None)
    actions = Actions(spaces.Discrete(values.shape[1], start=first_action))
    return Agent(q, parameters, Layout(seen, actions, False), Origin("table", 1.0, 0))


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _require_fit(q: Any, parameters: Parameters, layout: Layout, file: Path) -> None:
    try:
        jax.eval_shape(q, parameters, np.zeros((1, layout.width), np.float32))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The code given does not fit the weights in {file}. Give the same as in training."
        ) from error
