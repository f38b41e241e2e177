"""Fetches the kubectl of a version, or else of a node image, or else the newest, and prints its path."""

import sys

from anykube import AnykubeError
from anykube.binaries import resolve
from anykube.binaries.supply import provide_only
from anykube.cli.console import console
from anykube.config.node_images import version_of_image

selector, image = sys.argv[1:]
try:
    version = resolve(selector or (version_of_image(image) if image else "stable"), console)
    print(provide_only(["kubernetes"], version, console)["kubernetes"].root / "bin/kubectl")
except AnykubeError as error:
    sys.exit(f"error: no kubectl: {error}")
