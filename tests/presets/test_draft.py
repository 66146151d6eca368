import pytest
from probes import config_of

import qwell
from qwell.presets.traits import Traits


def test_an_unset_warmup_shrinks_to_fit_and_a_given_one_is_refused():
    assert 0 < config_of(algo="dqn", steps=500).warmup < 500
    with pytest.raises(qwell.InputError, match="warmup=1000 leaves none"):
        config_of(algo="dqn", steps=500, warmup=1000)


def test_an_unset_replay_shrinks_to_fit_in_memory_and_a_given_one_stays():
    large_steps = Traits(step_bytes=2**16)
    assert config_of(large_steps, algo="dqn").replay_size == 2**12
    assert config_of(large_steps, algo="dqn", replay_size=50_000).replay_size == 50_000


def test_a_presets_part_gives_way_to_the_users():
    assert not config_of(algo="double-dqn", munchausen=True).double
    assert not config_of(algo="per-dqn", replay=False).prioritized
