"""One sample of each thing that is measured. Commands are timed as whole processes, as a user meets them."""

import json
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from anykube.cluster import BareServer
from anykube.plan.images import TOOLBOX
from anykube.progress import Progress
from anykube.versions import Version

ANYKUBE = str(Path(sys.executable).with_name("anykube"))
NAME = "anykube-bench"
_SETTLING = 3
_PATIENCE = 300


@dataclass(frozen=True)
class Life:
    """Seconds, and MiB of PSS. Memory is None where some process's may not be read."""

    create: float
    first_pod: float
    """Since the start of `create`."""
    listing: float
    delete: float
    memory: float | None
    own_memory: float | None


def floor(version: Version) -> float:
    server = BareServer(version, Progress())
    start = time.monotonic()
    with server:
        return time.monotonic() - start


def anykube(version: Version, nodes: int, *, settling: float = _SETTLING) -> Life:
    kubectl = BareServer(version, Progress()).kubectl
    start = time.monotonic()
    create = timed(ANYKUBE, "create", "cluster", "-n", NAME, "-k", str(version), "--workers", str(nodes - 1))
    try:
        _run_a_pod(kubectl, TOOLBOX)
        first_pod = time.monotonic() - start
        time.sleep(settling)
        own = _processes("cmdline", lambda text: "anykube.supervisor" in text and NAME in text)
        memory = _pss(own | _processes("cgroup", lambda text: NAME in text)), _pss(own)
        listing = timed(ANYKUBE, "get", "clusters")
    finally:
        delete = timed(ANYKUBE, "delete", "cluster", "-n", NAME)
    return Life(create, first_pod, listing, delete, *memory)


def standby(*options: str) -> float:
    """Until the command starts, in the second of two runs."""
    test = (ANYKUBE, "test", "--standby", *options, "--")
    try:
        run(*test, "true")
        _until(_has_standby)
        start = time.time()
        printed = run(*test, "date", "+began %s.%N")
        _until(_has_standby)
    finally:
        run(ANYKUBE, "delete", "clusters", "--all")
    (began,) = re.findall(r"^began (\S+)", printed, re.MULTILINE)
    return float(began) - start


def why_not_kind() -> str | None:
    if missing := [name for name in ("kind", "docker") if not shutil.which(name)]:
        return f"there is no {' and no '.join(missing)} on PATH"
    if "anykube" in run("kind", "version"):
        return "the kind on PATH is anykube's shim"
    return "Docker does not answer" if subprocess.run(["docker", "info"], capture_output=True).returncode else None


def kind(version: Version, nodes: int) -> Life:
    kubectl = BareServer(version, Progress()).kubectl
    options = (f"--name={NAME}", f"--image=kindest/node:{version}", f"--wait={_PATIENCE}s", "--config=-")
    start = time.monotonic()
    create = timed("kind", "create", "cluster", *options, input=kind_config(nodes))
    try:
        names = run("kind", "get", "nodes", f"--name={NAME}").split()
        # Its nodes have this image already, as ours have the toolbox.
        runtime = run("docker", "exec", names[0], "cat", "/etc/containerd/config.toml")
        _run_a_pod(kubectl, re.findall(r"sandbox(?:_image)? = ['\"](.+)['\"]", runtime)[0])
        first_pod = time.monotonic() - start
        time.sleep(_SETTLING)
        containers = run("docker", "inspect", "--format={{.Id}}", *names).split()
        memory = _pss(_processes("cgroup", lambda text: any(each in text for each in containers)))
        listing = timed("kind", "get", "clusters")
    finally:
        delete = timed("kind", "delete", "cluster", f"--name={NAME}")
    return Life(create, first_pod, listing, delete, memory, None)


def kind_config(nodes: int) -> str:
    roles = [{"role": role} for role in ("control-plane", *["worker"] * (nodes - 1))]
    return json.dumps({"apiVersion": "kind.x-k8s.io/v1alpha4", "kind": "Cluster", "nodes": roles})


def _run_a_pod(kubectl: Path, image: str) -> None:
    # kind may return before there is a default ServiceAccount.
    command = [str(kubectl), "run", "first", f"--image={image}"]
    _until(lambda: subprocess.run(command, capture_output=True).returncode == 0)
    run(str(kubectl), "wait", "--for=condition=Ready", "pod/first", f"--timeout={_PATIENCE}s")


def _has_standby() -> bool:
    return any(row["state"] == "standby" for row in json.loads(run(ANYKUBE, "get", "clusters", "--format=json")))


def _processes(file: str, wanted: Callable[[str], bool]) -> set[Path]:
    found = set()
    for path in Path("/proc").glob(f"[0-9]*/{file}"):
        with suppress(OSError):
            if wanted(path.read_text(errors="replace")):
                found.add(path.parent)
    return found


def _pss(processes: set[Path]) -> float | None:
    kibibytes = 0
    for process in processes:
        try:
            kibibytes += sum(
                map(int, re.findall(r"^Pss: +(\d+)", (process / "smaps_rollup").read_text(), re.MULTILINE))
            )
        except PermissionError:
            return None
        except (FileNotFoundError, ProcessLookupError):
            continue
    return kibibytes / 1024 or None


def _until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {_PATIENCE} s")
        time.sleep(0.2)


def timed(*command: str, input: str = "", env: Mapping[str, str] | None = None) -> float:
    start = time.monotonic()
    run(*command, input=input, env=env)
    return time.monotonic() - start


def run(*command: str, input: str = "", env: Mapping[str, str] | None = None) -> str:
    return subprocess.run(command, input=input, env=env, capture_output=True, text=True, check=True).stdout
