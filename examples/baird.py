"""The deadly triad on Baird's counterexample (Sutton and Barto, section 11.2).

The policy always takes the solid action, to state 6, and every true value is 0. Episodes of one
step from any state update all seven states equally, as the book's behaviour policy does: that is
what makes the updates off-policy.
"""

import qwell
from qwell.envs.builtin.textbook import Baird

SOLID = 1
TRIAD = {"features": Baird.features, "gamma": 0.99, "max_episode_steps": 1}
CASES = {
    "all three": TRIAD,
    "no approximation (a table)": TRIAD | {"features": None},
    # Nothing is ever paid, so a target with no next value in it is the true return.
    "no bootstrapping": TRIAD | {"gamma": 0.0},
    "no off-policy updates (follow the policy)": TRIAD | {"max_episode_steps": 100},
}


def main():
    largest = {}
    for name, settings in CASES.items():
        values = qwell.predict(
            "qwell/Baird-v0",
            lambda state: SOLID,
            initial_value=1,
            learning_rate=0.1,
            steps=8000,
            **settings,
        )
        largest[name] = max(abs(values(state)) for state in range(7))
        print(f"{name:42} largest value {largest[name]:.3g}")
    return largest


if __name__ == "__main__":
    main()
