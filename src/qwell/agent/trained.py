"""A trained agent: a Q-function, its parameters, and the spaces of its environment."""

import contextlib
import math
import os
import warnings
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from qwell.agent import files
from qwell.agent.batch_rows import batch_rows, batch_size, in_order
from qwell.agent.by_name import as_numbers
from qwell.agent.decision import Decision, explain_decision
from qwell.agent.files import Origin
from qwell.agent.known_masks import MaskTable
from qwell.algorithms.algorithm import QFunction
from qwell.attempts import Attempt
from qwell.config import Config
from qwell.envs.layout.observations import LARGEST_NUMBER, MASK_KEY
from qwell.envs.layout.rows import BAD_REWARD, Layout
from qwell.envs.layout.spaces import entry
from qwell.envs.names import Names
from qwell.errors import InputError
from qwell.estimate import Estimate
from qwell.findings import Finding
from qwell.match import Match
from qwell.maths import policies
from qwell.q_functions import actor_state
from qwell.q_functions.greedy import in_blocks, step_program, values_program
from qwell.q_functions.linear import LinearQ
from qwell.score import Score, ScoreSummary
from qwell.system import runtime
from qwell.types import Array, Parameters

type Action = int | str | np.ndarray | tuple[object, ...] | dict[str, object]  # as its space has it

NEVER_RESET = "This agent has a memory: call reset() as each episode starts."
STAND_IN = " Until you do, it goes by the present observation alone, as the best agent without did."
MOST_TABULATED = 1_000_000  # Q-values that an agent without a table of its own lists
MOST_EXPLAINED = 256  # observed values
CACHED_MASKS = 10_000  # looking one up would add half to the time of `act`


def _known_mask(table: MaskTable | None, row: bytes) -> Array:
    return _known_masks(table, np.frombuffer(row)[None])[0]


def _known_masks(table: MaskTable | None, rows: Array) -> Array:
    if table is None or not (masks := table.at(rows)).any(-1).all():
        raise InputError(
            "This agent was trained with action masks, and cannot tell the legal actions from "
            "this observation. Pass mask=."
        )
    return masks


