"""`sudo anykube` acts as the user who typed it, so that their files stay theirs."""

import os
import sys
from pathlib import Path


def step_down() -> None:
    """Root stays as the saved id, which children lose. Only a cluster's supervisor is started with it."""
    if sys.platform != "linux" or os.geteuid() != 0 or not os.environ.get("SUDO_UID", "").isdigit():
        return
    import pwd

    try:
        user = pwd.getpwuid(int(os.environ["SUDO_UID"]))
    except KeyError:
        return
    # In a root shell from `sudo -i`, with root's home, one means to be root.
    words = os.environ.get("SUDO_COMMAND", "").split()
    if os.environ.get("HOME") != user.pw_dir and "anykube" not in (Path(word).name for word in words):
        return
    os.initgroups(user.pw_name, user.pw_gid)
    os.setresgid(user.pw_gid, user.pw_gid, user.pw_gid)
    os.setresuid(user.pw_uid, user.pw_uid, 0)
    os.environ.update(HOME=user.pw_dir, USER=user.pw_name, LOGNAME=user.pw_name)
