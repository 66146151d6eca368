"""Whether two measurements differ by more than another processor's rounding, and how."""

import numpy as np

from qwell.types import Array

DATA_TOLERANCE = 1e-6
STEP_TOLERANCE = 1e-5
FUNCTION_TOLERANCE = 1e-3
SUDDEN = 10_000  # times any earlier difference
REWARD_COLUMN = -3

Terms = list[tuple[str, str]]  # a place in the code, and a number or an operator there


def are_close(then: Array, now: Array, tolerance: float) -> bool:
    # What should be zero may be rounding noise, which is small beside the other values.
    floor = 0.1 * tolerance * np.median(np.abs(then[then != 0])) if then.any() else 0
    return then.shape == now.shape and np.allclose(then, now, tolerance, floor)


def in_replay(then: Array, now: Array) -> str | None:
    """Rounding may grow large in a chaotic simulator, but only an edit shows suddenly."""
    if then.shape[1] != now.shape[1]:
        return "its observation has another size"
    then, now = then[: len(now)], now[: len(then)]
    errors = np.abs(then - now) / (np.abs(then).max(0) + 0.1)
    worst = errors.max(-1)
    earlier = np.append(0, np.maximum.accumulate(worst)[:-1])
    sudden = worst > np.maximum(STEP_TOLERANCE, SUDDEN * earlier)
    if not sudden.any() or earlier[step := sudden.argmax()] > STEP_TOLERANCE:
        return None
    start = f"step {step + 1} of a seeded replay"
    if errors[step, REWARD_COLUMN] > STEP_TOLERANCE:
        return f"{start} pays {now[step, REWARD_COLUMN]:g}, not {then[step, REWARD_COLUMN]:g}"
    if errors[step, :REWARD_COLUMN].max() > STEP_TOLERANCE:
        return f"{start} gives another observation"
    return f"the episode ends differently at {start}"


def in_numbers(then: Terms, now: Terms) -> str | None:
    """Only which numbers there are, so that code may be rearranged."""
    lines = []
    for ours, theirs, verb in ((now, then, "is new in"), (then, now, "is gone from")):
        known = {term for _, term in theirs}
        lines += [f"{term} {verb} {place}" for place, term in ours if term not in known][:1]
    return f"the number {' and '.join(lines)}" if lines else None


def in_terms(then: Terms, now: Terms) -> str | None:
    for (_, old), (place, new) in zip(then, now, strict=False):
        if old != new:
            return f"{place} has {new} where it had {old}"
    return None if len(then) == len(now) else f"{max(then, now, key=len)[-1][0]} was edited"
