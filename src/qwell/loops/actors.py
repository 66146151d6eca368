"""The loop for Ray actors (Ape-X; Horgan et al. 2018): they play, and this process learns.

Each actor steps its share of the copies, and a round is one piece from each. An actor is never
more than two rounds ahead, so the learner's updates per step are those of `train_every`.
"""

import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from qwell.envs.task import Task
from qwell.errors import RunError
from qwell.learners import Learner
from qwell.loops.chunk import Chunk, Pulse
from qwell.loops.host import Digestion
from qwell.loops.player import Player, Round
from qwell.parallel import cluster
from qwell.parallel.pickling import pack
from qwell.system import runtime
from qwell.types import Array, Parameters, Plan

AHEAD = 2  # rounds that an actor may have been asked for
MOST_DEATHS = 3  # of one actor in a row, with nothing sent between


class _Share:
    """In an actor: some of the copies."""

    def __init__(self, make_task: Callable[[], Task], q: Any, cued: bool, copies: slice) -> None:
        runtime.configure()
        self._task, self._copies = (task := make_task()), copies
        own = task.make_vector_env(copies.stop - copies.start, in_step=True)
        self._player = Player(q, own, task.layout, cued)

    def start(self, seeds: list[int]) -> None:
        self._player.start(seeds)

    def play(self, parameters: Parameters, dice: Array, noise: Array | None, steps: int) -> Round:
        if "members" in parameters:
            parameters = parameters | {"members": parameters["members"][self._copies]}
        ticks = self._player.ticks(jax.device_put(parameters), dice, noise, steps)
        played = self._player.drive(ticks, steps)
        return played._replace(outcomes=played.outcomes.astype(np.float32, copy=False))


class _Seat:
    """An actor, and the requests that it still owes, which a successor would take over."""

    def __init__(self, parcel: bytes, copies: slice) -> None:
        self._parcel, self.copies, self._actor = parcel, copies, cluster.Actor(parcel)
        self._owed: deque[tuple[Any, Any]] = deque()
        self._seeds: list[int] = []

    def ask(self, *request: Any) -> None:
        self._owed.append((request, self._actor.ask(*request)))

    def start(self, seeds: list[int]) -> None:
        self._owed.clear()
        self._seeds = seeds
        self.ask("start", seeds)

    def collect(self) -> tuple[Round, bool]:
        """The next round, and whether its episodes began anew because the actor had died."""
        for deaths in range(MOST_DEATHS):
            try:
                while (played := cluster.collect(self._owed[0][1])) is None:
                    self._owed.popleft()
                self._owed.popleft()
                return played, deaths > 0
            except cluster.ActorDied as error:
                cause = error
            if deaths + 1 < MOST_DEATHS:
                print("qwell: An actor died. A new one takes over its copies.", file=sys.stderr)
                self._replace()
        raise RunError(f"An actor keeps dying, so the environment may be crashing it: {cause}")

    def _replace(self) -> None:
        requests = [request for request, _ in self._owed if request[0] == "play"]
        self._actor = cluster.Actor(self._parcel)
        self.start(
            np.random.default_rng(self._seeds).integers(2**30, size=len(self._seeds)).tolist()
        )
        for request in requests:
            self.ask(*request)

    def close(self) -> None:
        self._actor.close()


class ActorLoop:
    world = None

    def __init__(self, learner: Learner, task: Task, copies: int, actors: int) -> None:
        self._learner, self._layout, self._copies = learner, task.layout, copies
        self._seats, each = [], copies // actors
        for share in (slice(first, first + each) for first in range(0, copies, each)):
            work = partial(_Share, task.again, learner.q, learner.cued, share)
            self._seats.append(seat := _Seat(pack(work, [task.name], afar=True), share))
            task.on_close(seat.close)

    def start(self, rng: np.random.Generator) -> None:
        seeds = rng.integers(2**30, size=self._copies).tolist()
        for seat in self._seats:
            seat.start(seeds[seat.copies])

    def advance(
        self, state: Any, plan: Plan, steps: int, rng: np.random.Generator, pulse: Pulse
    ) -> tuple[Any, Chunk]:
        dice, noise, asked = np.stack(plan.dice, -1), plan.draws.get("acting"), 0
        round_steps, stopping = dice[0, ..., 0].size, False
        digestion = Digestion(self._learner, self._layout, False, state, plan, overlap=False)
        for index in range(len(dice)):
            published = cluster.share(jax.device_get(digestion.parameters))
            while asked < min(index + AHEAD, len(dice)) and not stopping:
                for seat in self._seats:
                    own = None if noise is None else noise[asked, seat.copies]
                    request = (dice[asked, :, seat.copies], own, steps + asked * round_steps)
                    seat.ask("play", published, *request)
                asked += 1
            if index == asked:
                break
            pieces, restarted = zip(*(seat.collect() for seat in self._seats), strict=True)
            if any(restarted):  # no return may run on from the dead actor's last step
                digestion.state = self._learner.interrupt(digestion.state)
            digestion.take(jax.tree.map(lambda *parts: np.concatenate(parts, 1), *pieces))
            stopping |= pulse(steps + (index + 1) * round_steps)
        return digestion.chunk()
