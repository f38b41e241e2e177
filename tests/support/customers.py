"""A workload that notices an outage or a loss: a Service with a budget, a client of it, and a volume with data."""

from support.clusters import TOOLBOX, apply, eventually, get, manifest, volume_claim, wait_ready

_SERVE = "mkdir -p /tmp/www && echo ok >/tmp/www/index.html && exec httpd -f -p 8080 -h /tmp/www"
_ASK = """
while :; do
  if said=$(wget -q -T 5 -O- http://web 2>&1); then echo >>/out/answered; else echo "$(date) $said" >>/out/failed; fi
  sleep 0.1
done
"""
_KEEP = "[ -e /data/file ] || head -c 1000000 /dev/urandom >/data/file; touch /tmp/ready; exec sleep infinity"


def deployment(name, script, *, replicas=1, container=None, **spec):
    container = {"name": "main", "image": TOOLBOX, "command": ["sh", "-c", script], **(container or {})}
    spec = {"containers": [container], "terminationGracePeriodSeconds": 0, **spec}
    template = {"metadata": {"labels": {"app": name}}, "spec": spec}
    selector = {"matchLabels": {"app": name}}
    fields = {"replicas": replicas, "selector": selector, "template": template}
    return manifest("Deployment", name, "apps/v1", spec=fields)


def budget(name, app, **spec):
    return manifest("PodDisruptionBudget", name, "policy/v1", spec={"selector": {"matchLabels": {"app": app}}, **spec})


def keep_data(cluster):
    """Starts the Deployment `keeper`, and gives the digest of its volume."""
    container = {
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        "readinessProbe": {"exec": {"command": ["test", "-e", "/tmp/ready"]}, "periodSeconds": 1},
    }
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    apply(cluster, volume_claim("data"), deployment("keeper", _KEEP, container=container, volumes=volumes))
    return kept_data(cluster)


def kept_data(cluster):
    cluster.kubectl("rollout", "status", "deployment/keeper", "--timeout=3m")
    return eventually(lambda: cluster.kubectl("exec", "deployment/keeper", "--", "sha256sum", "/data/file"))


def serve_and_ask(cluster):
    """Starts `web`, which ends as a well-made server does, and `client`, which no drain evicts."""
    container = {
        "readinessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1},
        "lifecycle": {"preStop": {"exec": {"command": ["sleep", "3"]}}},
    }
    web = deployment("web", _SERVE, replicas=2, container=container, terminationGracePeriodSeconds=4)
    service = {"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": 8080}]}
    apply(cluster, web, manifest("Service", "web", spec=service), budget("web", "web", minAvailable=1))
    cluster.kubectl("rollout", "status", "deployment/web", "--timeout=3m")
    client = {
        "name": "main",
        "image": TOOLBOX,
        "command": [
            "sh",
            "-c",
            f"touch /out/failed; [ -e /out/answered ] || until wget -q -T 1 -O- web; do :; done{_ASK}",
        ],
        "volumeMounts": [{"name": "out", "mountPath": "/out"}],
        "readinessProbe": {"exec": {"command": ["test", "-e", "/out/answered"]}, "periodSeconds": 1},
    }
    spec = {"containers": [client], "volumes": [{"name": "out", "emptyDir": {}}], "terminationGracePeriodSeconds": 0}
    apply(cluster, manifest("Pod", "client", spec=spec))
    wait_ready(cluster, "client")


def requests_so_far(cluster):
    """How many the client has had answered, and a line for each that failed."""
    script = "wc -l </out/answered; cat /out/failed"
    answered, *failed = eventually(lambda: cluster.kubectl("exec", "client", "--", "sh", "-c", script)).splitlines()
    return int(answered), failed


def containers_of(cluster):
    """The ids of all containers that pods have now."""
    pods = get(cluster, "pods", "-A")["items"]
    return {status.get("containerID") for each in pods for status in each["status"].get("containerStatuses", ())}
