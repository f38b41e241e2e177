"""Launching what a cluster needs besides its nodes: its keys, its supervisor, and its ways in and out."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from anykube import kubeconfig, settings
from anykube.cluster import controllers, ports
from anykube.cluster.credentials import Keys
from anykube.cluster.state import ClusterState
from anykube.files import write_atomically
from anykube.plan.model import BridgePlan, ClusterPlan
from anykube.plan.network import BRIDGE_PORT, EGRESS, HOST_NAME
from anykube.supervisor import protocol


def launch(cluster: ClusterState, plan: ClusterPlan) -> None:
    record, supervisor = cluster.record, cluster.supervisor
    supervisor.ask_for_password()
    # The launch keeps only one core busy, so another does what would otherwise compete with the API server.
    meanwhile = ThreadPoolExecutor(1)
    keys = None if cluster.directory.keys.exists() else meanwhile.submit(Keys(cluster.directory.keys).generate)
    meanwhile.map(import_module, ["httpx", "httpcore"])
    meanwhile.shutdown(wait=False)
    try:
        cluster.launch_supervisor()
    finally:
        if keys:
            keys.result()
    supervisor.ask(protocol.AllowFetching({**os.environ, "ANYKUBE_CACHE": str(settings.cache_dir())}))
    network, has_egress = plan.network, record.host.egress and settings.egress()
    supervisor.ask(protocol.ServeNames(network.resolver, network.families, {HOST_NAME: network.gateway()}, has_egress))
    if has_egress:
        supervisor.ask(protocol.KeepInside([str(EGRESS), *network.pod_subnets]))
        supervisor.ask(protocol.OpenEgress())
    for port in record.spec.host_ports:
        supervisor.ask(protocol.ShareHostPort(network.gateway(), port))
    controllers.open_ports(cluster, plan)
    if plan.bridge:
        _start_bridge(cluster, plan.bridge)
    ports.publish(cluster, plan.ports, keep_others=False)
    _follow_api_port(cluster)


def route_services(cluster: ClusterState) -> None:
    """Let `--inside` reach Services, through the kube-proxy of any node that runs."""
    network = cluster.record.network
    for node in map(cluster.record.spec.node, cluster.pod_nodes()[:1]):
        for subnet, family in zip(network.service_subnets, network.families, strict=True):
            cluster.supervisor.ask(protocol.Route(subnet, network.address_of(node, family)))


def _start_bridge(cluster: ClusterState, plan: BridgePlan) -> None:
    keys, directory = Keys(cluster.directory.keys), cluster.directory.keys
    pairs = {
        "serving": keys.authority().issue("anykube-bridge", hosts=plan.hosts),
        "frontProxy": keys.authority("front-proxy-ca").issue("front-proxy-client"),
    }
    for name, pair in pairs.items():
        write_atomically(directory / f"bridge-{name}.pem", pair.public + pair.private, mode=0o600)
    options = {
        "listen": [[address, BRIDGE_PORT] for address in plan.addresses],
        "upstream": plan.upstream,
        "authority": str(directory / "ca.crt"),
        **{name: str(directory / f"bridge-{name}.pem") for name in pairs},
    }
    write_atomically(cluster.directory.bridge_settings, json.dumps(options))
    cluster.directory.bridge_log.touch()
    cluster.supervisor.ask(protocol.StartBridge(plan.addresses[-1], BRIDGE_PORT))


def _follow_api_port(cluster: ClusterState) -> None:
    """Point the cluster's kubeconfigs at the port that its API server has now."""
    own = cluster.directory.kubeconfig
    if not (own.exists() and re.search(rf"{re.escape(cluster.api_url)}\b", own.read_text())):
        for path in cluster.record.kubeconfigs:
            kubeconfig.readdress(cluster.context, cluster.api_url, Path(path), directory=cluster.directory.path)
        # Last, so that the next start does it all again if this one is killed.
        write_atomically(own, kubeconfig.dump(cluster.kubeconfig()), mode=0o600)
