import numpy as np
import pytest

from offline.sample_log import read_text
from qwell.offline.estimate import Estimate, coverage_findings, split


@pytest.mark.parametrize("length", [5, 200], ids=["episodes", "one long episode"])
def test_whole_stretches_are_held_out_and_no_step_is_lost(length):
    rows = (f"{i // length},{i},0,{i},0,{i + 1}\n" for i in range(200))
    steps = read_text("episode,obs,action,reward,terminated,next_obs\n" + "".join(rows))
    kept, held = split(steps, seed=0)
    assert sorted([*kept.reward, *held.reward]) == list(range(200))
    assert len(held.reward) == 30
    for part in (kept, held):
        assert part.is_last[:-1][np.diff(part.reward) > 1].all()


@pytest.mark.parametrize(
    ("episodes", "matches", "agreement", "cause"),
    [(9, 500, 0.5, "only 9 held-out"), (20, 299, 0.5, "extrapolation"), (20, 500, 0.99, "copy it")],
)
def test_thin_coverage_is_explained(episodes, matches, agreement, cause):
    (finding,) = coverage_findings(Estimate(1, 0, episodes, matches, agreement), actions=2)
    assert cause in str(finding)
