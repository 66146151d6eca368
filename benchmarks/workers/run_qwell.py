"""Qwell's side of each benchmark."""

import contextlib
import dataclasses
import functools
import os
import pickle
import sys
import time
from pathlib import Path

import common
import numpy as np

import qwell

sys.path.insert(0, str(Path(__file__).parents[1]))


def solve(task, seed, save, **settings):
    agent = qwell.train(task, seed=seed, **settings)
    agent.save(save)
    return {"steps": agent.steps}


def first_reaching(task, seed, threshold, started):
    """As the peers are timed: to the first 50-episode mean over the threshold, scoring aside."""
    found = {"scoring": 0.0, "solved": False}

    def is_solved(progress):
        start = time.time()
        mean = qwell.evaluate(progress.agent(), task, episodes=50, seed=progress.step).mean
        found["seconds"] = start - started - found["scoring"]
        found["scoring"] += time.time() - start
        found["solved"] = bool(mean >= threshold)
        return found["solved"]

    agent = qwell.train(task, seed=seed, callback=is_solved, progress=False)
    fresh = qwell.evaluate(agent, task, episodes=200, seed=10_000 + seed).mean
    return found | {"steps": agent.steps, "mean": fresh}


def call(function, target, settings):
    function, start = getattr(qwell, function), time.perf_counter()
    function(target, **settings)
    return {"seconds": time.perf_counter() - start}


def score(saved, task, seed):
    return {"mean": qwell.evaluate(saved, task, episodes=100, seed=10_000 + seed).mean}


