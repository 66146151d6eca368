import pytest
from gymnasium import spaces
from probes import Scripted

import qwell
from qwell.api import checking


@pytest.fixture(autouse=True)
def _five_episodes(monkeypatch):
    monkeypatch.setattr(checking, "SECONDS", 0)


def test_check_says_where_it_crashed_and_sees_a_misnamed_mask():
    def script(t, action):
        return [0.0], [1, 1][t], False, False, {}

    (crash,) = qwell.check(Scripted(script)).findings
    assert f"script, at line {script.__code__.co_firstlineno + 1} of {__file__}" in crash.message
    misnamed = Scripted(lambda t, a: ([t], t, t == 2, False, {"legal": [1, 1]}))
    assert "unread-mask" in [finding.kind for finding in qwell.check(misnamed).findings]


def test_the_facts_describe_the_spaces_and_random_play():
    env = Scripted(lambda t, a: (t, t, t == 3, False, {}), spaces.Discrete(4))
    result = qwell.check(env)
    assert result.ok
    assert result.facts["table_size"] == {"states": 4, "actions": 2, "values": 8}
    assert result.facts["episode_length"] == {"min": 3, "mean": 3, "max": 3}
    assert result.facts["reward"] == {"min": 1, "mean": 2, "max": 3}
    assert result.facts["constant_returns"] == {"0": 6, "1": 6}
    assert "states: 4, actions: 2, values: 8" in str(result)
