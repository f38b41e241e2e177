"""A planned node as the machine that the sandbox makes of it."""

from pathlib import Path

from anykube.cluster import jobs
from anykube.cluster.credentials import Keys
from anykube.cluster.handle import Handle
from anykube.errors import ClusterError, CommandError
from anykube.plan import addresses, storage
from anykube.plan.model import NodePlan
from anykube.sandbox.spec import PACKAGES, MachineSpec, Mount

_HOST_ONLY_PACKAGES = ("coredns", "passt")
_TRIAL_RULES = """\
*nat
:ANYKUBE-TRIAL - [0:0]
-A ANYKUBE-TRIAL -m comment --comment trial -m addrtype --dst-type LOCAL -m conntrack --ctstate NEW -j MARK --set-mark 1
-A ANYKUBE-TRIAL -p tcp -m statistic --mode random --probability 0.5 -j DNAT --to-destination 127.0.0.1
COMMIT
*nat
-F ANYKUBE-TRIAL
-X ANYKUBE-TRIAL
COMMIT
"""


def machine_spec(cluster: Handle, node: NodePlan) -> MachineSpec:
    packages = [
        Mount(package.root, f"{PACKAGES}/{name}", read_only=True)
        for name, package in cluster.record.packages.items()
        if name not in _HOST_ONLY_PACKAGES
    ]
    files = {path: content for component in node.components for path, content in component.files.items()}
    copies = {path: Path(source) for path, source in node.host_files.items()}
    files |= {path: source.read_text(errors="replace") for path, source in copies.items() if source.exists()}
    return MachineSpec(
        name=node.name,
        addresses=[f"{node.address}/{addresses.NODES.prefixlen}"],
        subnets=[node.pod_subnet],
        files=node.files | files | Keys(cluster.folder.keys).files_for(node),
        services={component.name: component.command for component in node.components},
        service_environments={component.name: component.environment for component in node.components},
        environment=node.environment,
        mounts=[*packages, Mount(str(cluster.supervisor.setup.volumes), storage.VOLUMES)],
        masked_sysctls=list(node.masked_sysctls),
        millicores=node.spec.millicores,
        memory=node.spec.memory,
        host_ports=list(cluster.record.spec.host_ports),
    )


def try_netfilter(cluster: Handle, node: str) -> None:
    """kube-proxy only logs that it cannot write its rules, and the start would end in a timeout."""
    try:
        jobs.capture(jobs.in_node(cluster, node), ["iptables-restore", "--wait", "--noflush"], input=_TRIAL_RULES)
    except CommandError as error:
        raise ClusterError(
            f"iptables does not work in {node}: {error.stderr.strip()}",
            remedy="On the host, run: sudo modprobe -a nf_tables nft_compat nft_chain_nat xt_addrtype xt_comment"
            " xt_conntrack xt_mark xt_nat xt_statistic xt_MASQUERADE",
        ) from None
