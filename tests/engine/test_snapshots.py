from pathlib import Path

from probes import training_of

from qwell.engine.snapshots import MOST_MAPS, Snapshots


def test_snapshots_stay_few_and_a_resume_drops_those_after_its_checkpoint():
    training = training_of("FrozenLake-v1")
    snapshots = Snapshots(training, Path())
    for step in range(100, 10_000, 100):
        snapshots.after_iteration({"step": step, "eval_return": 0.0})
    steps = [each.step for each in snapshots.evidence().maps]
    assert MOST_MAPS // 2 <= len(steps) <= MOST_MAPS
    snapshots.save()
    training.clock.steps = steps[2]
    assert [each.step for each in Snapshots(training, Path()).evidence().maps] == steps[:3]
