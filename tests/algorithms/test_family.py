import pytest

from algorithms.tiny import assert_traces, tiny
from qwell import parts


@pytest.mark.parametrize(
    "given",
    [
        {"bonus": parts.RND(), "values": parts.Quantile(3), "exploration": parts.NoisyNets()},
        {"bonus": parts.RND(split=False), "replay": parts.LatestRollout(), "frame_stack": 2},
        {
            "bonus": parts.NeverGiveUp(),
            "values": parts.Quantile(3),
            "replay": parts.Prioritized(16),
        },
        {
            "bonus": parts.NeverGiveUp(split=True, bandit=True),
            "replay": parts.LatestRollout(),
            "target": parts.Retrace(),
            "target_network": None,
        },
    ],
)
def test_a_bonus_needs_no_core(given):
    assert_traces(tiny(normalize=True, **given))
