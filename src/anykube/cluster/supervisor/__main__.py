"""`python -m anykube.cluster.supervisor start|stop|remove`, with a `Setup` on standard input."""

import os
import sys

import msgspec

from anykube.cluster.supervisor import janitor, launcher
from anykube.cluster.supervisor.setup import Setup
from anykube.errors import AnykubeError


def main(action: str) -> None:
    setup = msgspec.json.decode(sys.stdin.read(), type=Setup)
    os.umask(0o022)
    os.chdir("/")
    try:
        if action == "start":
            launcher.launch(setup)
        else:
            janitor.force_stop(setup, remove=action == "remove")
    except (AnykubeError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(sys.argv[1])
