"""`python -m anykube.supervisor ACTION SETUP [ARGUMENT]...`, where SETUP is JSON."""

import os
import sys
from functools import partial
from pathlib import Path

import msgspec

from anykube.errors import AnykubeError
from anykube.sandbox.mounts import remove_tree
from anykube.supervisor import janitor, launcher
from anykube.supervisor.setup import Setup


def main(action: str, setup_json: str, *arguments: str) -> None:
    setup = msgspec.json.decode(setup_json, type=Setup)
    os.umask(0o022)
    os.chdir("/")
    try:
        if action == "start":
            launcher.launch(setup)
        elif action == "read":
            janitor.archive_logs(setup, arguments[0], arguments[1], sys.stdout.fileno())
        elif action in ("stop", "remove"):
            launcher.as_root(setup, partial(janitor.force_stop, setup, remove=action == "remove"))
        else:
            from anykube.supervisor import copies

            copy = Path(arguments[0])
            jobs = {
                "save": partial(copies.save, setup.data, copy),
                "verify": partial(copies.verify, copy),
                "restore": partial(copies.restore, copy, setup.data),
                "discard": partial(remove_tree, copy),
            }
            launcher.as_root(setup, jobs[action])
    except (AnykubeError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
