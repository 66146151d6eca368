import pytest
from probes import config_of

import qwell


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"prioritized": True, "replay": False}, "needs a replay"),
        ({"double": True, "target_network": False}, "second network"),
        ({"double": True, "munchausen": True}, "softmax"),
        ({"trace_decay": 0.5, "distribution": "quantile"}, "mix means"),
        ({"trace_decay": 0.5, "n_step": 1}, "Raise n_step"),
        ({"distribution": "categorical", "loss": "huber"}, "their own loss"),
        ({"batch_size": 512, "replay_size": 256}, "more than replay_size"),
        ({"steps": 10, "episodes": 10}, "not both"),
        ({"epsilon_start": 0.1, "epsilon_end": 0.5}, "only fall"),
        ({"algo": "sarsa", "replay": True}, "cannot use replay"),
        ({"algo": "q-learning", "dueling": True}, "dueling does not apply"),
        ({"algo": "dqn", "features": "tiles"}, "features does not apply"),
        ({"algo": "monte-carlo", "trace_decay": 0.5}, "whole returns"),
    ],
)
def test_a_senseless_combination_is_refused_when_the_config_is_built(settings, cause):
    with pytest.raises(qwell.InputError, match=cause):
        config_of(**settings)
