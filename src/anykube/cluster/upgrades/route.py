"""The versions by which a cluster gets to another, and every reason to refuse that. Nothing in the cluster changes."""

import re
import subprocess
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from anykube import binaries, goyaml
from anykube.binaries.packages import pins_for
from anykube.binaries.selectors import Found, Origin
from anykube.cluster.create import fetch_packages
from anykube.cluster.record import PackageUsed
from anykube.cluster.state import ClusterState
from anykube.config.spec import ClusterSpec
from anykube.errors import InputError
from anykube.plan import replacements, skew
from anykube.plan.model import ClusterPlan, flag_name
from anykube.progress import Progress
from anykube.versions import Version

_PROGRAMS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy")


def version_of(spec: ClusterSpec, node: str) -> Version:
    return Version.parse(spec.node(node).kubernetes or spec.kubernetes)


def with_version(spec: ClusterSpec, names: Collection[str], version: Version) -> ClusterSpec:
    """A spec in which some nodes have moved. The cluster's own version follows its first control plane."""
    nodes = tuple(
        replace(node, kubernetes=str(version if node.name in names else version_of(spec, node.name)))
        for node in spec.nodes
    )
    return replace(spec, nodes=nodes, kubernetes=next(str(n.kubernetes) for n in nodes if n.role == "control-plane"))


def refuse_downgrade(what: str, now: Version, target: Version) -> None:
    # Two builds of one version have no order.
    if target.without_build < now.without_build:
        raise InputError(
            f"{what} runs {now}, and cannot go back to {target}",
            remedy="Restore a snapshot, or create another cluster.",
        )


def steps_between(now: Version, target: Found, origin: Origin, progress: Progress) -> list[Found]:
    """The newest release of each minor on the way, and the target. An API server may not skip one."""
    steps = []
    for minor in range(now.minor + 1, target.version.minor):
        try:
            steps.append(binaries.locate(f"1.{minor}", progress, origin="source" if origin == "source" else "auto"))
        except InputError as error:
            problem = (
                f"the way from {now} to {target.version} leads through 1.{minor}, which cannot be had: {error.message}"
            )
            raise InputError(problem, remedy=error.remedy) from None
    return [*steps, target] if target.version != now else []


def check_step(
    cluster: ClusterState, before: ClusterSpec, after: ClusterSpec, names: Collection[str], progress: Progress
) -> None:
    """Fetch what some nodes need to move, and refuse the settings that they would lose or not start with."""
    old, new = cluster.plan(before), cluster.plan(after)
    version = version_of(after, next(iter(names)))
    packages = fetch_packages(new, cluster.record.host, progress)[next(iter(names))]
    problems = [*_lost_patches(old, new), *_refused_flags(after, new, names, Path(packages["kubernetes"].root, "bin"))]
    for node in (node for node in new.nodes if node.name in names and "etcd" not in after.components):
        for etcd in (each for each in node.components if each.name == "etcd"):
            if complaint := _complaint(Path(packages["etcd"].root, "bin/etcd"), etcd.arguments):
                problems.append(f"etcd refuses its settings: {complaint}")
    if before.kubernetes != after.kubernetes:
        problems += skew.dropped_settings(after, Version.parse(before.kubernetes).minor, version.minor)
    if problems:
        raise InputError(
            "\n  - ".join([f"{cluster.name} cannot move to {version}:", *dict.fromkeys(problems)]),
            remedy="Create the cluster with a config that suits every version on the way.",
        )


def packages_after(cluster: ClusterState, spec: ClusterSpec, node: str, progress: Progress) -> dict[str, PackageUsed]:
    """A node's packages in a new spec. It keeps those whose pin stays, as it would keep its runtime under kubeadm."""
    had = cluster.record.packages[node]
    offered = fetch_packages(cluster.plan(spec), cluster.record.host, progress)[node]
    renewed = {"kubernetes", *changed_packages(spec, version_of(cluster.record.spec, node), version_of(spec, node))}
    if skew.etcd_can_move(had["etcd"].version, offered["etcd"].version):
        renewed.add("etcd")
    else:
        renewed.discard("etcd")
    return offered | {name: package for name, package in had.items() if name not in renewed or name not in offered}


def changed_packages(spec: ClusterSpec, old: Version, new: Version) -> set[str]:
    before, after = pins_for(old, spec.containerd), pins_for(new, spec.containerd)
    return {name for name in before.keys() & after.keys() if before[name] != after[name]}


def _lost_patches(old: ClusterPlan, new: ClusterPlan) -> list[str]:
    """A config may have one patch for each of kubeadm's API versions, so only their number tells of a loss."""
    before, after = old.unmatched_patches, new.unmatched_patches
    lost = [warning for warning, origin in after.items() if origin not in before.values()]
    return lost if len(after) > len(before) else []


def _refused_flags(spec: ClusterSpec, plan: ClusterPlan, names: Collection[str], programs: Path) -> Iterator[str]:
    """What the new programs say to their flags and gates. With --version, they read those and start nothing."""
    components = [each for node in plan.nodes if node.name in names for each in node.components]
    stock = [each for each in components if not replacements.wanted(spec, each.name).binary]
    trials = {(each.name, each.arguments) for each in stock if each.name in _PROGRAMS}
    for text in (text for each in stock if each.name in ("kubelet", "kube-proxy") for text in each.files.values()):
        if "featureGates:" in text:
            # These two read their gates only when they start. All programs know the same ones.
            gates = ",".join(
                f"{gate}={str(on).lower()}" for gate, on in goyaml.load(text.encode())["featureGates"].items()
            )
            trials.add(("kube-apiserver", (f"--feature-gates={gates}",)))
    for name, arguments in sorted(trials):
        if complaint := _complaint(programs / name, arguments):
            yield f"{name} refuses its settings: {complaint}"
        for argument in (each for each in arguments if flag_name(each).endswith("able-admission-plugins")):
            if plugins := set(argument.partition("=")[2].split(",")) - {"NodeRestriction", ""}:
                known = set(
                    re.findall(
                        r"\w+", subprocess.run([programs / name, "--help"], capture_output=True, text=True).stdout
                    )
                )
                yield from (f"{name} has no admission plugin {plugin}" for plugin in sorted(plugins - known))


def _complaint(program: Path, arguments: tuple[str, ...]) -> str | None:
    try:
        result = subprocess.run([program, *arguments, "--version"], capture_output=True, text=True, errors="replace")
    except OSError:  # kubelet needs a C library that only its node may have.
        return None
    lines = (result.stderr + result.stdout).splitlines() if result.returncode else []
    return next(
        (
            line.removeprefix("Error: ")
            for line in lines
            if re.search("unknown flag|but not defined|feature gate|invalid argument", line)
            and not line.startswith(" ")
        ),
        None,
    )
