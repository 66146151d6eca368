"""The tasks that `auto` is developed against."""

import hard_tasks
import tasks

from suite import published
from suite.common import OPTIMUM, Task, trade
from suite.trades import exploration, horizon, memory, noise, small

RL_ZOO = "RL Zoo's PPO after 100,000 steps"

# The numbers are the floor, the reference and the episodes to score.
TASKS = (
    trade(horizon.Savings, "horizon", 1433.9, 2160, 1, constant_is_best=True),
    trade(horizon.Storage, "horizon", 0, 684.55, 10),
    trade(horizon.Fishery, "horizon", 71.87, 246.14, 10),
    trade(horizon.Apprentice, "horizon", 801.89, 1267.4, 10),
    trade(horizon.Turbine, "horizon", 391.85, 594.36, 15),
    trade(horizon.Plantation, "horizon", 20.268, 31.934, 90),
    trade(horizon.Broker, "horizon", 4.7156, 9.0538, 60),
    trade(horizon.Marina, "horizon", 33.764, 61.426, 20),
    trade(horizon.Mutual, "horizon", 17.965, 151.74, 37),
    trade(memory.Courier, "memory", 0.37, 1.3233, 400),
    trade(memory.Inspection, "memory", 0.0131, 0.8311, 400),
    Task("MemoryChain30", "memory", published.memory_chain, OPTIMUM, 0.065, 1, 400),
    Task("BlindCartPole", "memory", hard_tasks.blind_cartpole, OPTIMUM, 19.975, 500, 40),
    trade(memory.Pharmacy, "memory", 0.37625, 1, 800),
    trade(memory.WaterMain, "memory", -86.314, -41.234, 70),
    trade(memory.Suppliers, "memory", 20.144, 24.412, 500),
    Task("RepeatPrevious", "memory", published.repeat_previous, OPTIMUM, -0.49542, 1, 100),
    trade(memory.Dyer, "memory", 0.076506, 0.91909, 500),
    Task("RepeatFirst", "memory", published.repeat_first, OPTIMUM, -0.44, 1, 400),
    trade(memory.Skipper, "memory", 19.935, 44.8, 200),
    trade(memory.Lineman, "memory", 0.357, 0.948, 1000),
    Task("KeyMaze", "exploration", tasks.KeyMaze, OPTIMUM, 0, 1, 150),
    Task("DeepSea30", "exploration", published.deep_sea_30, OPTIMUM, -0.005, 0.99, 1),
    trade(exploration.Prospector, "exploration", 0.1, 1, 200),
    trade(exploration.Commissioning, "exploration", 0.05, 1, 200),
    trade(exploration.Pilot, "exploration", 0, 1, 300),
    trade(exploration.Foundry, "exploration", 0, 1, 300),
    trade(exploration.Aviator, "exploration", 0.1, 1, 200),
    trade(exploration.Haulier, "exploration", 0, 1, 200),
    Task("SwingUp", "exploration", published.swing_up, published.swing_and_balance, 0, 806.11, 20),
    trade(noise.Mailing, "noise", 0, 14.785, 100),
    trade(noise.Bearings, "noise", -469.75, -127.26, 40),
    trade(noise.Claims, "noise", 0, 51.15, 150),
    Task("Umbrella", "noise", published.Umbrella, OPTIMUM, 0.0375, 1, 800),
    trade(noise.Dealer, "noise", 0, 35.638, 150),
    trade(noise.Canvasser, "noise", 0.0892, 0.22, 1000),
    Task("DoorKey5x5", "board", published.door_key, RL_ZOO, 0.0509, 0.964, 100),
    trade(small.Forklift, "board", -0.3215, 0.9325, 400),
    trade(small.Noughts, "board", -0.9185, 0.9275, 2000),
    Task("LavaGap", "board", published.lava_gap, published.cross_the_lava, 0.002875, 0.94812, 200),
    trade(small.Stevedore, "board", 13.021, 22.251, 1500),
    Task("Obstacles6x6", "board", published.moving_obstacles, published.dodge, 0, 0.90566, 200),
    Task("CartPole", "easy", published.cartpole, OPTIMUM, 20.8, 500, 30),
    Task("Acrobot", "easy", published.acrobot, published.pump_the_swing, -496.42, -83.58, 50),
    Task("Catch", "easy", published.catch, OPTIMUM, -0.54, 1, 500),
    trade(small.CallCentre, "easy", -197.2, -123.78, 200),
    trade(small.Winder, "easy", -40.179, -7.2499, 300),
    Task(
        "HigherLower", "easy", published.higher_lower, published.count_cards, 0.014295, 0.51558, 300
    ),
)

# Run only when named, and given ten minutes.
EXTRAS = (Task("DeepSea50", "exploration", published.deep_sea_50, OPTIMUM, -0.005, 0.99, 1),)
