"""Small tasks with exact answers, registered with Gymnasium as `qwell/<Name>-v0`."""

import gymnasium

# Each environment's module, time limit and summary.
BUILT_IN = {
    "Rooms": ("rooms", 100, "Find the way out of six rooms, with masked doors"),
    "Corridor": ("textbook", 100, "Walk right along six states"),
    "TicTacToe": ("tic_tac_toe", None, "Learn the rule: mark every cell once"),
    "Warehouse": ("warehouse", None, "Scan parcels, under a reward with a loophole"),
    "HeatPump": ("heat_pump", 168, "Keep a house comfortable on a varying tariff"),
    "RandomWalk": ("textbook", None, "Sutton and Barto's 1,000 states, for prediction"),
    "Baird": ("textbook", 100, "The counterexample on which off-policy learning diverges"),
}


def register() -> None:
    for name, (module, time_limit, _) in BUILT_IN.items():
        entry_point = f"{__name__}.{module}:{name}"
        gymnasium.register(f"qwell/{name}-v0", entry_point, max_episode_steps=time_limit)
