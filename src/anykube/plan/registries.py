"""How containerd reaches images: the cluster's own first, then mirrors, through the host's proxy."""

from typing import Any

import tomli_w

from anykube.plan import addresses
from anykube.plan.context import Context, Host

HOSTS = "/etc/containerd/certs.d"

_PULL = {"capabilities": ["pull", "resolve"]}
_OWN_IMAGES = f"http://{addresses.GATEWAY}:{addresses.REGISTRY_PORT}"


def hosts_files(context: Context) -> dict[str, str]:
    """Every pull asks the cluster's own images first, so a loaded one also works under `imagePullPolicy: Always`."""
    mirrors = {Host.EVERY_REGISTRY: [], **{name: [url] for name, url in context.host.registry_mirrors.items()}}
    # A registry on the host's loopback speaks plain HTTP, and no mirror has its images.
    for port in context.cluster.host_ports:
        mirrors |= {f"{name}:{port}": [f"http://localhost:{port}"] for name in ("localhost", addresses.HOST_NAME)}
    return {f"{HOSTS}/{name}/hosts.toml": tomli_w.dumps(_hosts(urls)) for name, urls in mirrors.items()}


def proxy_environment(context: Context) -> dict[str, str]:
    proxies = context.host.proxies
    if not proxies.keys() - {"NO_PROXY"}:
        return {}
    private = [addresses.NODES, addresses.PODS, addresses.SERVICES, "localhost", ".svc", f".{addresses.DOMAIN}"]
    direct = [proxies.get("NO_PROXY"), *map(str, private), addresses.HOST_NAME]
    return proxies | {"NO_PROXY": ",".join(filter(None, direct))}


def _hosts(mirrors: list[str]) -> dict[str, Any]:
    return {"host": dict.fromkeys([_OWN_IMAGES, *mirrors], _PULL)}
