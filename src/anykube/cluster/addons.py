"""Carrying out add-ons' plans: applying their objects, waiting until they work, and adding some to a live cluster."""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

import msgspec

from anykube.cluster import controllers, load, prerequisites, wait
from anykube.cluster.client import Api, NotYet, name_of, timestamp_now
from anykube.cluster.create import complete_packages
from anykube.cluster.journal import Installation
from anykube.cluster.record import PackageUsed
from anykube.cluster.state import ClusterState
from anykube.cluster.stored import OBJECTS_OF_SCHEMA_1
from anykube.config.spec import ClusterSpec, parse_addons
from anykube.errors import AnykubeError
from anykube.plan.addons import optional
from anykube.plan.model import Addon, KubectlProbe, Manifest, Readiness
from anykube.progress import Progress


def apply_objects(
    api: Api, waiter: wait.Waiter, objects: Iterable[Manifest], before: Mapping[str, str] | None
) -> dict[str, str]:
    """Apply the objects that are new or have changed, and return a digest of each. One that the user deleted stays so.

    `before` is what the last call returned, or None if a release that kept no digests has applied its own.
    """
    digests = {}
    for manifest in objects:
        name = name_of(manifest)
        digests[name] = hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()
        if before is None:
            if name not in OBJECTS_OF_SCHEMA_1:
                waiter.until(f"the {name}", partial(api.apply, manifest))
        elif before.get(name) != digests[name]:
            waiter.until(f"the {name}", partial(api.apply, manifest, if_present=name in before))
    return digests


def apply_plan(
    cluster: ClusterState, api: Api, waiter: wait.Waiter, before: Mapping[str, str] | None
) -> dict[str, str]:
    """`apply_objects` for all add-ons, after what those with new objects need."""
    plan = cluster.plan()
    for addon in plan.addons.values():
        if any(name_of(manifest) not in (before or ()) for manifest in addon.objects):
            prerequisites.provide(cluster, api, waiter, addon)
    return apply_objects(api, waiter, plan.objects, before)


def follow_plan(cluster: ClusterState, api: Api, waiter: wait.Waiter, progress: Progress) -> None:
    """Update the add-ons of a running cluster whose spec has changed, and wait until they work."""
    plan, nodes, before = cluster.plan(), cluster.pod_nodes(), cluster.record.objects or {}
    load.make_images(cluster, plan)
    load.pull_images(
        cluster, {node.name: [each.name for each in node.images] for node in plan.nodes if node.name in nodes}
    )
    applied = apply_plan(cluster, api, waiter, before) | apply_objects(api, waiter, plan.records, before)
    some_are_off = len(nodes) < sum(node.spec.runs_pods for node in plan.nodes)
    for manifest in plan.objects if plan.runs_pods else ():
        if manifest["kind"] in ("Deployment", "DaemonSet") and applied[name_of(manifest)] != before.get(
            name_of(manifest)
        ):
            evidence = partial(wait.log_of_workload, api, manifest)
            waiter.until(
                f"the {name_of(manifest)}",
                partial(wait.rolled_out, api, manifest, with_stopped_nodes=some_are_off),
                evidence=evidence,
            )
    for readiness in plan.readiness_checks if plan.runs_pods else ():
        wait_until_ready(cluster, api, waiter, readiness, nodes, "", progress)
    cluster.update(objects=applied)
    controllers.run(cluster, plan)


def wait_for_simulated(cluster: ClusterState, api: Api, waiter: wait.Waiter, nodes: Sequence[str]) -> None:
    """Wait until the add-ons that serve simulated nodes do so for the last of some, which they learn of last."""
    for readiness in cluster.plan().readiness_checks:
        for probe in (each for each in readiness.probes if isinstance(each, KubectlProbe) and nodes):
            passes = partial(wait.probe_passes, api, cluster, nodes[-1], readiness, probe)
            evidence = partial(wait.log_of_workload, api, readiness.workload)
            waiter.until(probe.what, passes, evidence=evidence, pause=1, lag=readiness.lag)


def wait_until_ready(
    cluster: ClusterState,
    api: Api,
    waiter: wait.Waiter,
    readiness: Readiness,
    nodes: Collection[str],
    since: str,
    progress: Progress,
) -> None:
    """Wait until an add-on works for some nodes, which have run only `since` a time."""
    if wait.is_on_stopped_nodes(api, readiness.workload, cluster.supervisor.running_machines()):
        return  # It is down as it would be on any cluster, which must not keep other nodes from starting.
    until = partial(waiter.until, evidence=partial(wait.log_of_workload, api, readiness.workload))
    until(readiness.title, partial(wait.workload_runs, api, readiness.workload, nodes, since))
    progress.milestone(f"{readiness.workload['metadata']['name']} runs")
    for node in nodes:
        for probe in readiness.probes:
            until(probe.what, partial(wait.probe_passes, api, cluster, node, readiness, probe), lag=readiness.lag)
    progress.milestone(f"{readiness.title} answers on every node")


