import pytest

import qwell


@pytest.mark.parametrize("algo", ["rainbow", "r2d2", qwell.presets.dqn])
def test_only_plain_presets_are_traced(algo):
    with pytest.raises(qwell.InputError, match="one-step updates on mean values"):
        qwell.trace("qwell/Corridor-v0", algo=algo)