class Agent:
    """Call `act` for an action, or `q_values` for what each action is worth."""

    # What training found out. An agent from a lone file has none of these.
    score: Score | None = None
    verdict: str | None = None
    config: Config | None = None
    chosen_step: int | None = None  # of the checkpoint that was returned
    stop_reason: str | None = None
    on_twin: bool = False
    estimate: Estimate | None = None  # from `fit`

    def __init__(
        self,
        q: QFunction,
        parameters: Parameters,
        layout: Layout,
        origin: Origin,
        memoryless: "Agent | None" = None,
    ) -> None:
        """`memoryless` answers until `reset` is first called, where `auto` chose a memory."""
        runtime.configure()
        self.q, self.layout, self.origin = q, layout, origin
        self.memoryless = memoryless
        self.parameters: Parameters = runtime.placed(parameters, q)
        self.baselines: list[ScoreSummary] = []  # simple policies on the same episodes
        self.matches: list[Match] = []  # in a game
        self.findings: list[Finding] = []
        self.attempts: list[Attempt] = []  # if `auto` tried more than its first settings
        self.history: list[dict[str, float]] = []  # the rows of metrics.jsonl
        self.known_masks = MaskTable.of(q, parameters, layout, is_exact=origin.algo == "solve")

        if isinstance(q, LinearQ) and q.basis_name == "table":
            layout.observations.require_bounds()
        self._known_mask = lru_cache(CACHED_MASKS)(partial(_known_mask, self.known_masks))
        self._values = values_program(q, layout.width)
        self._step = step_program(q, layout.width) if actor_state.has_memory(q) else None
        self.reset()
        self._stand_in = memoryless
        self._awaits_reset = self.has_history

    def __reduce__(self) -> tuple[object, ...]:
        """A worker process returns its agent by pickling, so compiled programs are made again."""
        rebuilt = ("q", "parameters", "layout", "origin", "memoryless", "known_masks")
        state = {k: v for k, v in vars(self).items() if k not in rebuilt and not k.startswith("_")}
        parameters = jax.device_get(self.parameters)
        return type(self), (self.q, parameters, self.layout, self.origin, self.memoryless), state

    @property
    def steps(self) -> int:
        """How long it was trained, in all its attempts."""
        return self.origin.steps

    @property
    def has_history(self) -> bool:
        """Whether it has the kind of memory that `auto` may choose, and a user may not expect."""
        return getattr(self.q, "history", None) is not None

    @property
    def gamma(self) -> float:
        """The discount that `q_values` are in."""
        return (self._stand_in or self).origin.gamma

    def q_values(
        self, observation: object, mask: ArrayLike | None = None, reward: float | None = None
    ) -> np.ndarray:
        """Each action's discounted return in the environment's units; −inf where it is illegal.

        With factored actions, it is for each level of each part in turn, with the best of the rest.
        An agent with memory gives what `act` would go by now, and its memory does not move on.
        A batch or a DataFrame gives a row each.
        """
        if (count := self._batch_size(observation)) is not None:
            return self._batch_values(observation, count, mask)
        return self._evaluate(observation, mask, reward)[0]

    def _batch_size(self, observation: object) -> int | None:
        count = batch_size(observation, self.layout, self.origin)
        return None if self._step and count == 1 else count

    def _batch_values(self, batch: Any, count: int, mask: ArrayLike | None) -> np.ndarray:
        layout = self.layout
        if self._step:
            raise InputError("This agent has a memory, so it takes one observation at a time.")
        rows = batch_rows(batch, count, layout, self.origin, self.observation_names)
        if not count:
            return np.zeros((0, layout.actions.count), np.float32)
        if mask is None and layout.observations.has_mask:
            with contextlib.suppress(LookupError, TypeError):
                mask = (
                    [each[MASK_KEY] for each in batch] if type(batch) is list else batch[MASK_KEY]
                )
        if mask is not None:
            rows = np.hstack([rows, layout.actions.masks.read_batch(mask, count)])
        elif layout.masked:
            rows = np.hstack([rows, _known_masks(self.known_masks, rows)])
        return in_blocks(self._values, self.parameters, rows.astype(np.float32))

    def explain(
        self, observation: object, mask: ArrayLike | None = None, reward: float | None = None
    ) -> Decision:
        """Why it would act as it does now. Any memory stays as it is."""
        if self._stand_in:
            return self._stand_in.explain(observation, mask)
        width = self.layout.width
        if width > MOST_EXPLAINED:
            raise InputError(
                f"This agent sees {width:,} values, and explain takes {MOST_EXPLAINED} at most."
            )
        view = self._row(observation, mask)

        def values_of(rows: Array) -> Array:
            views = view.repeat(rows.size // width, 0)
            views[:, :width] = rows.reshape(-1, width)
            if self.known_masks and rows.ndim > 1:  # other states have masks of their own
                views[:, width:] = self.known_masks.at(views[:, :width])
            if self._step is None:
                values = in_blocks(self._values, self.parameters, views)
            else:
                memory = (np.asarray(x).repeat(len(views), 0) for x in (self._state, last_reward))
                values = np.asarray(self._step(self.parameters, views, *memory)[0])
            return values.reshape(*rows.shape[:-1], -1)

        last_reward = self._last_reward(reward) if self._step else None
        names = self.observation_names, self.action_names
        return explain_decision(view[0, :width], values_of, self.layout, names, self.origin)

    @cached_property
    def observation_names(self) -> list[str]:
        """A name for each value of a flattened observation."""
        given = self.origin.observation_names or self.origin.columns
        return Names(given if given and len(given) == self.layout.width else None).of_observation(
            self.layout
        )

    @cached_property
    def action_names(self) -> list[str]:
        """A name for each of `q_values`."""
        given = self.origin.action_names or self.origin.action_labels
        return Names(action=given and list(map(str, given))).of_actions(self.layout)

    def _evaluate(
        self, observation: object, mask: ArrayLike | None, reward: float | None
    ) -> tuple[np.ndarray, Array]:
        """The values, and the actor state that follows if the best action is taken."""
        if self._awaits_reset:
            warnings.warn(NEVER_RESET + (STAND_IN if self._stand_in else ""), stacklevel=3)
        if self._stand_in:
            return self._stand_in.q_values(observation, mask), None
        row = self._row(observation, mask)
        if self._step is None:
            return np.array(self._values(self.parameters, row))[0], None
        values, state = self._step(self.parameters, row, self._state, self._last_reward(reward))
        return np.array(values)[0], state

    def _row(self, observation: object, mask: ArrayLike | None) -> np.ndarray:
        """A batch of one checked observation, followed by its mask if it has one."""
        layout = self.layout
        if mask is None and layout.observations.has_mask:
            with contextlib.suppress(LookupError, TypeError):
                mask = entry(observation, MASK_KEY)
        is_masked = mask is not None or layout.masked
        row = np.empty((1, layout.width + is_masked * layout.actions.count))
        if hasattr(observation, "to_numpy") and not self.origin.columns:
            observation = in_order(observation, self.observation_names)
        layout.observations.write(as_numbers(observation, self.origin), row[0])
        if problem := layout.problem(row, None):
            raise InputError(problem[1])
        if mask is not None:
            row[0, layout.width :] = layout.actions.masks.read(mask)
        elif is_masked:
            row[0, layout.width :] = self._known_mask(row[0, : layout.width].tobytes())
        return row.astype(np.float32)

    def _last_reward(self, reward: float | None) -> Array:
        if reward is not None and not abs(reward) < LARGEST_NUMBER:
            raise InputError(BAD_REWARD.format(reward))
        usual, varies = self.usual_reward
        is_first = isinstance(self._state, np.ndarray)  # compiled steps return JAX arrays
        if reward is None and varies and not is_first:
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

    def act(
        self, observation: object, mask: ArrayLike | None = None, reward: float | None = None
    ) -> Action:
        """The best legal action, and the first of them in a tie.

        It is in the environment's own space. Calling the agent does the same. One that was trained
        with masks refuses a missing `mask`, unless it knows that state's legal actions.

        An agent with memory assumes that its action is taken. `reward` is that of the last step.
        A batch or a DataFrame gives an array of actions.
        """
        if (count := self._batch_size(observation)) is not None:
            return self._batch_actions(self._batch_values(observation, count, mask))
        values, state = self._evaluate(observation, mask, reward)
        parts = self.layout.actions.parts
        best = parts.best(values)
        if not parts.allows(values != -np.inf):
            raise InputError("The mask allows no action. Do not act once an episode is over.")
        self._state = state
        labels = self.origin.action_labels
        return labels[best] if labels else self.layout.actions.element(best)

    __call__ = act

    def _batch_actions(self, values: np.ndarray) -> Action:
        parts, labels = self.layout.actions.parts, self.origin.action_labels
        if not (is_allowed := parts.allows(values != -np.inf)).all():
            raise InputError(
                f"The mask allows no action in row {is_allowed.argmin()} of the batch."
            )
        best = parts.best(values)
        return np.array(labels)[best] if labels else self.layout.actions.elements(best)

    @property
    def is_table(self) -> bool:
        return isinstance(self.q, LinearQ) and self.q.basis_name in ("table", "grid")

    def q_table(self) -> tuple[np.ndarray, np.ndarray]:
        """Every state of a table, a grid or a small countable space, and its values.

        The two arrays are [state, observed value] and [state, action].
        """
        if not (self.is_table and isinstance(self.q, LinearQ)):
            return self._tabulated()
        parameters, start = jax.device_get(self.parameters), self.layout.observations.start
        cells = np.indices(self.q.bins).reshape(self.layout.width, -1).T
        states = parameters["corner"] + (cells + 0.5) / parameters["density"] + start
        values = parameters["weights"].mean(0)
        if "legal" in parameters and self.known_masks:
            values = policies.legal(values, self.known_masks.at(states - start))
        return states, values

    def _tabulated(self) -> tuple[np.ndarray, np.ndarray]:
        seen, actions = self.layout.observations, self.layout.actions
        is_small = seen.sizes and math.prod(seen.sizes) * actions.count <= MOST_TABULATED
        if not (seen.sizes and is_small) or seen.function or actions.is_factored or self._step:
            raise InputError("This agent is not a table. Ask q_values, or export it to .onnx.")
        rows = seen.every_state()
        return rows + seen.start, in_blocks(self._values, self.parameters, rows.astype(np.float32))

    def reset(self) -> None:
        """Mark the start of an episode. It does nothing for an agent without memory."""
        self._state = actor_state.initial(self.q, 1) if self._step else None
        self._stand_in, self._awaits_reset = None, False

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as one file, which `qwell.load` opens."""
        memoryless = self.memoryless._parts() if self.memoryless else None
        files.write(Path(path), self._parts(), memoryless)

    def _parts(self) -> files.Parts:
        return files.Parts(self.q, self.parameters, self.layout, self.origin)

    def _repr_html_(self) -> str:
        from qwell.display.notebook import summary_html

        return summary_html(
            algo=self.origin.algo,
            env=self.origin.env,
            steps=self.steps,
            verdict=self.verdict,
            score=str(self.score) if self.score else None,
            findings={each.kind: each.message for each in self.findings},
            history=self.history,
        )

    def __repr__(self) -> str:
        scored = f", scoring {self.score}" if self.score else ""
        if self.chosen_step not in (None, self.steps):
            scored = f", kept from step {self.chosen_step:,}{scored}"
        return f"<Agent {self.origin.algo} on {self.origin.env}, {self.steps:,} steps{scored}>"


def agent_class(origin: Origin) -> type[Agent]:
    if origin.game is None:
        return Agent
    from qwell.agent.game_agent import GameAgent

    return GameAgent


def load(path: str | os.PathLike[str], **code: object) -> Agent:
    """The agent alone, from a file or a run folder."""
    parts, memoryless = files.read(Path(path), code)
    return agent_class(parts.origin)(*parts, Agent(*memoryless) if memoryless else None)
