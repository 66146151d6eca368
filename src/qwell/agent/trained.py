"""A trained agent: a Q-function, its parameters, and the spaces that it speaks in."""

import os
import warnings
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, TypeAlias

import jax
import numpy as np
from numpy.typing import ArrayLike

from qwell.agent import files
from qwell.agent.files import Origin
from qwell.agent.known_masks import MaskTable
from qwell.config import Config
from qwell.envs.layout.observations import LARGEST_NUMBER, MASK_KEY
from qwell.envs.layout.rows import BAD_REWARD, Layout
from qwell.errors import InputError
from qwell.findings import Finding
from qwell.maths import policies
from qwell.q_functions import actor_state
from qwell.q_functions.greedy import step_program, values_program
from qwell.score import Score, ScoreSummary
from qwell.system import runtime
from qwell.types import Array, Parameters

Action: TypeAlias = int | np.ndarray | tuple[object, ...] | dict[str, object]  # as its space has it

CACHED_MASKS = 10_000  # looking one up would add half to the time of `act`


def _known_mask(table: MaskTable | None, row: bytes) -> Array:
    if table is None or not (mask := table.at(np.frombuffer(row)[None])[0]).any():
        raise InputError(
            "This agent was trained with action masks, and cannot tell the legal actions from "
            "this observation. Pass mask=."
        )
    return mask


class Agent:
    """Call `act` for an action, or `q_values` for what each action is worth."""

    def __init__(self, q: Any, parameters: Parameters, layout: Layout, origin: Origin) -> None:
        runtime.configure()
        self.q, self.layout, self.origin = q, layout, origin
        self.parameters: Parameters = runtime.placed(parameters, q)
        if getattr(q, "basis_name", None) == "table":
            layout.observations.require_bounds()
        self._values = values_program(q, layout.width)
        self._step = step_program(q, layout.width) if actor_state.has_memory(q) else None
        self.known_masks = MaskTable.of(q, parameters, layout, is_exact=origin.algo == "solve")
        self._known_mask = lru_cache(CACHED_MASKS)(partial(_known_mask, self.known_masks))
        self.reset()
        # What training found out. An agent from a lone file has none of these.
        self.score: Score | None = None
        self.verdict: str | None = None
        self.baselines: list[ScoreSummary] = []  # simple policies on the same episodes
        self.findings: list[Finding] = []
        self.history: list[dict[str, Any]] = []
        self.config: Config | None = None
        self.chosen_step: int | None = None
        self.stop_reason: str | None = None
        self.on_twin = False
        self.estimate: Any = None  # from `fit`

    def __reduce__(self) -> Any:
        """For the way back from a worker process, which a compiled program cannot make."""
        made_from = ("q", "parameters", "layout", "origin", "known_masks")
        state = {k: v for k, v in vars(self).items() if k not in made_from and k[0] != "_"}
        return Agent, (self.q, jax.device_get(self.parameters), self.layout, self.origin), state

    @property
    def steps(self) -> int:
        return self.origin.steps

    def q_values(
        self, observation: object, mask: ArrayLike | None = None, reward: float | None = None
    ) -> np.ndarray:
        """Each action's discounted return in the environment's units; −inf where it is illegal.

        An agent with memory gives what `act` would go by now, and its memory does not move on.
        """
        return self._evaluate(observation, mask, reward)[0]

    def _evaluate(self, observation: Any, mask: Any, reward: float | None) -> tuple[Array, Any]:
        layout = self.layout
        if mask is None and layout.observations.has_mask and isinstance(observation, dict):
            mask = observation.get(MASK_KEY)
        is_masked = mask is not None or layout.masked
        view = np.empty((1, layout.width + is_masked * layout.actions.count))
        layout.observations.write(observation, view[0])
        if problem := layout.problem(view, None):
            raise InputError(problem[1])
        if mask is not None:
            view[0, layout.width :] = layout.actions.mask(mask)
        elif is_masked:
            view[0, layout.width :] = self._known_mask(view[0, : layout.width].tobytes())
        view = view.astype(np.float32)
        if self._step is None:
            return np.array(self._values(self.parameters, view))[0], None
        values, state = self._step(self.parameters, view, self._state, self._last_reward(reward))
        return np.array(values)[0], state

    def _last_reward(self, reward: float | None) -> Array:
        if reward is not None and not abs(reward) < LARGEST_NUMBER:
            raise InputError(BAD_REWARD.format(reward))
        usual, varies = self.usual_reward
        if reward is None and varies and not isinstance(self._state, np.ndarray):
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

        An agent with memory takes it that you do as it says. `reward` is that of the last step.
        """
        values, state = self._evaluate(observation, mask, reward)
        best = int(values.argmax())
        if values[best] == -np.inf:
            raise InputError("The mask allows no action. Do not act once an episode is over.")
        self._state = state
        return self.layout.actions.element(best)

    __call__ = act

    @property
    def is_table(self) -> bool:
        return getattr(self.q, "basis_name", None) in ("table", "grid")

    def q_table(self) -> tuple[np.ndarray, np.ndarray]:
        """A table's states, [state, observed value], and their values, [state, action]."""
        if not self.is_table:
            raise InputError("This agent is not a table. Ask q_values, or export it to .onnx.")
        parameters, start = jax.device_get(self.parameters), self.layout.observations.start
        cells = np.indices(self.q.bins).reshape(self.layout.width, -1).T
        states = parameters["corner"] + (cells + 0.5) / parameters["density"] + start
        values = parameters["weights"].mean(0)
        if "legal" in parameters and self.known_masks:
            values = policies.legal(values, self.known_masks.at(states - start))
        return states, values

    def reset(self) -> None:
        """Mark the start of an episode. It does nothing for an agent without memory."""
        self._state = actor_state.initial(self.q, 1) if self._step else None

    def save(self, path: str | os.PathLike[str]) -> None:
        files.write(Path(path), self.q, self.parameters, self.layout, self.origin)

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
        return f"<Agent {self.origin.algo} on {self.origin.env}, {self.steps:,} steps{scored}>"


def load(path: str | os.PathLike[str], **code: Any) -> Agent:
    """The agent alone, from a file or a run folder."""
    return Agent(*files.read(Path(path), code))
