"""A cluster's images: making those of its plan, getting them into the nodes, and freeing those that are replaced."""

import os
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import IO

from anykube import settings
from anykube.cluster import exec, unpacking
from anykube.cluster.record import PackageUsed
from anykube.cluster.state import ClusterState
from anykube.errors import ClusterError, CommandError, full_disk
from anykube.images.layers import add_builtin_images, add_image_without_program
from anykube.images.names import DIGEST
from anykube.images.store import ImageStore
from anykube.plan import containerd
from anykube.plan.images import PAUSE, TOOLBOX
from anykube.plan.model import ClusterPlan, NodePlan, ProgramImage

BUILTIN = (PAUSE, TOOLBOX)

_START_TIME = 60
_RETRY_TIME = 0.1
_IMAGES = ("ctr", "-n", "k8s.io", "images")


def make_images(cluster: ClusterState, plan: ClusterPlan, only: Collection[str] | None = None) -> None:
    """Put the plan's images, or `only` some, in the store, unless they are there."""
    store, record = cluster.images, cluster.record
    busybox, present = record.program("busybox", "busybox"), store.names()
    if not {*BUILTIN} <= set(present):
        add_builtin_images(store, busybox=busybox)
    # An image that nodes of several versions share takes the first control plane's program.
    nodes = sorted(plan.nodes, key=lambda node: (node.spec.role == "control-plane", -node.spec.number))
    packages = {image: record.packages[node.name] for node in nodes for image in node.images}
    # The user's own binary may have been rebuilt since the last start.
    missing = [image for image in packages if image.host_path or image.name not in present]
    missing = [image for image in missing if only is None or image.name in only]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda image: _make_image(store, image, packages[image], busybox), missing))


def images_for(cluster: ClusterState, plan: ClusterPlan, node: NodePlan) -> list[str]:
    """What a starting node gets: its planned images, and all that the user has loaded, also while it was away."""
    planned = {*BUILTIN, *(image.name for each in plan.nodes for image in each.images)}
    loaded = (name for name in cluster.images.names() if name not in planned)
    return [*BUILTIN, *(image.name for image in node.images), *loaded]


def preload_images(cluster: ClusterState, plan: ClusterPlan, wanted: Mapping[str, Sequence[str]]) -> None:
    """Make images and give them to starting nodes. `wanted` maps a node to its images."""
    make_images(cluster, plan, {name for names in wanted.values() for name in names})
    # A user's own binary changes often, and only a pulled image frees its space when it is replaced.
    stock = {*BUILTIN, *(image.name for node in plan.nodes for image in node.images if not image.host_path)}

    def unpack(node: NodePlan) -> list[str]:
        """Returns the images that are left to pull."""
        names = [name for name in wanted[node.name] if name in stock and containerd.uses_only_overlayfs(node)]
        if unpacked := [name for name in names if unpacking.suits(cluster.images, name)]:
            unpacking.unpack(cluster.images, unpacked, partial(_run, cluster, node.name))
        return [name for name in wanted[node.name] if name not in unpacked]

    nodes = [node for node in plan.nodes if node.name in wanted]
    with ThreadPoolExecutor() as pool:
        left = list(pool.map(unpack, nodes))
    pull_images(cluster, {node.name: names for node, names in zip(nodes, left, strict=True)})


def pull_images(cluster: ClusterState, wanted: Mapping[str, Sequence[str]]) -> None:
    """Pull into all nodes at once. `wanted` maps a node to its images. The caller holds the cluster exclusively."""
    replaced = cluster.images.collect_garbage()

    def update(node: str) -> None:
        sources = {image: _source_of(cluster.images, image) for image in wanted[node]}
        if sources:
            _pull(cluster, node, list(sources.values()))
        for image, source in sources.items():
            if source != image:
                exec.capture(exec.in_node(cluster, node), [*_IMAGES, "tag", "--force", source, image])
        if replaced:
            _remove_replaced(cluster, node, replaced)

    with ThreadPoolExecutor() as pool:
        list(pool.map(update, wanted))


def _source_of(store: ImageStore, image: str) -> str:
    """The name to pull an image by. For a digest, that is the manifest which the store holds for it.

    The two differ for an index, and for an engine that did not keep the manifest that it pulled:
    https://github.com/moby/moby/issues/22011
    """
    repository, at, _ = image.partition("@")
    return f"{repository}@{store.require_manifest(image).digest}" if at else image


def _make_image(store: ImageStore, image: ProgramImage, packages: Mapping[str, PackageUsed], busybox: Path) -> None:
    if image.package:
        program = Path(packages[image.package].root, "bin", Path(image.entrypoint).name)
    elif image.host_path:
        program = Path(image.host_path)
    else:
        add_image_without_program(store, image.name, image.entrypoint, busybox=busybox)
        return
    from anykube.images.program import build_program_image

    files = [(Path(packages[name].root), f"{settings.PACKAGES}/{name}") for name in image.extra_packages]
    build_program_image(store, program, tag=image.name, to=image.entrypoint, files=files, busybox=busybox, user=(0, 0))


def _pull(cluster: ClusterState, node: str, images: Sequence[str]) -> None:
    # Without --local, containerd 2 would hand the pull to its transfer service, whose settings are the user's.
    options = f"--local --hosts-dir={containerd.OWN_HOSTS} --snapshotter={containerd.snapshotter(cluster.record.host)}"
    # One script for all, since entering a node costs more than pulling a small image.
    script = (
        f'for image; do {" ".join(_IMAGES)} pull {options} "$image" >/dev/null || {{ echo "$image"; exit 1; }}; done'
    )
    _run(cluster, node, script, images)


def _run(
    cluster: ClusterState, node: str, script: str, arguments: Sequence[str], input: IO[bytes] | None = None
) -> str:
    """Run a script that gives containerd images. If it fails, it may print the name of the image."""
    deadline = time.monotonic() + _START_TIME * settings.timeout_factor()
    while True:
        if input:
            os.lseek(input.fileno(), 0, os.SEEK_SET)
        try:
            return exec.capture(exec.in_node(cluster, node), ["sh", "-ec", script, "sh", *arguments], input=input or "")
        except CommandError as error:
            # containerd may still be starting, and ctr gives up at once on a socket that refuses it.
            if containerd.SOCKET not in error.stderr or time.monotonic() > deadline:
                image, complaint = error.stdout.strip() or "its images", error.stderr.strip() or error.message
                refusal = ClusterError(f"containerd on {node} did not take {image}: {complaint}")
                raise full_disk(complaint, cluster.data) or refusal from None
        time.sleep(_RETRY_TIME * settings.timeout_factor())


def _remove_replaced(cluster: ClusterState, node: str, replaced: Collection[str]) -> None:
    """Remove the images that have lost their tag to a newer one. A running container keeps its layers until it ends.

    containerd also names each image by its ID and its digest, and those names would hold on to it for ever.
    """
    names = defaultdict(list)
    for row in exec.capture(exec.in_node(cluster, node), [*_IMAGES, "list"]).splitlines()[1:]:
        name, _, digest, *_ = row.split()
        names[digest].append(name)
    untagged = [name for digest in replaced if all(map(DIGEST.search, names[digest])) for name in names[digest]]
    if untagged:
        exec.capture(exec.in_node(cluster, node), [*_IMAGES, "remove", "--sync", *untagged])
