"""The way out of a private network. pasta turns its packets into the host's ordinary sockets, so no rule is needed."""

import subprocess
import tempfile
from ipaddress import IPv4Network

from anykube.errors import ClusterError


def start_pasta(program: str, namespace: str, link: str) -> None:
    """`link` is a small subnet. Its first address is the gateway, and also stands for the host's resolver."""
    subnet = IPv4Network(link)
    gateway, address = str(subnet[1]), str(subnet[2])
    command = [
        *(program, "--quiet", "--netns", namespace, "--no-netns-quit", "--config-net", "--ns-ifname", "egress"),
        *("--ipv4-only", "--address", address, "--netmask", str(subnet.prefixlen), "--gateway", gateway),
        *("--mtu", "1500", "--dns-forward", gateway),
        # By default it would open every port of the host's loopback to us, and every port of ours to the host.
        *("--no-map-gw", "--tcp-ports", "none", "--udp-ports", "none", "--tcp-ns", "none", "--udp-ns", "none"),
        # It would otherwise become nobody, who may not enter the namespace.
        *("--runas", "0"),
    ]
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        # It goes into the background once it is ready.
        if subprocess.call(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output) != 0:
            output.seek(0)
            raise ClusterError(
                f"pasta, which gives nodes their way out, cannot start:\n{output.read().strip()}",
                remedy="To run without a way out, set ANYKUBE_EGRESS=off.",
            )
