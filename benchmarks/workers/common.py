"""What every worker shares. Workers run in the peers' environments, so this needs only NumPy."""

import json
import sys
import time

import numpy as np

# The "same work" of the throughput benchmark, on CartPole-v1.
HIDDEN = [64, 64]
BATCH_SIZE = 32
TRAIN_EVERY = 4
REPLAY_SIZE = 50_000
WARMUP = 1_000
TARGET_EVERY = 500
QUANTILES = 32
ATOMS = 51
ACTORS = 2

# Rejax's PQN settings: 32 envs x 64 steps, 4 epochs of 16 minibatches.
PQN = {"envs": 32, "rollout": 64, "epochs": 4, "minibatches": 16, "lambda": 0.95}


def serve(**jobs):
    """Run the job that the command line names, and print its result as one line of JSON."""
    print(json.dumps(jobs[sys.argv[1]](**json.loads(sys.argv[2]))))


def steps_per_second(advance, steps):
    """Time `advance(steps)` after an equal run, so that start-up and compilation are left out."""
    advance(steps)
    start = time.perf_counter()
    advance(steps)
    return {"steps_per_second": steps / (time.perf_counter() - start)}


def exact_return(model, chosen):
    """The expected return of taking the `chosen` action in each state, on a task with no end."""
    taken = np.isin(model["pair"], np.arange(len(chosen)) * model["actions"] + chosen)
    pair, chance, after, reward = (
        model[k][taken] for k in ("pair", "probability", "next", "reward")
    )
    values = np.zeros(len(chosen))
    for _ in range(model["horizon"]):
        values = np.bincount(pair // model["actions"], chance * (reward + values[after]))
    return float(values @ model["starts"])
