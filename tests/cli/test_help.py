"""Every command's help, and the reference page that is generated from it."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
import typer

from anykube.cli.main import command_line, examples_of
from support.clusters import anykube

ROOT = command_line()
SENTENCES = re.compile(r"[A-Z][a-z]* .*[^.]\.")


def every_command(path, command):
    yield path, command
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from every_command(f"{path} {name}", subcommand)


COMMANDS = dict(every_command("anykube", ROOT))


def parse(words):
    """The command that the words lead to, once it has accepted the rest of them. Nothing is run."""
    path = "anykube"
    while hasattr(COMMANDS[path], "commands"):
        path += f" {words.pop(0)}"
    if words and f"{path} {words[0]}" in COMMANDS:
        path += f" {words.pop(0)}"
    COMMANDS[path].make_context(path, words)
    return path


@pytest.mark.parametrize("path", COMMANDS)
def test_help_is_in_whole_sentences(path):
    command = COMMANDS[path]
    assert SENTENCES.fullmatch(command.short_help)
    assert ". " not in command.short_help
    for parameter in command.params:
        assert SENTENCES.fullmatch((parameter.help or "").partition(" [default: ")[0]), parameter.name


@pytest.mark.parametrize("width", [50, 80])
@pytest.mark.parametrize("path", [path for path, command in COMMANDS.items() if hasattr(command, "commands")])
def test_no_listing_cuts_a_summary_off(path, width):
    group = COMMANDS[path]
    listing = " ".join(group.get_help(typer.Context(group, terminal_width=width)).partition("Commands:")[2].split())
    assert listing == " ".join(f"{name} {each.help.splitlines()[0]}" for name, each in group.commands.items())


@pytest.mark.parametrize("path", COMMANDS)
def test_each_command_has_examples_that_it_accepts(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "agent.tar").touch()
    examples = [words for line in examples_of(COMMANDS[path]) if (words := shlex.split(line, comments=True))]
    assert examples
    for program, *words in examples:
        assert program == "anykube"
        assert f"{parse(words)} ".startswith(f"{path} ")


@pytest.mark.parametrize("words", ["get clusters --workers 2", "get clusters --format yaml", "stop node"])
def test_an_example_that_has_rotted_would_be_noticed(words):
    with pytest.raises(Exception, match=r"--workers|yaml|node|NODE") as raised:
        parse(words.split())
    assert raised.value.exit_code == 2


def test_help_prints_each_example_on_a_line_of_its_own():
    assert "\n    anykube delete clusters --all\n" in anykube("delete", "clusters", "-h").stdout
    assert "\n    anykube delete cluster -n dev\n" in anykube("delete", "-h").stdout


def test_the_reference_page_is_up_to_date():
    generator = runpy.run_path(str(Path(__file__).parents[2] / "hack/command_reference.py"))
    assert generator["PAGE"].read_text(encoding="utf-8") == generator["render"](), "Run `make docs`."
