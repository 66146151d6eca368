"""Learning from single steps, each with the window of rows that its return needs."""

from dataclasses import dataclass

import jax

from qwell.learners.deep import DeepState, Exercise, Marks
from qwell.learners.target_rule import TargetRule
from qwell.maths import policies
from qwell.maths.values import Units, ValueKind
from qwell.replay import frames, ring
from qwell.types import Array, Parameters, Plan, Trajectory


@dataclass(frozen=True)
class Transitions:
    rule: TargetRule
    kind: ValueKind
    n_step: int
    whole_round: bool  # λ-returns run to the end of the latest round

    def initial_parameters(self) -> Parameters:
        return {}

    def pack(self, parameters: Parameters, steps: Trajectory) -> tuple[Parameters, Trajectory]:
        return parameters, steps._replace(cue=None, carry=None)

    def values(self, outputs: Array, units: Units) -> Array:
        return self.kind.mean(outputs, units)

    def prepare(self, state: DeepState, slots: Array, plan: Plan) -> tuple[Exercise, Array]:
        q, stored, store = self.rule.q, state.memory.ring.steps, state.frames
        batches, units = ring.read(stored, slots), Units(*state.parameters["units"])

        def targets(online: Parameters, slots: Array) -> Array:
            old = online if state.target is None else online | {"weights": state.target}
            noise = plan.draws.get("targets", (None, None))
            if self.whole_round:
                returns = self.rule.lambda_targets(online, old, stored, plan.gamma, noise, store)
                return returns.reshape(-1, 1)[slots]
            return self.rule.at_slots(
                online, old, stored, slots, self.n_step, plan.gamma, noise, store
            )

        # One large pass is far cheaper than many small ones, unless pictures overflow the cache.
        # But with no target network, it would be a target network in disguise.
        in_bulk = self.whole_round or (state.target is not None and not q.pictures)
        wanted = targets(state.parameters, slots) if in_bulk else None

        def exercise(flat: Array, index: Array) -> tuple[Marks, Array]:
            parameters = state.parameters | {"weights": flat}
            if wanted is None:
                target = targets(jax.lax.stop_gradient(parameters), slots[index])
            else:
                target = wanted[index]
            noise = plan.draws["updates"][index] if q.noisy else None
            outputs = q.outputs(parameters, frames.fetch(store, batches.observation[index]), noise)
            taken = policies.pick(outputs.swapaxes(1, 2), batches.action[index][:, None])
            return Marks(*self.kind.loss(taken, target, units), taken), target

        return exercise, frames.usable(store, batches)
