"""The system calls that Python 3.11 lacks."""

import ctypes
import os
import re
import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

CLONE_FS = 0x00000200
CLONE_NEWNS = 0x00020000
CLONE_NEWCGROUP = 0x02000000
CLONE_NEWUSER = 0x10000000
CLONE_NEWPID = 0x20000000
CLONE_NEWNET = 0x40000000
MS_RDONLY = 0x1
MS_REMOUNT = 0x20
MS_BIND = 0x1000
MS_REC = 0x4000
MS_SLAVE = 0x80000
_PR_SET_PDEATHSIG = 1
_MNT_DETACH, _UMOUNT_NOFOLLOW = 0x2, 0x8
_AT_FDCWD = -100
# The numbers of these calls are the same on all architectures.
_OPEN_TREE, _MOVE_MOUNT = 428, 429
_OPEN_TREE_CLONE, _MOVE_MOUNT_F_EMPTY_PATH = 0x1, 0x4
_RENAMEAT2, _RENAME_EXCHANGE = 316 if os.uname().machine == "x86_64" else 276, 0x2
_KEPT_FLAGS = os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC

_libc = ctypes.CDLL(None, use_errno=True)


def unshare(flags: int) -> None:
    _check(_libc.unshare(flags), "unshare")


def mount(source: str | Path, target: str | Path, *, kind: str = "", flags: int = 0) -> None:
    result = _libc.mount(os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), None)
    _check(result, f"mount {target}")


def unshare_mounts() -> None:
    """Give this thread a mount namespace in which it sees the host's new mounts, and the host sees none of its."""
    unshare(CLONE_NEWNS)
    mount("none", "/", flags=MS_REC | MS_SLAVE)


def mount_read_only_in(namespace: int, source: str, target: str) -> None:
    """Mount a directory of ours in another mount namespace, in place of what is mounted there. It needs Linux 5.2."""

    def move() -> None:
        unshare(CLONE_FS)
        tree = _libc.syscall(_OPEN_TREE, _AT_FDCWD, os.fsencode(source), _OPEN_TREE_CLONE | os.O_CLOEXEC)
        _check(min(tree, 0), f"open_tree {source}")
        try:
            _check(_libc.setns(namespace, CLONE_NEWNS), "setns")
            Path(target).mkdir(parents=True, exist_ok=True)
            # A program that runs from the old one keeps it. This fails if there is none.
            _libc.umount2(os.fsencode(target), _MNT_DETACH | _UMOUNT_NOFOLLOW)
            moved = _libc.syscall(_MOVE_MOUNT, tree, b"", _AT_FDCWD, os.fsencode(target), _MOVE_MOUNT_F_EMPTY_PATH)
            _check(moved, f"move_mount {target}")
        finally:
            os.close(tree)
        # In a user namespace, the flags that the host has set may not be dropped.
        mount("none", target, flags=MS_REMOUNT | MS_BIND | MS_RDONLY | os.statvfs(target).f_flag & _KEPT_FLAGS)

    in_new_thread(move)


def exchange(one: Path, other: Path) -> None:
    """Swap the names of two files or directories in one step."""
    result = _libc.syscall(_RENAMEAT2, _AT_FDCWD, os.fsencode(one), _AT_FDCWD, os.fsencode(other), _RENAME_EXCHANGE)
    _check(result, f"renameat2 {other}")


def capabilities(which: str) -> int:
    """One of this process's sets, such as `CapEff`, as a bit mask."""
    (mask,) = re.findall(rf"^{which}:\s*(\w+)", Path("/proc/self/status").read_text(), re.MULTILINE)
    return int(mask, 16)


def die_with_parent() -> None:
    _check(_libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL)), "prctl")


def in_new_thread(function: Callable[[], T]) -> T:
    """Call `function` in a thread that is thrown away, and that may therefore change its namespaces freely."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


def in_network(namespace: int, function: Callable[[], T]) -> T:
    """Call `function` in a network namespace. Sockets, threads and processes that it makes stay there."""

    def enter_and_call() -> T:
        _check(_libc.setns(namespace, CLONE_NEWNET), "setns")
        return function()

    return in_new_thread(enter_and_call)


def _check(result: int, call: str) -> None:
    if result != 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{call}: {os.strerror(number)}")
