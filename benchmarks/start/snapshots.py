"""A snapshot of 50 CRDs, 20 running pods and 500 MiB of images: saving it, and starting from it."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measuring import ANYKUBE, NAME, run, timed

from anykube import Cluster
from anykube.versions import Version

SNAPSHOT = "bench"
_IMAGES, _IMAGE_SIZE, _PODS_OF_EACH = 5, 100 * 2**20, 4


@contextmanager
def saved(version: Version, rounds: int) -> Iterator[list[float]]:
    """Gives the time of each save."""
    with Cluster.create(NAME, kubernetes=str(version)) as cluster, tempfile.TemporaryDirectory() as scratch:
        program, data = Path(scratch, "idle"), Path(scratch, "data")
        program.write_text("#!/bin/sh\nexec sleep infinity\n")
        for name in (f"image-{number}" for number in range(_IMAGES)):
            data.write_bytes(os.urandom(_IMAGE_SIZE))
            cluster.load_binary(program, tag=f"{name}:1", files={"/data": data})
            cluster.kubectl("create", "deployment", name, f"--image={name}:1", f"--replicas={_PODS_OF_EACH}")
        cluster.kubectl("create", "-f-", input="\n".join(json.dumps(_definition(number)) for number in range(50)))
        cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        cluster.kubectl("wait", "--for=condition=Available", "deployment", "--all", "--timeout=5m")
        cluster.kubectl("wait", "--for=condition=Ready", "pod", "--all", "--timeout=5m")
        saves = [timed(ANYKUBE, "snapshot", "save", SNAPSHOT, "--replace", "-n", NAME) for _ in range(rounds)]
    try:
        yield saves
    finally:
        run(ANYKUBE, "snapshot", "delete", SNAPSHOT)


def create() -> float:
    """It returns once the saved pods are Ready again."""
    try:
        return timed(ANYKUBE, "create", "cluster", "-n", NAME, "--snapshot", SNAPSHOT)
    finally:
        run(ANYKUBE, "delete", "cluster", "-n", NAME)


def _definition(number: int) -> dict[str, object]:
    fields = {f"field{each}": {"type": "string", "description": "One of the spec's fields."} for each in range(20)}
    schema = {"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"thing{number}s.example.test"},
        "spec": {
            "group": "example.test",
            "scope": "Namespaced",
            "names": {"kind": f"Thing{number}", "plural": f"thing{number}s"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}],
        },
    }
