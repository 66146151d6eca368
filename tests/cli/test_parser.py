import pytest

import qwell
from qwell.cli.parser import parse


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "required: COMMAND. See `qwell --help`"),
        (["export", "run"], "required: --to. See `qwell export --help`"),
        (["train", "--gam", "1"], "Unrecognized arguments: --gam. See `qwell train --help`"),
    ],
)
def test_a_mistake_points_to_the_help_of_its_command(words, message):
    with pytest.raises(qwell.InputError, match=message):
        parse(words)


def test_a_commands_help_rewords_or_hides_settings(capsys):
    with pytest.raises(SystemExit):
        parse(["tune", "--help"])
    shown = capsys.readouterr().out
    assert "For each trial; 3 by default." in shown
    assert "--stop-at" not in shown
