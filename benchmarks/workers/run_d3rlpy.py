"""d3rlpy's discrete CQL on a log, with standardised observations and otherwise its defaults.

It is scored off the clock: exactly, on a model that the caller saved, or by playing CartPole.
"""

import contextlib
import sys
import time

import common
import d3rlpy
import gymnasium
import numpy as np

CHECK_EVERY = 500  # updates


def pole_score(algo):
    envs = [gymnasium.make("CartPole-v1") for _ in range(30)]
    seen = np.array([env.reset(seed=seed)[0] for seed, env in enumerate(envs)])
    live, total = set(range(len(envs))), 0
    while live:
        actions = algo.predict(seen)
        for i in sorted(live):
            seen[i], _, terminated, truncated, _ = envs[i].step(int(actions[i]))
            total += 1
            live -= {i} if terminated or truncated else set()
    return total / len(envs)


def fit(log, goal, first_goal, model, seed, started, limit):
    table = np.loadtxt(log, delimiter=",", skiprows=1, dtype=np.float32)
    width = (table.shape[1] - 5) // 2
    seen, (action, reward, ended, cut) = table[:, 1 : 1 + width], table[:, 1 + width :].T[:4]
    model, scoring, best = model and dict(np.load(model)), 0.0, -np.inf
    first = limit
    with contextlib.redirect_stdout(sys.stderr):
        d3rlpy.seed(seed)
        dataset = d3rlpy.dataset.MDPDataset(
            seen, action.astype(int), reward, ended, cut * (1 - ended)
        )
        scaler = d3rlpy.preprocessing.StandardObservationScaler()
        algo = d3rlpy.algos.DiscreteCQLConfig(observation_scaler=scaler).create()
        quiet = {"show_progress": False, "logger_adapter": d3rlpy.logging.NoopAdapterFactory()}
        for _ in algo.fitter(dataset, 10**7, CHECK_EVERY, **quiet):
            start = time.time()
            seconds = start - started - scoring
            best = max(
                best,
                common.exact_return(model, algo.predict(model["states"]))
                if model
                else pole_score(algo),
            )
            scoring += time.time() - start
            first = min(first, seconds) if best >= first_goal else first
            if best >= goal or seconds > limit:
                break
    return {"seconds": seconds, "solved": bool(best >= goal), "best": best, "first": first}


if __name__ == "__main__":
    common.serve(fit=fit)
