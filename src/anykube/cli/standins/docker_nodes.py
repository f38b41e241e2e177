"""Reading a docker command far enough to know whether it is about our nodes, and running it if so."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from anykube.cli.main import prepare_process
from anykube.cli.standins import docker_copy, docker_exec, docker_inspect, docker_power
from anykube.cli.standins.docker_target import Target
from anykube.cli.standins.flags import Flag, Given, parse
from anykube.errors import InputError


@dataclass(frozen=True)
class _Command:
    run: Callable[[list[Target], Given], int]
    flags: tuple[Flag, ...]
    refused: tuple[Flag, ...]
    """docker's other flags. Their values must not be taken for containers."""
    containers: Callable[[list[str]], list[str]] = list


_INTERACTIVE = Flag("interactive", "i")
_DETACH_KEYS = Flag("detach-keys", "", "KEYS")
# The longest that a stop may take. Ours takes none.
_TIMEOUT = (Flag("time", "", "SECONDS"), Flag("timeout", "t", "SECONDS"))
_SIGNAL = (Flag("signal", "s", "SIGNAL"),)
_EXEC = (Flag("tty", "t"), Flag("env", "e", "NAME"), Flag("workdir", "w", "DIR"), Flag("user", "u", "USER"))

_COMMANDS = {
    "exec": _Command(
        docker_exec.execute,
        (*_EXEC, _INTERACTIVE, Flag("privileged")),
        (Flag("detach", "d"), Flag("env-file", "", "FILE"), _DETACH_KEYS),
        lambda arguments: arguments[:1],
    ),
    "cp": _Command(
        docker_copy.copy,
        (Flag("archive", "a"), Flag("follow-link", "L"), Flag("quiet", "q")),
        (),
        lambda arguments: [container for container, _ in map(docker_copy.split, arguments) if container],
    ),
    "stop": _Command(docker_power.stop, _TIMEOUT, _SIGNAL),
    "restart": _Command(docker_power.restart, _TIMEOUT, _SIGNAL),
    "start": _Command(docker_power.start, (), (Flag("attach", "a"), _INTERACTIVE, _DETACH_KEYS)),
    "inspect": _Command(
        docker_inspect.inspect, (Flag("format", "f", "TEMPLATE"), Flag("type", "", "TYPE")), (Flag("size", "s"),)
    ),
}


def run(name: str, words: Sequence[str]) -> int | None:
    """The exit status, or None if the command is for the real docker."""
    command = _COMMANDS[name]
    try:
        given = parse((*command.flags, *command.refused), words, interspersed=name != "exec")
    except InputError:
        if any(Target.find(word.partition(":")[0]) for word in words):
            raise
        return None
    found = {container: Target.find(container) for container in command.containers(given.arguments)}
    targets = [target for target in found.values() if target]
    if not targets or given.last("type") not in ("", "container"):
        return None
    if others := [container for container, target in found.items() if not target]:
        raise InputError(f"{others[0]} is not one of anykube's nodes", remedy="Give it a docker command of its own.")
    for flag in command.refused:
        if flag.name in given.values:
            raise InputError(f"docker {name} --{flag.name} is not supported for anykube's nodes")
    prepare_process()
    return command.run(targets, given)
