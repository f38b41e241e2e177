"""Running a planned node as a machine of the sandbox."""

import re
import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from anykube.cluster import exec
from anykube.cluster.credentials import Keys
from anykube.cluster.state import ClusterState
from anykube.config.spec import MountSpec
from anykube.errors import ClusterError, CommandError
from anykube.host import checks
from anykube.plan import containerd
from anykube.plan.context import INSTALLED, installed, program
from anykube.plan.model import NodePlan
from anykube.plan.network import API_PORT
from anykube.sandbox.spec import File, MachineSpec, Mount, Service, Usr
from anykube.settings import PACKAGES
from anykube.supervisor import protocol

_IGNORED_KEY = re.compile(r'Ignoring unknown key.* key=(?:"(.*?)"|(\S+))(?: plugin=(\S+))?')
_TRIAL_RULES = """\
*nat
:ANYKUBE-TRIAL - [0:0]
-A ANYKUBE-TRIAL -m comment --comment trial -m addrtype --dst-type LOCAL -m conntrack --ctstate NEW -j MARK --set-mark 1
-A ANYKUBE-TRIAL -p tcp -m statistic --mode random --probability 0.5 -j DNAT --to-destination 127.0.0.1
-A ANYKUBE-TRIAL -p tcp -m multiport --dports 1,2 -j MASQUERADE
COMMIT
*filter
:ANYKUBE-TRIAL - [0:0]
-A ANYKUBE-TRIAL -m mark --mark 1 -j REJECT
COMMIT
*nat
-F ANYKUBE-TRIAL
-X ANYKUBE-TRIAL
COMMIT
*filter
-F ANYKUBE-TRIAL
-X ANYKUBE-TRIAL
COMMIT
"""


def boot(cluster: ClusterState, node: NodePlan) -> None:
    cluster.supervisor.ask(protocol.Boot(_machine_spec(cluster, node)))
    if node.spec.role == "external-load-balancer":
        servers = map(cluster.record.network.address_of, cluster.record.spec.with_role("control-plane"))
        cluster.supervisor.ask(protocol.Balance(node.name, API_PORT, list(servers), "/readyz"))


def follow_plan(cluster: ClusterState, node: NodePlan, *, later: Collection[str] = ()) -> protocol.Followed:
    """Give a running node its planned packages and files, but for the files in `later`."""
    return cluster.supervisor.ask(protocol.Follow(_machine_spec(cluster, node), [*later]))


def _machine_spec(cluster: ClusterState, node: NodePlan) -> MachineSpec:
    packages = {name: package for name, package in cluster.record.packages[node.name].items() if name != "slirp4netns"}
    if not (userland := packages.pop("userland", None)):
        raise cluster.supervisor.of_another_release()
    devices = [Mount(device.host_path, device.node_path) for device in node.spec.devices]
    # A user namespace cannot make a device file, and can only mount the host's.
    made, mounted = ([], devices) if cluster.record.host.rootless else (devices, [])
    mounts = [
        *mounted,
        *(Mount(package.root, f"{PACKAGES}/{name}", read_only=True) for name, package in packages.items()),
        *(Mount(str(cluster.supervisor.setup.shared), path) for path in node.shared_paths),
        # Outer ones first, or they would hide those below them.
        *sorted(map(_mount, node.mounts), key=lambda mount: mount.target.count("/")),
    ]
    # A process finds a volume through a link, where a pod would have it mounted.
    volumes = [volume for component in node.processes for volume in component.volumes]
    texts = node.files | {path: content for each in node.components for path, content in each.files.items()}
    copies = {path: Path(source) for path, source in node.host_files.items()}
    texts |= {path: source.read_text(errors="replace") for path, source in copies.items() if source.exists()}
    return MachineSpec(
        name=node.name,
        addresses=node.addresses,
        usr=Usr(
            userland=userland.root,
            busybox=f"{packages['busybox'].root}/bin/busybox",
            programs={
                installed(name, each.name): program(name, each.name)
                for name in packages.keys() & INSTALLED
                for each in Path(packages[name].root, "bin").iterdir()
            },
            runs_host_programs=node.runs_host_programs,
            overlay=cluster.record.host.overlay,
            rootless=cluster.record.host.rootless,
        ),
        subnets=node.pod_subnets,
        hosts=node.hosts,
        files={path: File(text) for path, text in texts.items()} | Keys(cluster.directory.keys).files_for(node),
        services={component.name: Service(component.command, component.environment) for component in node.processes},
        environment=node.environment,
        directories=[*node.directories, *(volume.node_path for volume in volumes if volume.create)],
        links={volume.own_path: volume.node_path for volume in volumes if volume.own_path != volume.node_path},
        mounts=mounts,
        devices=made,
        names_its_disk=node.names_its_disk,
        substitutes=list(node.substitutes),
        millicores=node.spec.millicores,
        memory=node.spec.memory,
        host_ports=list(cluster.record.spec.host_ports),
    )


