"""Kubernetes' host-path provisioner makes folders that only root may write. Pods that are not root need them too."""

import fcntl
import os
import signal
from contextlib import suppress
from pathlib import Path


def keep_writable(volumes: Path) -> None:
    """Open up each folder as it appears in `volumes`. Call this from the main thread."""
    known = set(volumes.iterdir())

    def open_up_new_folders(*_: object) -> None:
        for folder in set(volumes.iterdir()) - known:
            known.add(folder)
            with suppress(OSError):
                descriptor = os.open(folder, os.O_DIRECTORY | os.O_NOFOLLOW)
                os.fchmod(descriptor, 0o777)
                os.close(descriptor)

    signal.signal(signal.SIGIO, open_up_new_folders)
    fcntl.fcntl(os.open(volumes, os.O_DIRECTORY), fcntl.F_NOTIFY, fcntl.DN_CREATE | fcntl.DN_MULTISHOT)
