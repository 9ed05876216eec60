"""Tests the list of commands, and each command's help."""

import pkgutil

import pytest

from otelreplay.cli import commands
from otelreplay.cli.parser import build_parser

NAMES = [module.name for module in pkgutil.iter_modules(commands.__path__)]


def test_each_command_is_listed_and_has_the_name_of_its_module():
    listed = [add.__module__.rpartition(".")[2] for add in commands.COMMANDS]
    assert listed == list(build_parser().commands.choices)
    assert sorted(listed) == sorted(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_each_command_prints_its_help(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        build_parser().parse([name, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: otelreplay {name} ")


def test_the_words_after_the_dashes_are_the_command_even_if_the_source_is_left_out():
    parser = build_parser()
    for source in ([], ["main"]):
        fork = parser.parse(["fork", "--at", "a", *source, "--name", "b", "--", "python", "--at", "--"])
        assert (fork.source, fork.at) == (source[0] if source else None, "a")
        assert fork.command == ["python", "--at", "--"]
    lint = parser.parse(["lint", "--", "python", "server.py"])
    assert (lint.sources, lint.command) == ([], ["python", "server.py"])
