import runpy
from pathlib import Path


def test_replay_prevents_forgetting():
    errors = runpy.run_path(str(Path(__file__).parents[2] / "examples/forgetting.py"))["errors"]
    (learnt, drifted), (_, held) = errors(replay=False), errors(replay=True)
    assert drifted > 3 * max(learnt, held)
