"""`python -m anykube.cluster.supervisor start|stop|remove SETUP`, where SETUP is JSON."""

import os
import sys

import msgspec

from anykube.cluster.supervisor import janitor, launcher
from anykube.cluster.supervisor.setup import Setup
from anykube.errors import AnykubeError


def main(action: str, setup: Setup) -> None:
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
    main(sys.argv[1], msgspec.json.decode(sys.argv[2], type=Setup))