def fetch(cluster: ClusterState, spec: ClusterSpec, progress: Progress) -> dict[str, dict[str, PackageUsed]]:
    """Each node's packages, with those that it lacks for the add-ons of `spec`."""
    return complete_packages(cluster.record.packages, cluster.plan(spec), cluster.record.host, progress)


def install(cluster: ClusterState, names: Sequence[str], progress: Progress) -> None:
    """Add add-ons, one by one, to a running cluster that the caller holds exclusively. One that fails is taken away.

    An add-on that the cluster has already gets back the objects that were deleted.
    """
    cluster.require_digests()
    pending = tuple(optional.with_needs(parse_addons(names)))
    carry_on(cluster, Installation(pending, cluster.record.spec.addons), progress)


def carry_on(cluster: ClusterState, installation: Installation, progress: Progress) -> None:
    spec = cluster.record.spec.with_addons(installation.pending)
    packages, known = fetch(cluster, spec, progress), cluster.plan().warnings
    for warning in (each for each in cluster.plan(spec).warnings if each not in known):
        progress.warn(warning)
    with cluster.journal.doing("install", installation=installation), closing(Api(cluster)) as api:
        while installation.pending:
            name, *later = installation.pending
            installer = _Installer(cluster, api, installation)
            try:
                cluster.update(spec=cluster.record.spec.with_addons([name]), packages=packages)
                with progress.step(f"Installing {name}"):
                    installer.install(cluster.plan().addons[name], progress)
            except AnykubeError:
                installer.undo()
                raise
            installation = Installation(tuple(later), cluster.record.spec.addons)
            cluster.journal.amend(installation)


class _Installer:
    """The installation of one add-on. The journal learns of each object before it is made."""

    def __init__(self, cluster: ClusterState, api: Api, installation: Installation) -> None:
        self._cluster, self._api, self._installation = cluster, api, installation
        self._waiter = wait.Waiter(cluster.supervisor)
        self._made_now: list[Manifest] = []

    def install(self, addon: Addon, progress: Progress) -> None:
        cluster, api, waiter = self._cluster, self._api, self._waiter
        plan, nodes, began = cluster.plan(), cluster.pod_nodes(), timestamp_now()
        prerequisites.provide(cluster, api, waiter, addon, self._note)
        load.make_images(cluster, plan)
        hosts = [node for node in nodes if cluster.record.spec.node(node).role in addon.roles]
        load.pull_images(cluster, {node: [image.name for image in addon.images] for node in hosts})

        digests = dict(cluster.record.objects or {})
        for manifest in addon.objects:
            waiter.until(f"the {name_of(manifest)}", partial(self._note_if_absent, manifest))
            digests |= apply_objects(api, waiter, [manifest], {})
        cluster.update(objects=digests | apply_objects(api, waiter, plan.controllers_rights, digests))
        controllers.run(cluster, plan)
        for name in (controller.name for controller in addon.controllers if controller.is_awaited):
            waiter.until(f"the {name} controller", partial(controllers.is_ready, cluster, name))
        if addon.readiness:
            since = began if addon.readiness.workload in self._made_now else ""
            wait_until_ready(cluster, api, waiter, addon.readiness, nodes, since, progress)
            spec = cluster.record.spec
            wait_for_simulated(cluster, api, waiter, [*map(spec.simulated_name, spec.simulated)])

    def undo(self) -> None:
        cluster = self._cluster
        # An APIService with nothing behind it would keep every namespace from being deleted.
        for path in reversed(self._installation.made):
            with suppress(NotYet):
                self._api.delete(path)
        with suppress(AnykubeError, OSError):
            spec = replace(cluster.record.spec, addons=self._installation.kept)
            gone = {*map(name_of, cluster.plan().objects)} - {*map(name_of, cluster.plan(spec).objects)}
            objects = {name: digest for name, digest in (cluster.record.objects or {}).items() if name not in gone}
            cluster.update(spec=spec, objects=objects)
            controllers.run(cluster, cluster.plan())

    def _note_if_absent(self, manifest: Manifest) -> None:
        if not self._api.find(manifest):
            self._note(manifest)

    def _note(self, manifest: Manifest) -> None:
        made = (*self._installation.made, self._api.path_of(manifest))
        self._installation = msgspec.structs.replace(self._installation, made=made)
        self._cluster.journal.amend(self._installation)
        self._made_now.append(manifest)
