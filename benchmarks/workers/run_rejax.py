"""Rejax: a whole run is one compiled program."""

import time

import common
import jax
import rejax

THRESHOLDS = {"CartPole-v1": 475, "Acrobot-v1": -100, "MountainCar-v0": -110}
PQN_STEPS = 131_072


def without_evaluation(algo, task, steps, **settings):
    agent = algo.create(
        env=task, total_timesteps=steps, eval_freq=steps, skip_initial_evaluation=True, **settings
    )
    return agent.replace(eval_callback=lambda *_: ()), agent.eval_callback


def pqn(task, steps):
    return without_evaluation(
        rejax.PQN,
        task,
        steps,
        num_envs=common.PQN["envs"],
        num_steps=common.PQN["rollout"],
        num_epochs=common.PQN["epochs"],
        num_minibatches=common.PQN["minibatches"],
        td_lambda=common.PQN["lambda"],
        learning_rate=1e-3,
        eps_end=0.1,
        exploration_fraction=0.2,
    )


def dqn(task, steps):
    return without_evaluation(
        rejax.DQN,
        task,
        steps,
        num_envs=common.TRAIN_EVERY,  # it makes one update for each step of all the envs
        batch_size=common.BATCH_SIZE,
        buffer_size=common.REPLAY_SIZE,
        fill_buffer=common.WARMUP,
        target_update_freq=common.TARGET_EVERY,
        polyak=0.0,
        ddqn=False,
        agent_kwargs={"activation": "relu"},
    )


def solve(task, seed, started, limit):
    """A run of fixed length, since a compiled Rejax run cannot stop early."""
    agent, evaluate = pqn(task, PQN_STEPS)
    state, _ = jax.block_until_ready(jax.jit(agent.train)(jax.random.PRNGKey(seed)))
    seconds = time.time() - started
    _, returns = evaluate(agent, state, jax.random.PRNGKey(seed + 1))
    solved = bool(returns.mean() >= THRESHOLDS[task]) and seconds < limit
    return {"seconds": seconds, "solved": solved, "steps": PQN_STEPS}


def throughput(algo, steps):
    agent, _ = {"dqn": dqn, "pqn": pqn}[algo]("CartPole-v1", steps)
    train = jax.jit(agent.train)
    return common.steps_per_second(
        lambda _: jax.block_until_ready(train(jax.random.PRNGKey(0))), steps
    )


def many_seeds(seeds, steps):
    train = jax.jit(jax.vmap(dqn("CartPole-v1", steps)[0].train))
    keys = jax.random.split(jax.random.PRNGKey(0), seeds)
    return common.steps_per_second(lambda _: jax.block_until_ready(train(keys)), seeds * steps)


if __name__ == "__main__":
    common.serve(solve=solve, throughput=throughput, many_seeds=many_seeds)
