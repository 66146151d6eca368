import pickle

from training.helpers import SAMPLES

import qwell


def test_an_agent_is_pickled_with_what_training_found_out():
    agent = qwell.load(SAMPLES / "v4" / "counts")
    again = pickle.loads(pickle.dumps(agent))
    assert (again.q_values(3) == agent.q_values(3)).all()
    assert (again.stop_reason, again.history) == ("budget", agent.history)
    assert again.score is None


def test_acting_moves_the_memory_on_and_asking_for_values_does_not():
    agent, seen = qwell.load(SAMPLES / "v4" / "stack"), [0.01, -0.1, 0.02, 0.2]
    first = agent.q_values(seen)
    agent.q_values([0, 1, 0, -1])
    assert (agent.q_values(seen) == first).all()
    agent.act([0, 1, 0, -1])
    assert (agent.q_values(seen) != first).all()
    agent.reset()
    assert (agent.q_values(seen) == first).all()
