"""How often a study names a false winner or finds a true one, and how often its intervals hold.

It simulates scores, and trains nothing.
"""

import numpy as np

from qwell.studies import statistics

STUDIES = 4000
rng = np.random.default_rng(0)

SHAPES = {
    "normal": lambda size: rng.normal(size=size),
    "skewed": lambda size: rng.exponential(size=size),
    "heavy tails": lambda size: rng.standard_t(2, size),
    "half at the top score": lambda size: np.minimum(rng.normal(size=size), 0),
    "0 or 1": lambda size: rng.integers(2, size=size),
    "half fail": lambda size: (rng.random(size) > 0.5) + 0.05 * rng.normal(size=size),
    "three in ten fail": lambda size: (rng.random(size) > 0.3) + 0.05 * rng.normal(size=size),
    "shared luck": lambda size: rng.normal(size=size) + rng.normal(size=(size[0], 1, size[2])),
}


def differences(scores):
    """[study, variant after the first], from scores as [study, variant, seed]."""
    p_values = [
        statistics.holm([statistics.rank_sum_p_value(other, first) for other in others])
        for first, *others in scores
    ]
    return np.array(p_values) <= statistics.LEVEL


def coverage(draw, seeds):
    """Of the intervals of the interquartile mean and of P, between equal variants."""
    truth = statistics.interquartile_mean(draw((10**6, 1, 1)).ravel())
    scores = draw((STUDIES, 2, seeds))
    _, low, high = np.hstack([statistics.typical(each) for each in np.split(scores[:, 0], 20)])
    chances = [statistics.improvement(*each) for each in scores]
    holds_half = [chance.low <= 0.5 <= chance.high for chance in chances]
    return np.mean((low <= truth) & (truth <= high)), np.mean(holds_half)


if __name__ == "__main__":
    for seeds in (5, 10):
        for variants in (2, 5):
            size = (STUDIES, variants, seeds)
            false = max(differences(draw(size)).any(-1).mean() for draw in SHAPES.values())
            second = np.arange(variants)[:, None] == 1
            found = (differences(rng.normal(size=size) + lead * second)[:, 0] for lead in (1, 2, 3))
            cells = [seeds, variants, f"{false:.1%}", *(f"{each.mean():.0%}" for each in found)]
            print("|", " | ".join(map(str, cells)), "|")
        for name, draw in SHAPES.items():
            mean, chance = coverage(draw, seeds)
            print(f"{seeds} seeds, {name}: intervals hold {mean:.1%} and {chance:.1%}")
