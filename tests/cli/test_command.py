from argparse import ArgumentParser, Namespace
from pathlib import Path

from qwell.cli.command import argument, command, output_folder


def test_a_command_keeps_its_function_and_its_arguments_add_themselves():
    size = argument("--size", "N", "how large", type=int, default=3)
    declared = command("a summary", size, settings=["steps"], steps="In all.")(print)
    assert (declared.run, declared.helps) == (print, {"steps": "In all."})
    parser = ArgumentParser()
    for add_argument in declared.arguments:
        add_argument(parser)
    assert (parser.parse_args([]).size, parser.parse_args(["--size", "5"]).size) == (3, 5)


def test_the_output_folder_is_the_one_given_or_a_new_one():
    assert output_folder(Namespace(out="mine"), "sim.py:Plant") == Path("mine")
    Path("runs/Plant-1").mkdir(parents=True)
    assert output_folder(Namespace(out=None), "sim.py:Plant") == Path("runs/Plant-2")