def _mount(mount: MountSpec) -> Mount:
    return Mount(mount.host_path, mount.node_path, read_only=mount.read_only, follows_host=mount.follows_host)


def start(cluster: ClusterState, node: NodePlan, *components: str) -> None:
    """Start those of `components` that the node has as processes."""
    if services := [each.name for each in node.processes if each.name in components]:
        cluster.supervisor.ask(protocol.Start(node.name, services))


def restart(cluster: ClusterState, node: str, service: str, *, grace: int = 10) -> None:
    cluster.supervisor.ask(protocol.Restart(node, service, grace))


def try_netfilter(cluster: ClusterState, node: str) -> None:
    """Fail if iptables does not work in a node. kube-proxy would only log that, and the start would time out."""
    try:
        exec.capture(exec.in_node(cluster, node), ["iptables-restore", "--wait", "--noflush"], input=_TRIAL_RULES)
    except CommandError as error:
        # A status of 126 or more means that the program did not run to its end, so the kernel has refused nothing.
        remedy = checks.load_netfilter() if error.returncode < 126 else None
        raise ClusterError(f"iptables does not work in {node}: {error.stderr.strip()}", remedy=remedy) from None


def unknown_settings(cluster: ClusterState, nodes: list[NodePlan]) -> Iterator[str]:
    """A warning for each setting that kubelet or kube-proxy does not know. They say so only in their logs."""
    spec = cluster.record.spec
    if spec.containerd_patches or "containerd" in spec.components:
        yield from _unknown_to_containerd(cluster, nodes[0])
    if not (spec.kubeadm_patches or spec.components or any(node.kubeadm_patches for node in spec.nodes)):
        return
    search = "grep -sHi 'unknown field' /var/log/kubelet.log /var/log/kube-proxy.log /var/log/pods/*/kube-proxy/*; true"
    found = {
        ("kubelet" if line.startswith("/var/log/kubelet") else "kube-proxy", field)
        for node in nodes
        for line in exec.capture(exec.in_node(cluster, node.name), ["sh", "-c", search]).splitlines()
        for field in re.findall(r'unknown field:? \\*"?([\w.]+)', line)
    }
    for component, field in sorted(found):
        yield f"{component} has no setting {field}, so it has no effect"


def _unknown_to_containerd(cluster: ClusterState, node: NodePlan) -> Iterator[str]:
    """A warning for each setting that containerd does not know."""
    planned = next(each for each in node.processes if each.name == "containerd")
    given = tomllib.loads(planned.files[containerd.CONFIG])

    def config(arguments: str) -> str:
        command = ["sh", "-c", f"{planned.program} --config={containerd.CONFIG} config {arguments}"]
        return exec.capture(exec.in_node(cluster, node.name), command)

    if (defaults := tomllib.loads(config("default")))["version"] == 2:
        # containerd 1 logs none, but leaves them out of its dump.
        unknown = [*_left_out(given, tomllib.loads(config("dump")))]
    else:
        # containerd 2 logs them, except for whole plugins.
        unknown = [("plugins", name) for name in given["plugins"] if name not in defaults["plugins"]]
        for quoted, bare, plugin in _IGNORED_KEY.findall(config("dump 2>&1 >/dev/null")):
            table = ("plugins", containerd.as_written(plugin, given["version"])) if plugin else ()
            unknown.append((*table, *(quoted or bare).split()))
    for keys in unknown:
        if keys[1:2] != (containerd.NRI,) or cluster.record.spec.runtime_mode == "nri":
            path = ".".join(f'"{key}"' if "." in key else key for key in keys)
            yield f"containerd has no setting {path}, so it has no effect"


def _left_out(given: dict[str, Any], known: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    """The keys that a dump lacks. containerd ignores a key's case, and may not print one whose value is empty."""
    known = {key.lower(): value for key, value in known.items()}
    for key, value in given.items():
        if isinstance(value, dict) and isinstance(known.get(key.lower()), dict):
            yield from ((key, *keys) for keys in _left_out(value, known[key.lower()]))
        elif value and key.lower() not in known:
            yield (key,)
