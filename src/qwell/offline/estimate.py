"""Off-policy evaluation: a policy's value on logged episodes that it was not fitted to.

The method is fitted Q evaluation (Le, Voloshin and Yue 2019).
"""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from qwell.findings import Finding
from qwell.offline.deep_fit import DeepFit, values_at
from qwell.types import Parameters, Trajectory

HELD_OUT = 0.15
LEAST_EPISODES = 10  # with fewer, episodes are cut into stretches before some are held out

# Below these, the estimate rests on too little.
ENOUGH_EPISODES = 10
ENOUGH_MATCHES = 300
ENOUGH_AGREEMENT = 0.15


@dataclass(frozen=True)
class Estimate:
    """Discounted values of the held-out episodes' first states."""

    value: float
    logged_value: float  # of the policy that made the log, by the same method
    episodes: int
    matches: int  # held-out steps in which the log did what the policy would
    agreement: float  # the share of held-out steps that are matches

    def __str__(self) -> str:
        return (
            f"{self.value:.4g}, against {self.logged_value:.4g} for the logged policy, on "
            f"{self.episodes:,} held-out episodes; the log agrees with it in {self.agreement:.0%} "
            "of their steps"
        )


def split(steps: Trajectory, seed: int) -> tuple[Trajectory, Trajectory]:
    """The steps to fit to, and those held out."""
    if steps.is_last.sum() < LEAST_EPISODES:
        stretch = max(len(steps.reward) // (2 * LEAST_EPISODES), 1)
        cuts = np.arange(1, len(steps.reward) + 1) % stretch == 0
        steps = steps._replace(is_last=steps.is_last | cuts)
    episode = np.cumsum(steps.is_last) - steps.is_last
    order = np.random.default_rng(seed).permutation(episode[-1] + 1)
    held = order[episode] < max(HELD_OUT * len(order), 1)
    return jax.tree.map(lambda x: x[~held], steps), jax.tree.map(lambda x: x[held], steps)


def estimate(
    critic: DeepFit, q: Any, parameters: Parameters, held: Trajectory, updates: int
) -> Estimate:
    parts = critic.q.parts
    action = parts.best(values_at(q, parameters, held.observation, held.mask))
    next_action = parts.best(values_at(q, parameters, held.next_observation, held.next_mask))
    logged_next = held.action[(np.arange(len(action)) + ~held.is_last) % len(action)]
    first = np.flatnonzero(np.roll(held.is_last, 1))

    def value_of(actions: np.ndarray, next_actions: np.ndarray) -> float:
        steps = held._replace(is_greedy=parts.are_equal(actions, held.action))
        fitted, _ = critic.values(steps, parts.one_hot(next_actions), updates)
        only = parts.one_hot(actions[first])
        return float(values_at(critic.q, fitted, held.observation[first], only).max(-1).mean())

    matches = (action == held.action).reshape(len(action), -1).mean(-1)  # shares of the parts
    return Estimate(
        value=value_of(action, next_action),
        logged_value=value_of(held.action, logged_next),
        episodes=len(first),
        matches=int(matches.sum()),
        agreement=float(matches.mean()),
    )


def coverage_findings(found: Estimate | None, actions: int) -> list[Finding]:
    if found is None:
        reason = "The log is too short to hold any of it out, so there is no estimate"
    elif found.episodes < ENOUGH_EPISODES:
        reason = f"The estimate rests on only {found.episodes} held-out episodes"
    elif found.matches < ENOUGH_MATCHES or found.agreement < min(ENOUGH_AGREEMENT, 0.5 / actions):
        reason = (
            f"Only {found.matches:,} held-out steps ({found.agreement:.0%}) show what follows the "
            "policy's actions, so the estimate is mostly extrapolation"
        )
    elif found.agreement > 0.97:
        reason = "The log hardly ever tries another action, so the policy can only copy it"
    else:
        return []
    advice = "Trust it little: log more episodes with some random actions, and try it before use."
    return [Finding("thin-coverage", f"{reason}. {advice}")]
