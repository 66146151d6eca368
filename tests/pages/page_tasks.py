"""The command line as a function."""

import json

from qwell.cli.main import main


def run_json(capfd, *words):
    assert main([*map(str, words), "--json"]) == 0
    return json.loads(capfd.readouterr().out)


def refusal(capfd, *words):
    assert main(list(map(str, words))) == 2
    return capfd.readouterr().err
