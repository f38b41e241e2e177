"""A Debian machine with pure cgroup v2 and no network, in QEMU, that runs this checkout's `anykube`.

Its users are root, `tester` (sudo, subordinate ids) and `other` (neither). The first two have a filled cache each.
"""

from support.guest.machine import Guest, GuestError

__all__ = ["Guest", "GuestError"]
