"""The entry point: the tree of commands, and the one place where an error becomes a message."""

import atexit
import gc
import sys
from importlib import import_module
from typing import Annotated, Any

import typer

from anykube.cli.console import console
from anykube.cli.process import prepare_process
from anykube.errors import AnykubeError, full_disk

# Each is a function of its module's. A group is the `app` of the module of its name.
_COMMANDS = {
    "test": ("test", "test"),
    "exec": ("exec", "execute"),
    **{name: (name, name) for name in ("bisect", "report", "bridge", "compat", "upgrade")},
    # `upgrade` takes arguments of its own, so it cannot be a group.
    **{f"upgrade {name}": ("upgrade_cluster", name) for name in ("cluster", "node")},
    "doctor": ("doctor", "doctor"),
    "shims": ("shims.command", "shims"),
}
_GROUPS = (
    *(
        "create",
        "delete",
        "stop",
        "start",
        "pause",
        "resume",
        "snapshot",
        "add",
        "remove",
        "get",
        "export",
        "load",
        "probe",
        "fault",
    ),
    *("build", "config", "cache", "catalogue", "bench"),
)
_TAKE_A_COMMAND = ("test", "exec", "bisect")

# Click does not wrap a paragraph that begins with \b.
EXAMPLES = "\b\nExamples:\n"


def main() -> None:
    """Run the command that `sys.argv` names, and exit with its status."""
    # Imports make many objects and no garbage. Looking through them, also at the exit, is a fifth of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Where click is installed, httpx would load a command line of its own, with rich and pygments.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    prepare_process()
    if " ".join(sys.argv[1:3]) in _COMMANDS:
        sys.argv[1:3] = [" ".join(sys.argv[1:3])]
    command = command_line(only=sys.argv[1] if sys.argv[1:] else None)
    try:
        command(prog_name="anykube")
    except AnykubeError as error:
        console.error(error)
        sys.exit(error.exit_status)
    except OSError as error:
        described = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        console.error(full_disk(error) or AnykubeError(described))
        sys.exit(AnykubeError.exit_status)


def command_line(only: str | None = None) -> Any:
    """The tree of Click commands that `main` runs, and that the command reference is generated from."""
    root = typer.main.get_command(make_app(only))
    _finish(root, _quiet_option())
    return root


def examples_of(command: Any) -> list[str]:
    """The lines below "Examples:" in a command's help."""
    return [line.strip() for line in (command.help or "").partition(EXAMPLES)[2].splitlines()]


def make_app(only: str | None = None) -> typer.Typer:
    """The Typer app with all commands, or with `only` one: importing the others takes longer than most take to run."""
    app = typer.Typer(
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    every = (*_COMMANDS, *_GROUPS)
    for name in [only] if only in every else every:
        if name in _COMMANDS:
            module, function = _COMMANDS[name]
            settings = {"allow_interspersed_args": name not in _TAKE_A_COMMAND}
            app.command(name, context_settings=settings)(getattr(import_module(f"anykube.cli.{module}"), function))
        else:
            app.add_typer(import_module(f"anykube.cli.{name}").app, no_args_is_help=True)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"anykube {version('anykube')}")
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Test a Kubernetes component on any Kubernetes version, on real multi-node clusters.

    Examples:
      anykube test -k 1.22,1.34 --workers 2 -- go test ./test/e2e/...
      anykube create cluster -k 1.34
      anykube compat .
    """


def _quiet_option() -> Any:
    def silence(wanted: bool) -> None:
        console.quiet |= wanted

    option = typer.Option("-q", "--quiet", callback=silence, expose_value=False, help="Print no progress.")

    def holder(quiet: Annotated[bool, option] = False) -> None: ...

    # Typer makes options only from a function's parameters.
    scratch = typer.Typer(add_completion=False, rich_markup_mode=None)
    scratch.command()(holder)
    return typer.main.get_command(scratch).params[0]


def _finish(command: Any, quiet: Any) -> None:
    """Give a command and all below it the option -q, and lay out their help."""
    command.params.append(quiet)
    subcommands = getattr(command, "commands", {}).values()
    for subcommand in subcommands:
        _finish(subcommand, quiet)
    command.help = (command.help or "").replace("Examples:\n", EXAMPLES)
    # Left to itself, Click cuts a summary off at the terminal's edge.
    command.short_help = command.help.partition("\n\n")[0]
    if not examples_of(command):
        # A group shows the first example of each of its commands.
        firsts = [line for each in subcommands for line in examples_of(each)[:1]]
        command.help += f"\n\n{EXAMPLES}" + "\n".join(f"  {line}" for line in firsts)
