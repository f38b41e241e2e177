"""Moving a cluster or one node to another version, in kubeadm's order.

The record gets a node's new version before the node does, so a cluster that is restarted half way is consistent. The
journal lists what is still to be done, and every part of that is safe to repeat.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial

from anykube import binaries
from anykube.binaries.selectors import Origin
from anykube.cluster import addons, change, environment, wait
from anykube.cluster.client import Api, timestamp_now
from anykube.cluster.journal import Change
from anykube.cluster.renewal import Renewal
from anykube.cluster.simulated import SimulatedNodes
from anykube.cluster.state import ClusterState
from anykube.cluster.upgrades import removals, route
from anykube.cluster.upgrades.drain import drained
from anykube.cluster.upgrades.route import version_of, with_version
from anykube.config.spec import NodeSpec
from anykube.errors import ClusterError, InputError
from anykube.plan import images, skew
from anykube.plan.addons import kwok
from anykube.plan.controllers import LEADERS
from anykube.plan.model import Manifest
from anykube.plan.static_pods import COMPONENTS
from anykube.progress import Progress
from anykube.versions import Version


@dataclass(frozen=True)
class Options:
    origin: Origin
    drain_timeout: float | None
    """With None, nodes are not drained."""
    dry_run: bool = False


def upgrade_cluster(
    cluster: ClusterState, selector: str, options: Options, progress: Progress, *, workers: bool
) -> list[Version]:
    """Returns the versions that it goes through."""
    target = binaries.locate(selector, progress, origin=options.origin)
    with _upgrading(cluster, options, progress) as upgrade:
        spec, unfinished = cluster.record.spec, cluster.journal.find("upgrade")
        moving = [node.name for node in spec.nodes if workers or node.role != "worker"]
        planes = (version_of(spec, node.name) for node in spec.with_role("control-plane"))
        now = Version.parse(unfinished.versions[-1]) if unfinished else max(planes, key=lambda each: each.without_build)
        route.refuse_downgrade(cluster.name, now, target.version)
        for node in spec.with_role("worker"):
            if workers:
                route.refuse_downgrade(node.name, version_of(spec, node.name), target.version)
            else:
                remedy = f"Upgrade it first, with: anykube upgrade node {node.name} -n {cluster.name}"
                skew.require_supported(node.name, version_of(spec, node.name), target.version, remedy=remedy)
        upgrade.require_running(moving)
        steps = route.steps_between(now, target, options.origin, progress)
        # What an earlier command has left behind catches up first, unless the target takes that version's place.
        is_replaced = bool(steps) and now.minor == target.version.minor
        is_level = is_replaced or not (unfinished or any(upgrade.lags(name, now) for name in moving))
        versions = [*([] if is_level else [now]), *(step.version for step in steps)]
        for step in steps:
            step.make(progress)
        with progress.step("Checking the cluster's settings against each version"):
            for version in versions:
                before, spec = spec, with_version(spec, moving, version)
                route.check_step(cluster, before, spec, moving, progress)

        if not (is_level or options.dry_run):
            upgrade.step(now, moving)
        upgrade.until(
            "the APIs that are in use",
            partial(removals.warn_of, cluster, upgrade.api, now.minor, target.version.minor, progress),
        )
        for step in [] if options.dry_run else steps:
            upgrade.step(step.version, moving)
        return versions


def upgrade_node(
    cluster: ClusterState, name: str, selector: str | None, options: Options, progress: Progress
) -> list[Version]:
    target = None if selector is None else binaries.locate(selector, progress, origin=options.origin)
    with _upgrading(cluster, options, progress) as upgrade:
        spec = cluster.record.spec
        node = spec.node(name)
        if node.role != "worker":
            raise InputError(
                f"{node.name} is not a worker, and moves with the control plane",
                remedy=f"Run: anykube upgrade cluster VERSION --control-plane-only -n {cluster.name}",
            )
        version = target.version if target else Version.parse(spec.kubernetes)
        route.refuse_downgrade(node.name, version_of(spec, node.name), version)
        change.require_skew(cluster, node.name, version)
        upgrade.require_running([node.name])
        if not upgrade.lags(node.name, version):
            return []
        if target:
            target.make(progress)
        route.check_step(cluster, spec, with_version(spec, [node.name], version), [node.name], progress)
        if not options.dry_run:
            upgrade.move_node(node, version)
        return [version]


@contextmanager
def _upgrading(cluster: ClusterState, options: Options, progress: Progress) -> Iterator["_Upgrade"]:
    with change.changing(cluster, progress):
        change.require_control_plane(cluster)
        cluster.require_digests()
        with closing(Api(cluster)) as api:
            yield _Upgrade(cluster, api, options, progress)


class _Upgrade:
    def __init__(self, cluster: ClusterState, api: Api, options: Options, progress: Progress) -> None:
        self._cluster, self.api, self._options, self._progress = cluster, api, options, progress
        self._waiter = wait.Waiter(cluster.supervisor)
        self.until = self._waiter.until

    def require_running(self, names: list[str]) -> None:
        if stopped := sorted({*names} - self._cluster.supervisor.running_machines()):
            remedy = f"Start it first: anykube start cluster -n {self._cluster.name}"
            raise ClusterError(f"{stopped[0]} is stopped, and cannot be upgraded", remedy=remedy)

    def lags(self, node: str, version: Version) -> bool:
        own = version_of(self._cluster.record.spec, node)
        is_behind = own != version and not version.without_build < own.without_build
        return is_behind or bool(self._cluster.journal.find("upgrade", node))

    def step(self, version: Version, moving: list[str]) -> None:
        cluster = self._cluster
        nodes = [node for node in cluster.record.spec.nodes if node.name in moving]
        planes = [node for node in nodes if node.role != "worker"]
        if cluster.journal.find("upgrade") or any(
            version_of(cluster.record.spec, node.name) != version for node in planes
        ):
            self._move_control_plane(planes, version)
        for node in sorted(nodes, key=lambda node: node.role == "worker"):
            if node.runs_pods and self.lags(node.name, version):
                self.move_node(node, version)

    def move_node(self, node: NodeSpec, version: Version) -> None:
        cluster, progress = self._cluster, self._progress
        unfinished = Change("upgrade", node.name, failed=True)
        cluster.journal.hold(unfinished)
        with (
            drained(cluster, self.api, node.name, timeout=self._options.drain_timeout, progress=progress),
            progress.step(f"Upgrading the kubelet of {node.name} to {version}"),
        ):
            self._record(node, version)
            renewal, began = Renewal(cluster, self.api, node.name, progress), timestamp_now()
            since = began if "kubelet" in renewal.outdated else ""
            renewal.renew(["containerd", "kubelet", "kube-proxy"])
            renewal.until(node.name, partial(wait.nodes_schedulable, self.api, [node.name], since))
            renewal.wait_for_mirror_pods()
        plan = cluster.plan()
        for readiness in plan.readiness_checks if plan.runs_pods else ():
            addons.wait_until_ready(cluster, self.api, self._waiter, readiness, [node.name], "", progress)
        cluster.journal.strike(unfinished)

    def _move_control_plane(self, nodes: list[NodeSpec], version: Version) -> None:
        cluster, progress, journal = self._cluster, self._progress, self._cluster.journal
        if unfinished := journal.find("upgrade"):
            old = Version.parse(unfinished.versions[0])
        else:
            old = min(version_of(cluster.record.spec, node.name) for node in nodes if node.runs_pods)
            self.until("the stored objects", partial(removals.rewrite, self.api, old.minor, version.minor, progress))
            # From 1.29, the API server reaches kubelets with the rights that this gives.
            if binding := cluster.plan(
                with_version(cluster.record.spec, [node.name for node in nodes], version)
            ).admin_binding:
                self.until("the administrator's rights", partial(self.api.apply, binding))
        journal.hold(unfinished := Change("upgrade", failed=True, versions=(str(old), str(version))))
        with progress.step(f"Upgrading the control plane to {version}"):
            for node in nodes:
                if node.runs_pods:
                    journal.hold(Change("upgrade", node.name, failed=True))
                self._record(node, version)
            cluster.update(upgraded_from=[*dict.fromkeys([*cluster.record.upgraded_from, str(old)])])
            environment.write_programs(cluster.directory.programs, cluster.record.roots)
            renewals = [Renewal(cluster, self.api, node.name, progress) for node in nodes]
            for components in (["etcd"], ["kube-apiserver"], [*LEADERS, kwok.NAME]):
                for renewal in renewals:
                    renewal.renew(components)
        with progress.step("Upgrading the add-ons"):
            self._move_addons(old, version)
        journal.strike(unfinished)

    def _move_addons(self, old: Version, new: Version) -> None:
        cluster, plan = self._cluster, self._cluster.plan()
        changed = route.changed_packages(cluster.record.spec, old, new)
        renewed = [addon for addon in plan.addons.values() if addon.readiness and changed & {*addon.packages}]
        # Left in the store, they would go to every node as if the user had loaded them.
        replaced = [images.of_component(name, old) for name in (*COMPONENTS, "kube-proxy") if old != new]
        for name in (*replaced, *(image.name for addon in renewed for image in addon.images)):
            cluster.images.withdraw(name)
        addons.follow_plan(cluster, self.api, self._waiter, self._progress)
        for workload in (addon.readiness.workload for addon in renewed if addon.readiness and plan.runs_pods):
            self.until(f"{workload['metadata']['name']} to restart", partial(_restart_once, self.api, workload, new))
            self.until(workload["metadata"]["name"], partial(wait.rolled_out, self.api, workload))
        if cluster.record.spec.pools:
            SimulatedNodes(cluster, self._waiter).report_version()

    def _record(self, node: NodeSpec, version: Version) -> None:
        record = self._cluster.record
        if version_of(record.spec, node.name) != version:
            spec = with_version(record.spec, [node.name], version)
            packages = route.packages_after(self._cluster, spec, node.name, self._progress)
            self._cluster.update(spec=spec, packages=record.packages | {node.name: packages})


def _restart_once(api: Api, workload: Manifest, version: Version) -> None:
    if api.find(workload):
        marks = {"annotations": {"anykube.io/upgraded-to": str(version)}}
        api.patch(api.path_of(workload), {"spec": {"template": {"metadata": marks}}})
