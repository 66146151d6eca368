from pathlib import Path

import pytest

import qwell
from offline.sample_log import CLEAN
from qwell.offline.deep_fit import values_at
from qwell.offline.logs import read_log
from qwell.offline.methods import categories_for, config_for_log, fit_steps

# State 0 leads to state 1 for nothing, or ends for 1. State 1 ends for 4, or for −1.
WHOLE_NUMBERS = """episode,obs,action,reward,terminated
0,0,0,0,0
0,1,0,4,1
1,0,1,1,1
2,1,1,-1,1
"""


def log_of(text):
    Path("log.csv").write_text(text)
    log = read_log("log.csv")
    return log.steps, log.layout


def test_a_lone_column_of_whole_numbers_gets_an_exact_table():
    steps, layout = log_of(WHOLE_NUMBERS)
    config = config_for_log({"gamma": 0.5}, steps, layout)
    assert (config.learner, categories_for(steps, layout)) == ("counts", (2,))
    fit = fit_steps(config, steps, layout, support=0)
    values = values_at(fit.q, fit.parameters, steps.observation[:2], None)
    assert values.ravel().tolist() == pytest.approx([2, 1, 4, -1], abs=1e-3)


def test_real_numbers_get_a_network_whose_steps_are_updates():
    config = config_for_log({}, *log_of(CLEAN))
    assert (config.learner, config.train_every, config.warmup) == ("network", 1, 0)
    assert config.steps == 4000  # 40 for each step of the horizon


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"algo": "sarsa"}, "learns as it plays"),
        ({"algo": "dqn", "frame_stack": 2}, "each row as the whole state"),
        ({"steps": 100}, "steps counts a network's updates"),
    ],
)
def test_what_cannot_use_a_log_is_refused(given, cause):
    with pytest.raises(qwell.InputError, match=cause):
        config_for_log(given, *log_of(WHOLE_NUMBERS))
