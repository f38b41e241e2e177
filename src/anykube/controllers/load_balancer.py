"""The controller of LoadBalancer Services.

A Service gets an address from a part of the nodes' subnet that no node has. As with MetalLB, kube-proxy does the rest
on every node, so pods and nodes need nothing more. The gateway gets a route through one node, which serves `--inside`
commands and the relays from the host's loopback.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from http import HTTPStatus
from ipaddress import ip_address, ip_interface, ip_network
from itertools import chain
from pathlib import Path

import msgspec

from anykube.controllers.api import UNSIMULATED_NODES, ApiError, Object
from anykube.controllers.context import Context
from anykube.errors import ClusterError, DamagedError
from anykube.files import read_record, write_record
from anykube.supervisor import protocol
from anykube.supervisor.directory import ClusterDirectory

HOST_ADDRESS = "127.0.0.1"

_SCHEMA = 1
# The names that Kubernetes' own service controller uses.
_FINALIZER = "service.kubernetes.io/load-balancer-cleanup"
_SOURCE = "service-controller"
_EXCLUDED = "node.kubernetes.io/exclude-from-external-load-balancers"
# The API takes most of a minute to say that a node has stopped, so we keep asking the supervisor.
_NODE_CHECK_PERIOD = 0.5
# kube-proxy learns of an address when everybody else does, and may take a second to act.
_PROXY_LAG = 3


@dataclass(frozen=True)
class Service:
    """A LoadBalancer Service that has an address."""

    namespace: str
    name: str
    addresses: tuple[str, ...]
    """One for each of its IP families. Pods, nodes and commands that run inside the cluster's network reach them."""
    ports: dict[str, int]
    """The port of the host's 127.0.0.1 that leads to each of its TCP and UDP ports, such as `80/tcp`."""


def read_services(file: Path) -> dict[str, Service]:
    """The Services that the controller has given an address, by their UIDs."""
    try:
        return msgspec.convert(read_record(file, schema=_SCHEMA).get("services"), dict[str, Service])
    except FileNotFoundError:
        return {}
    except (DamagedError, msgspec.ValidationError):
        raise DamagedError(f"{file} is damaged", remedy="Stop the cluster and start it again.") from None


def run(context: Context) -> None:
    slices = f"/apis/{context.settings['endpointSlices']}/endpointslices"
    context.reconcile(LoadBalancers(context).sync, "/api/v1/services", UNSIMULATED_NODES, slices)


class Pool:
    """The addresses of one IP family that Services can have."""

    def __init__(self, subnet: str) -> None:
        self.subnet = ip_network(subnet)
        self._last = 0

    def __contains__(self, address: str) -> bool:
        try:
            parsed = ip_address(address)
        except ValueError:
            return False
        return parsed in self.subnet and parsed not in (self.subnet[0], self.subnet[-1])

    def next_free(self, taken: set[str]) -> str:
        """The next in turn. One that has just been given up may still lead to its last Service's pods."""
        for index in chain(range(self._last + 1, self.subnet.num_addresses - 1), range(1, self._last + 1)):
            if (address := str(self.subnet[index])) not in taken:
                self._last = index
                return address
        raise ClusterError(f"all addresses of {self.subnet} are taken")