def rate(env, steps, **settings):
    """Steps a second over the second half of a run."""
    marks = []
    mark = lambda progress: marks.append((time.perf_counter(), progress.step))  # noqa: E731
    qwell.train(env, steps=2 * steps, evaluate_every=0, callback=mark, **settings)
    (start, first), (end, last) = marks[len(marks) // 2], marks[-1]
    return {"steps_per_second": (last - first) / (end - start)}


def rate_with(parts, levels, steps):
    import tasks

    return rate(functools.partial(tasks.Levers, parts, levels), steps, envs=20)


def same_work(compiled):
    settings = {"batch_size": common.BATCH_SIZE, "train_every": common.TRAIN_EVERY}
    settings |= {"replay_size": common.REPLAY_SIZE, "warmup": common.WARMUP}
    settings |= {"target_every": common.TARGET_EVERY, "envs": common.TRAIN_EVERY if compiled else 1}
    return settings


def many_seeds(seeds, steps):
    start = time.perf_counter()
    settings = {"algo": "dqn", "evaluate_every": 0, **same_work(compiled=True)}
    qwell.train("CartPole-v1", seeds=seeds, steps=steps, progress=False, **settings)
    return {"cores": sum(os.times()[:4]) / (time.perf_counter() - start)}


def waiting(actors, steps):
    import tasks

    return rate(tasks.Waiting, steps, actors=actors, envs=actors, rollout=20, workers=0)


def actors_solve(seed, started):
    marks = []
    mark = lambda progress: marks.append((time.time(), progress.step))  # noqa: E731
    agent = qwell.train("CartPole-v1", actors=common.ACTORS, seed=seed, callback=mark)
    (start, first), (end, last) = marks[0], marks[-1]
    solved = agent.stop_reason == "threshold"
    return {
        "seconds": end - started,
        "solved": solved,
        "steps_per_second": (last - first) / (end - start),
    }


@contextlib.contextmanager
def training_of(env, **given):
    from qwell.engine.settings import config_for, open_task
    from qwell.training.loop import Training

    with open_task(env, given) as task:
        yield Training(task, config_for(task, given))


def advance(training, steps):
    """Take at least so many more steps."""
    from qwell.training.loop import LoopCallback

    goal = training.clock.steps + steps

    class Stop(LoopCallback):
        def on_rollout(self, steps):
            self.stop_reason = "callback" if steps >= goal else None
            return steps >= goal

    training.run([Stop()])


def feeding(env, algo, rollouts):
    """What crosses between an actor and the learner, and the learner's pace on it alone."""
    import jax

    from qwell.runners.acting import RolloutActor, packed_noise
    from qwell.runners.python_envs import Updates, update_program

    given = {"algo": algo, "twin": False, "steps": 10**7, "evaluate_every": 0}
    with training_of(env, **given) as training:
        training.clock.steps = 10**5
        algorithm, schedule = training.algorithm, training.schedule(2 * rollouts)
        program = update_program(algorithm)
        updates = Updates(algorithm, program, training.state.learner, schedule, overlap=False)
        actor = RolloutActor(algorithm, training.runner.envs, training.task.layout)
        noise = packed_noise(schedule.exploration)[0]
        rollout = actor.drive(actor.stepper(updates.parameters, noise, None, 0), 0)
        rollout = rollout._replace(outcomes=rollout.outcomes.astype(np.float32))
        sizes = [len(pickle.dumps(jax.device_get(each))) for each in (rollout, updates.parameters)]
        result = common.steps_per_second(
            lambda _: [updates.add(rollout) for _ in range(rollouts)],
            rollouts * algorithm.rollout_steps,
        )
    return result | {
        "step_bytes": sizes[0] / algorithm.rollout_steps,
        "weight_bytes": sizes[1],
        "rollout": algorithm.rollout_steps,
    }


def compiled_loop(vectorised, seeds=8):
    """Whether `vmap` over seeds pays: the compiled loop alone, in total steps a second."""
    import jax

    from qwell.runners.compiled_envs import iterate

    given = {"algo": "dqn", "steps": 10**7, **same_work(compiled=True)}
    with training_of("CartPole-v1", **given) as training:
        advance(training, 1)
        schedule, env = training.schedule(20), jax.device_put(training.task.twin)
    noise = schedule.exploration
    shape = (*noise.uniform.shape, env.step_draws + env.reset_draws)
    uniforms = np.random.default_rng(0).random(shape, np.float32)

    def iteration(learner, envs, noise, draws, uniforms):
        own = schedule._replace(exploration=noise, draws=draws)
        own = jax.tree.map(jax.numpy.asarray, own)
        return iterate(training.algorithm, env, learner, envs, own, uniforms, 20, 500)[:2]

    inputs = (training.state.learner, training.runner.env_state, noise, schedule.draws, uniforms)
    if vectorised:
        iteration = jax.vmap(iteration)
        inputs = jax.tree.map(lambda x: np.stack([x] * seeds), inputs)
        inputs = jax.device_put(inputs)  # on an accelerator, if there is one
    program, carried = jax.jit(iteration, donate_argnums=0), list(inputs[:2])

    def run(_):
        for _ in range(20):
            carried[:] = jax.block_until_ready(program(*carried, *inputs[2:]))

    return common.steps_per_second(run, 20 * noise.uniform.size * (seeds if vectorised else 1))


@dataclasses.dataclass(frozen=True)
class MostCurious:
    """A family's Q-function, as its last policy sees it."""

    q: object

    def __getattr__(self, name):
        return getattr(self.q, name)

    def step(self, parameters, row, is_first, context, carry):
        context = context._replace(policy=0 * context.policy + len(self.q.betas) - 1)
        return self.q.step(parameters, row, is_first, context, carry)


def hard_task(task, seed, limit=300, **settings):
    import hard_tasks

    env, deadline = getattr(hard_tasks, task), time.time() + limit
    if task == "deep_sea":
        settings["env_args"]["mapping_seed"] = seed
    agent = qwell.train(env, seed=seed, callback=lambda _: time.time() > deadline, **settings)
    result = {"score": agent.score.mean, "steps": agent.steps}
    if goal := settings.get("goal"):  # how far the most curious member gets, greedily
        curious = qwell.Agent(MostCurious(agent.q), agent.parameters, agent.layout, agent.origin)
        result["curious_goal"] = qwell.evaluate(curious, env, goal=goal).mean_goal
    if members := [row for row in agent.history if "member_mean" in row]:
        result |= {
            "first_member": members[0]["member_mean"],
            "last_member": members[-1]["member_mean"],
        }
        result["favourite"] = members[-1]["member_favourite"]
    return result


def throughput(algo, steps, compiled):
    settings = same_work(compiled)
    if algo == "pqn":
        envs, rollout, epochs, minibatches, decay = common.PQN.values()
        batch = envs * rollout // minibatches
        settings = {"envs": envs, "rollout": rollout, "trace_decay": decay}
        settings |= {"batch_size": batch, "train_every": batch / epochs}
    settings["atoms"] = common.QUANTILES if algo == "qr-dqn" else common.ATOMS
    return rate("CartPole-v1", steps, algo=algo, hidden=common.HIDDEN, twin=compiled, **settings)


def atari(steps):
    settings = {"replay_size": 10_000, "warmup": 100, "max_episode_steps": 500}
    return rate("PongNoFrameskip-v4", steps, algo="dqn", **settings)


def atari_profile(steps):
    """Microseconds for each step, with one part running at a time. Give the process one core."""
    from qwell.envs.vector.atari import AleVectorEnv
    from qwell.runners.python_envs import Updates

    spent = {"emulation and frames": 0.0, "learning": 0.0}

    def timed(part, method):
        def call(*arguments, **options):
            start = time.perf_counter()
            method(*arguments, **options)
            spent[part] += time.perf_counter() - start

        return call

    AleVectorEnv.step = timed("emulation and frames", AleVectorEnv.step)
    Updates._update = timed("learning", Updates._update)
    given = {"overlap": False, "warmup": 1000, "steps": 10**6, "evaluate_every": 0}
    with training_of("PongNoFrameskip-v4", **given) as training:
        advance(training, 2000)
        spent.update(dict.fromkeys(spent, 0.0))
        first, start = training.clock.steps, time.perf_counter()
        advance(training, steps)
        spent["acting and the rest"] = time.perf_counter() - start - sum(spent.values())
    taken = training.clock.steps - first
    return {"microseconds": {part: 1e6 * seconds / taken for part, seconds in spent.items()}}


def footprint(env, algo, steps):
    import jax

    given = {"algo": algo, "warmup": 1000, "steps": 10**8, "evaluate_every": 0}
    with training_of(env, **given) as training:
        result = common.steps_per_second(functools.partial(advance, training), steps)
    learner = training.state.learner
    replay = jax.tree.leaves((learner.replay, learner.sampler, learner.frames))
    return result | {
        "replay_size": training.config.replay_size,
        "replay_bytes": sum(x.nbytes for x in replay),
    }


def save_full_replay(out):
    """A short run of `dqn` on Pong, whose replay is then marked as full."""
    from qwell.engine import search

    save = search.save_checkpoint

    def save_as_full(training, *arguments):
        learner = training.state.learner
        frames = learner.frames._replace(written=np.int32(len(learner.frames.parts[0])))
        replay = learner.replay._replace(filled=np.int32(learner.replay.shape[0]))
        training.state = training.state._replace(
            learner=learner._replace(frames=frames, replay=replay)
        )
        save(training, *arguments)

    search.save_checkpoint = save_as_full
    settings = {"replay_size": 10**6, "warmup": 200, "max_episode_steps": 20, "report": False}
    qwell.train("ALE/Pong-v5", algo="dqn", steps=400, out=out, **settings)
    return {"file_bytes": sum(each.stat().st_size for each in Path(out).rglob("state.*"))}


def resume_full_replay(out):
    return {"steps": qwell.resume(out, steps=800, report=False).steps}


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
    agents = [qwell.train(task, seed=seed, **settings) for seed in seeds]
    means = [qwell.evaluate(agent, task, seed=10_000).mean for agent in agents]
    diverged = sum(each.kind == "divergence" for agent in agents for each in agent.findings)
    return {
        "means": means,
        "diverged": diverged,
        "each": (time.perf_counter() - start) / len(seeds),
    }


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
    """Drawing and reprioritizing 13 batches of 128, as one rollout of `per-dqn` does."""
    import jax

    from qwell.replay import priorities

    rng = np.random.default_rng(0)
    tree = priorities.assign(priorities.empty_tree(size), np.arange(size), rng.random(size))

    def one_rollout(tree, uniforms):
        slots, _ = priorities.draw(tree, uniforms)
        return priorities.assign(tree, slots, uniforms + 0.1), None

    run, uniforms = jax.jit(lambda *a: jax.lax.scan(one_rollout, *a)), rng.random((2000, 13 * 128))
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
    jobs += (exact_solution, sampling, acting, call, read, atari, atari_profile, footprint)
    jobs += (many_seeds, waiting, actors_solve, hard_task, feeding, compiled_loop, rate_with)
    jobs += (first_reaching, save_full_replay, resume_full_replay)
    common.serve(**{job.__name__: job for job in jobs})
