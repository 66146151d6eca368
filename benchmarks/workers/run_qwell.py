"""Qwell's side of each benchmark."""

import functools
import sys
import time
from pathlib import Path

import common

import qwell

sys.path.insert(0, str(Path(__file__).parents[1]))


def solve(task, seed, save, **settings):
    agent = qwell.train(task, seed=seed, **settings)
    agent.save(save)
    return {"steps": agent.steps}


def score(saved, task, seed):
    return {"mean": qwell.evaluate(saved, task, episodes=100, seed=10_000 + seed).mean}


def rate(env, steps, **settings):
    """Steps a second over the second half of a run."""
    marks = []
    mark = lambda progress: marks.append((time.perf_counter(), progress.step))  # noqa: E731
    qwell.train(env, steps=2 * steps, evaluate_every=0, callback=mark, **settings)
    (start, first), (end, last) = marks[len(marks) // 2], marks[-1]
    return {"steps_per_second": (last - first) / (end - start)}


def throughput(algo, steps, compiled):
    settings = {"batch_size": common.BATCH_SIZE, "train_every": common.TRAIN_EVERY}
    settings |= {"replay_size": common.REPLAY_SIZE, "warmup": common.WARMUP}
    settings |= {"target_every": common.TARGET_EVERY, "envs": common.TRAIN_EVERY if compiled else 1}
    if algo == "pqn":
        envs, rollout, epochs, minibatches, decay = common.PQN.values()
        batch = envs * rollout // minibatches
        settings = {"envs": envs, "rollout": rollout, "trace_decay": decay}
        settings |= {"batch_size": batch, "train_every": batch / epochs}
    settings["atoms"] = common.QUANTILES if algo == "qr-dqn" else common.ATOMS
    return rate("CartPole-v1", steps, algo=algo, hidden=common.HIDDEN, twin=compiled, **settings)


def table_throughput(env, steps, **settings):
    from grid import Grid

    return rate(Grid if env == "Grid" else env, steps, **settings)


def simulator_throughput(steps, env_args, **settings):
    import tasks

    return rate(tasks.Synthetic, steps, env_args=env_args, **settings)


def scores(task, seeds, **settings):
    if task.endswith(":minigrid"):
        import tasks

        task = functools.partial(tasks.minigrid, task.removesuffix(":minigrid"))
    start = time.perf_counter()
    agents = (qwell.train(task, seed=seed, **settings) for seed in seeds)
    means = [qwell.evaluate(agent, task, seed=10_000).mean for agent in agents]
    return {"means": means, "each": (time.perf_counter() - start) / len(seeds)}


def own_task(name, seeds, **settings):
    import tasks

    task, runs = getattr(tasks, name), []
    for seed in seeds:
        start = time.perf_counter()
        agent = qwell.train(task, seed=seed, **settings)
        runs.append([time.perf_counter() - start, tasks.share_of_optimal(task, agent)])
    return {"runs": runs, "learner": agent.config.learner, "ceiling": tasks.share_of_optimal(task)}


def exact_solution(side):
    """A slippery square lake, whose P is worked out on demand."""
    import tasks

    return {"value": float(qwell.solve(tasks.Lake(side), 0.99).q_values(side**2 - 2).max())}


def sampling(size):
    """Drawing and reprioritizing 13 batches of 128, as one round of `per-dqn` does."""
    import jax
    import numpy as np

    from qwell.replay import priorities

    rng = np.random.default_rng(0)
    tree = priorities.assign(priorities.empty_tree(size), np.arange(size), rng.random(size))

    def one_round(tree, uniforms):
        slots, _ = priorities.draw(tree, uniforms)
        return priorities.assign(tree, slots, uniforms + 0.1), None

    run, uniforms = jax.jit(lambda *a: jax.lax.scan(one_round, *a)), rng.random((2000, 13 * 128))
    return common.steps_per_second(
        lambda _: jax.block_until_ready(run(tree, uniforms)), uniforms.size
    )


def acting(calls):
    agent = qwell.train("CartPole-v1", steps=2000)
    seen = agent.layout.observations.space.sample()
    return common.steps_per_second(lambda count: [agent.act(seen) for _ in range(count)], calls)


def read(log):
    from qwell.offline.logs import read_log

    start = time.perf_counter()
    return {"steps": len(read_log(log).steps.reward), "reading": time.perf_counter() - start}


def fit(log, save, **settings):
    qwell.fit(log, **settings).save(save)
    return {}


if __name__ == "__main__":
    jobs = (solve, score, throughput, table_throughput, simulator_throughput, scores, own_task, fit)
    jobs += (exact_solution, sampling, acting, read)
    common.serve(**{job.__name__: job for job in jobs})