class LoadBalancers:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._file = ClusterDirectory(context.directory).load_balancers
        self._pools = {pool.subnet.version: pool for pool in map(Pool, context.settings["subnets"])}
        self._services: dict[str, Service] = {}
        with suppress(DamagedError):  # The addresses are in the Services too. Only the host's ports will change.
            self._services = read_services(self._file)
        self._saved: dict[str, Service] | None = None
        # What this process has told the supervisor: the node for each address, and each relay's target.
        self._routes: dict[str, str] = {}
        self._relays: dict[str, str] = {}
        self._refusals: dict[str, str] = {}

    def sync(self, services: list[Object], nodes: list[Object], slices: list[Object]) -> float | None:
        """Make the network fit the Services, and only then tell the API."""
        ours = [each for each in services if not each["spec"].get("loadBalancerClass")]
        wanted = {each["metadata"]["uid"]: each for each in ours if _is_wanted(each)}
        self._refusals = {uid: problem for uid, problem in self._refusals.items() if uid in wanted}
        for uid in self._services.keys() - wanted.keys():
            self._close(uid)
        machines = self._context.supervisor.ask(protocol.Status()) if wanted else {}
        running = [node for node in nodes if (its := machines.get(node["metadata"]["name"])) and its.running]
        # Those that show an address come first, so that no newcomer takes it.
        for uid, service in sorted(wanted.items(), key=lambda item: not _shown(item[1])):
            try:
                addresses = self._addresses_for(service)
            except ClusterError as error:
                self._close(uid)
                self._refuse(service, str(error))
                continue
            self._refusals.pop(uid, None)
            self._open(service, addresses)
            if node := self._node_for(service, running, slices):
                self._route(addresses, node, machines[node].addresses)
        if self._services != self._saved:
            stored = {uid: asdict(service) for uid, service in self._services.items()}
            write_record(self._file, {"services": stored}, schema=_SCHEMA)
            self._saved = dict(self._services)
        # A list, since one that fails must not hold up the others.
        told = [self._tell_api(service) for service in ours]
        return _NODE_CHECK_PERIOD if wanted or not all(told) else None

    def _addresses_for(self, service: Object) -> tuple[str, ...]:
        spec, uid = service["spec"], service["metadata"]["uid"]
        taken = {address for other, each in self._services.items() if other != uid for address in each.addresses}
        pools = [self._pools[ip_address(each).version] for each in spec.get("clusterIPs") or [spec["clusterIP"]]]
        preferred = [*(self._services[uid].addresses if uid in self._services else ()), *_shown(service)]
        if asked := spec.get("loadBalancerIP"):
            try:
                asked = str(ip_address(ip_address(asked).packed))
            except ValueError:
                raise ClusterError(f"the loadBalancerIP {asked} is not an IP address") from None
            if not any(asked in pool for pool in pools):
                raise ClusterError(f"the loadBalancerIP {asked} is not in {' or '.join(str(p.subnet) for p in pools)}")
            if asked in taken:
                raise ClusterError(f"another Service has the loadBalancerIP {asked}")
            preferred.insert(0, asked)
        free = [address for address in preferred if address not in taken]
        return tuple(next((each for each in free if each in pool), None) or pool.next_free(taken) for pool in pools)

    def _open(self, service: Object, addresses: tuple[str, ...]) -> None:
        """Give a Service these addresses, and a port of the host for each of its own."""
        metadata, uid = service["metadata"], service["metadata"]["uid"]
        ports = {
            f"{port['port']}/{port['protocol'].lower()}": port
            for port in service["spec"]["ports"]
            if port["protocol"] in ("TCP", "UDP")
        }
        before = self._services.get(uid, Service(metadata["namespace"], metadata["name"], (), {}))
        self._give_up(uid, set(before.addresses) - set(addresses), before.ports.keys() - ports.keys())
        host_ports = {key: before.ports[key] for key in ports if key in before.ports}
        self._services[uid] = replace(before, addresses=addresses, ports=host_ports)
        for key, port in ports.items():
            if self._relays.get(name := f"{uid}:{key}") != addresses[0]:
                choices = [host_ports[key], 0] if key in host_ports else [0]
                target = (addresses[0], port["port"])
                request = protocol.Publish(name, HOST_ADDRESS, choices, port["protocol"], target, False, _PROXY_LAG)
                host_ports[key] = self._context.supervisor.ask(request)
                self._relays[name] = addresses[0]
                self._context.log(f"{before.namespace}/{before.name} has {key} at {HOST_ADDRESS}:{host_ports[key]}")

    def _close(self, uid: str) -> None:
        if service := self._services.get(uid):
            self._give_up(uid, set(service.addresses), set(service.ports))
            del self._services[uid]
            self._context.log(f"{service.namespace}/{service.name} has no load balancer any more")

    def _give_up(self, uid: str, addresses: set[str], ports: set[str]) -> None:
        for name in (f"{uid}:{key}" for key in ports):
            self._context.supervisor.ask(protocol.Withdraw(name))
            self._relays.pop(name, None)
        for address in addresses:
            self._context.supervisor.ask(protocol.Unroute(str(ip_network(address))))
            self._routes.pop(address, None)

    def _node_for(self, service: Object, nodes: list[Object], slices: list[Object]) -> str | None:
        """The node for a Service's traffic from outside. A change breaks its connections, so it needs a reason."""
        is_local = service["spec"].get("externalTrafficPolicy") == "Local"
        with_endpoints = set(_nodes_with_endpoints(service, slices)) if is_local else set()
        present = self._routes.get(self._services[service["metadata"]["uid"]].addresses[0])

        def merit(node: Object) -> tuple[bool, ...]:
            name, conditions = node["metadata"]["name"], node["status"].get("conditions", ())
            is_ready = any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)
            return (
                _EXCLUDED not in node["metadata"].get("labels", {}),
                name in with_endpoints,
                is_ready,
                name == present,
            )

        return max(nodes, key=merit)["metadata"]["name"] if nodes else None

    def _route(self, addresses: tuple[str, ...], node: str, interfaces: list[str]) -> None:
        via = {each.version: str(each.ip) for each in map(ip_interface, interfaces)}
        for address in addresses:
            if self._routes.get(address) != node:
                self._context.supervisor.ask(protocol.Route(str(ip_network(address)), via[ip_address(address).version]))
                self._routes[address] = node
                self._context.log(f"{address} is reached through {node}")

    def _refuse(self, service: Object, problem: str) -> None:
        if self._refusals.get(service["metadata"]["uid"]) != problem:
            self._refusals[service["metadata"]["uid"]] = problem
            self._context.log(f"{service['metadata']['namespace']}/{service['metadata']['name']}: {problem}")
            self._context.api.record_event(_SOURCE, "Service", service, "Warning", "SyncLoadBalancerFailed", problem)

    def _tell_api(self, service: Object) -> bool:
        """Bring a Service's finalizer and status up to date, and say whether that worked."""
        own = self._services.get(service["metadata"]["uid"])
        addresses, finalizers = own.addresses if own else (), service["metadata"].get("finalizers", [])
        try:
            if own and _FINALIZER not in finalizers:
                service = self._patch(service, "", metadata={"finalizers": [*finalizers, _FINALIZER]})
            # The status of any other Service is none of our business.
            if (own or _FINALIZER in finalizers) and _shown(service) != addresses:
                ingress = [{"ip": address} for address in addresses] or None
                service = self._patch(service, "/status", status={"loadBalancer": {"ingress": ingress}})
                if own:
                    event = ("Normal", "EnsuredLoadBalancer", "Ensured load balancer")
                    self._context.api.record_event(_SOURCE, "Service", service, *event)
            if not own and _FINALIZER in finalizers:
                self._patch(service, "", metadata={"finalizers": [each for each in finalizers if each != _FINALIZER]})
        except ApiError as error:
            if error.code not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
                self._context.log_problem(str(error))
            return False
        return True

    def _patch(self, service: Object, subresource: str, **changes: Object) -> Object:
        """Change a Service, unless somebody else has done so since we saw it."""
        metadata = service["metadata"]
        changes["metadata"] = {**changes.get("metadata", {}), "resourceVersion": metadata["resourceVersion"]}
        path = f"/api/v1/namespaces/{metadata['namespace']}/services/{metadata['name']}{subresource}"
        return dict(self._context.api.request("PATCH", path, changes))


def _is_wanted(service: Object) -> bool:
    return service["spec"].get("type") == "LoadBalancer" and not service["metadata"].get("deletionTimestamp")


def _shown(service: Object) -> tuple[str, ...]:
    ingress = service.get("status", {}).get("loadBalancer", {}).get("ingress") or ()
    return tuple(each["ip"] for each in ingress if "ip" in each)


def _nodes_with_endpoints(service: Object, slices: list[Object]) -> Iterator[str | None]:
    for each in slices:
        owner = each["metadata"]["namespace"], each["metadata"].get("labels", {}).get("kubernetes.io/service-name")
        if owner == (service["metadata"]["namespace"], service["metadata"]["name"]):
            for endpoint in each.get("endpoints") or ():
                if endpoint.get("conditions", {}).get("ready") is not False:
                    yield endpoint.get("nodeName") or endpoint.get("topology", {}).get("kubernetes.io/hostname")
