"""Forking the janitor, the reaper and the server, each in its own namespaces."""

import os
import resource
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from anykube.errors import ClusterError
from anykube.sandbox import cgroups, linux, users
from anykube.supervisor import janitor
from anykube.supervisor.directory import lock
from anykube.supervisor.setup import Setup

_READY = b"ready"
_MOST_OPEN_FILES = 1024 * 1024


def launch(setup: Setup) -> None:
    """Start the supervisor's processes, and return once the server listens."""
    waiting, announce = os.pipe()
    _fork(lambda: _be_janitor(setup, announce), rootless=setup.rootless)
    os.close(announce)
    if os.read(waiting, len(_READY)) != _READY:
        raise ClusterError(setup.directory.supervisor_log.read_text(errors="replace").strip() or "it was killed")


def as_root(setup: Setup, job: Callable[[], None]) -> None:
    """Do a job and exit. Rootless, pods' files belong to subordinate ids, which only a user namespace can touch."""
    _, status = os.waitpid(_fork(job, rootless=setup.rootless), 0)
    sys.exit(status != 0)


def _be_janitor(setup: Setup, announce: int) -> None:
    _detach(setup)
    # Inherited by the forks below, so the lock is free only when all of them are gone.
    if lock(setup.directory.running_lock, patience=setup.timeout_factor) is None:
        raise ClusterError("it is running already")
    if not setup.is_current():
        raise ClusterError("it was deleted meanwhile")
    noted = janitor.prepare(setup)

    linux.unshare(linux.CLONE_NEWPID)
    reaper = _fork(lambda: _be_reaper(setup, noted, announce))
    os.close(announce)

    def end(*_: object) -> None:
        os.kill(reaper, signal.SIGKILL)
        janitor.thaw(noted)

    signal.signal(signal.SIGTERM, end)
    os.waitid(os.P_PID, reaper, os.WEXITED | os.WNOWAIT)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.waitpid(reaper, 0)
    janitor.clean_up_after(setup, noted)


def _be_reaper(setup: Setup, noted: list[Path], announce: int) -> None:
    linux.die_with_parent()
    linux.unshare_mounts()
    linux.mount("proc", "/proc", kind="proc")
    if cgroups.is_v2():
        (cgroup,) = noted
        cgroups.enter(cgroup)
    server = _fork(lambda: _be_server(setup, announce))
    os.close(announce)
    signal.signal(signal.SIGTERM, lambda *_: os.kill(server, signal.SIGKILL))
    while os.wait()[0] != server:
        pass
    janitor.thaw(noted)


def _be_server(setup: Setup, announce: int) -> None:
    from anykube.supervisor.server import Server

    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, _MOST_OPEN_FILES),) * 2)
    server = Server(setup)
    # Whoever launched us may be dead by now. Their lease then ends the cluster.
    with suppress(BrokenPipeError):
        os.write(announce, _READY)
    os.close(announce)
    server.serve()


def _detach(setup: Setup) -> None:
    os.setsid()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    log = os.open(setup.directory.supervisor_log, os.O_WRONLY | os.O_TRUNC | os.O_APPEND)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(log, 1)
    os.dup2(log, 2)


def _fork(life: Callable[[], None], *, rootless: bool = False) -> int:
    """Run `life` in a child, and return its id. With `rootless`, the child is root in a user namespace of its own."""
    if not rootless:
        return os.fork() or _live(life)
    parent, child = socket.socketpair()

    def enter_and_live() -> None:
        parent.close()
        with child:
            linux.unshare(linux.CLONE_NEWUSER)
            child.send(_READY)
            if not child.recv(len(_READY)):
                raise ClusterError("its ids were not mapped")
        life()

    pid = _fork(enter_and_live)
    child.close()
    with parent:
        if not parent.recv(len(_READY)):
            raise ClusterError("it has no user namespace", remedy="See: anykube doctor")
        users.map_ids(pid)
        parent.send(_READY)
    return pid


def _live(life: Callable[[], None]) -> NoReturn:
    status = 1
    try:
        life()
        status = 0
    except (ClusterError, OSError) as error:
        print(error, file=sys.stderr, flush=True)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(status)
