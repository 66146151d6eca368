import pytest

import qwell
from qwell.cli.flags import environment_and_settings, settings_in
from qwell.cli.parser import parse


@pytest.mark.parametrize("words", ["8 4", "8,4", "[8, 4]", "(8,4)"])
def test_a_list_may_be_written_in_any_usual_way(words):
    assert settings_in(parse(["train", "--hidden", *words.split()])) == {"hidden": ["8", "4"]}


@pytest.mark.parametrize("words", ["size=2 rule=a=b", '{"size": 2, "rule": "a=b"}'])
def test_an_environments_arguments_are_pairs_or_json(words):
    given = settings_in(parse(["train", "--env-args", *words.split()]))
    assert given == {"env_args": {"size": 2, "rule": "a=b"}}


def test_other_arguments_for_an_environment_are_refused():
    with pytest.raises(qwell.InputError, match="--env-args takes KEY=VALUE pairs"):
        settings_in(parse(["train", "--env-args", "size"]))


@pytest.mark.parametrize("naming", [["X"], ["--env", "X"]])
def test_only_the_flags_that_were_given_become_settings(naming):
    arguments = parse(["train", *naming, "--no-twin", "--algo", "mine.py:algo"])
    assert environment_and_settings(arguments) == ("X", {"twin": False, "algo": "mine.py:algo"})
