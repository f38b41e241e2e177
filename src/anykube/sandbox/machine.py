"""One machine: a runc container whose root directory outlasts its boots, and the OCI configuration that makes it."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from anykube.errors import ClusterError
from anykube.sandbox import devices, linux, relay, rootfs, usr
from anykube.sandbox.mounts import parse_mount_table, remove_tree
from anykube.sandbox.network import Network
from anykube.sandbox.spec import MachineSpec, Mount
from anykube.settings import PACKAGES

T = TypeVar("T")

_TAIL_BYTES = 16 * 1024
# In the order of their bits.
_CAPABILITIES = """
    CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP LINUX_IMMUTABLE NET_BIND_SERVICE
    NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN
    SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE
    MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE
"""
_FILESYSTEMS = (
    ("/proc", "proc", "nosuid,noexec,nodev"),
    ("/dev", "tmpfs", "nosuid,mode=755"),
    ("/dev/pts", "devpts", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620"),
    ("/dev/shm", "tmpfs", "nosuid,nodev,mode=1777"),
    ("/dev/mqueue", "mqueue", "nosuid,noexec,nodev"),
    ("/sys", "sysfs", "nosuid,noexec,nodev,{sysfs}"),
    ("/sys/fs/cgroup", "cgroup", "nosuid,noexec,nodev"),
    ("/run", "tmpfs", "nosuid,nodev,mode=755"),
)
_CPU_PERIOD = 100_000
_DEVICES = ("/dev/fuse", "/dev/net/tun")


class Machine:
    """One boot of a machine."""

    def __init__(self, spec: MachineSpec, directory: Path, runc: Sequence[str]) -> None:
        self.spec = spec
        self.root = directory / "root"
        self._directory = directory
        self._runc = runc
        self._state = rootfs.inside(self.root, rootfs.STATE)
        self._until_halt = ExitStack()
        self._mounted_at: dict[str, int] = {}
        self.frozen = False
        self._process: int | None = None
        """The open /proc directory of its PID 1, which unlike a number never comes to mean another process."""

    @property
    def state(self) -> Path:
        """The directory that we share with its PID 1. Each boot empties it."""
        return self._state

    @property
    def running(self) -> bool:
        return self._process is not None and os.access("ns/net", os.F_OK, dir_fd=self._process)

    def boot(self, network: Network, *, cgroup: str) -> None:
        if not self.root.exists():
            draft = self._directory / "draft"
            remove_tree(draft)
            rootfs.make_base(draft, self.spec.name)
            draft.rename(self.root)
        rootfs.follow_spec(self.root, self.spec)
        remove_tree(self._state)
        self._state.mkdir()
        os.mkfifo(self._state / "start", 0o600)
        # Held open, so that the pipe keeps what is written before PID 1 reads.
        self._start_pipe = os.open(self._state / "start", os.O_RDWR)
        self._until_halt.callback(os.close, self._start_pipe)
        overlays = usr.prepare(self.spec, self.root / "usr", links=self._directory / "links", work=self._state / "usr")
        config = _runtime_config(self.spec, self.root, overlays, cgroup)
        (self._directory / "config.json").write_text(json.dumps(config))

        pid_file = self._directory / "pid"
        run = [*self._runc, "run", "--detach", "--no-new-keyring", "--pid-file", str(pid_file), self.spec.name]
        with rootfs.inside(self.root, rootfs.INIT_LOG).open("ab") as log:
            status = subprocess.call(run, cwd=self._directory, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            if status == 0:
                self._connect(network, pid=int(pid_file.read_text()))
        except (OSError, ClusterError):
            if self.running:
                raise
        if not self.running:
            raise ClusterError(f"{self.spec.name} could not boot:\n{self.log_tail('init').rstrip()}")

    def halt(self) -> None:
        """Pull the plug. runc also removes its cgroups, over which the next kubelet would otherwise puzzle."""
        self._process = None
        self._until_halt.close()
        if self.frozen:
            # On cgroup v1, a frozen process does not die.
            self.thaw()
        self._tell_runc("delete", "--force", to="stop")

    def follow(self, spec: MachineSpec, *, later: Collection[str]) -> list[str]:
        """Give a running machine the packages and planned files of a new spec, as a boot would."""
        self._require_running()
        for mount in spec.mounts:
            if mount not in self.spec.mounts and PurePosixPath(mount.target).parent == PurePosixPath(PACKAGES):
                self._with_namespace(partial(linux.mount_read_only_in, source=mount.source, target=mount.target), "mnt")
                self._mounted_at[mount.target] = time.time_ns()
        self.spec = spec
        return rootfs.follow_spec(self.root, spec, later=later)

    def outdated_services(self) -> list[str]:
        """The services that were last started before their command line or their program changed."""

        def changed_at(name: str, program: str) -> int:
            package = str(PurePosixPath(self.spec.usr.programs.get(program, program)).parent.parent)
            return max(rootfs.changed_at(self.root, name), self._mounted_at.get(package, 0))

        started = {file.stem: file.stat().st_mtime_ns for file in self._state.glob("*.pid")}
        services = ((name, service) for name, service in self.spec.services.items() if name in started)
        return [name for name, service in services if changed_at(name, service.command[0]) > started[name]]

    def restart(self, service: str, *, grace: int) -> None:
        """Restart a service, which gets `grace` seconds to end by itself."""
        script = [f"{PACKAGES}/busybox/bin/busybox", "sh", rootfs.INIT, "service_restart", service, str(grace)]
        command = self.exec_command(script, environment={}, terminal=False, pid_file=self._directory / "restart.pid")
        if (result := subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)).returncode:
            raise ClusterError(f"{service} on {self.spec.name} did not restart: {result.stderr.strip()}")

    def written_layers(self) -> list[Path]:
        """The upper directories of its overlay mounts, which are those that its containers write to."""
        self._require_running()
        with open("mountinfo", "rb", opener=partial(os.open, dir_fd=self._process)) as table:
            options = (option for mount in parse_mount_table(os.fsdecode(table.read())) for option in mount.options)
            return [
                rootfs.inside(self.root, each.partition("=")[2]) for each in options if each.startswith("upperdir=")
            ]

    def freeze(self) -> None:
        self._tell_runc("pause", to="freeze")
        self.frozen = True

    def thaw(self) -> None:
        self._tell_runc("resume", to="thaw")
        self.frozen = False

    def close_at_halt(self, close: Callable[[], None]) -> None:
        self._until_halt.callback(close)

    def start(self, services: Sequence[str]) -> None:
        self._tell_init(*services)

    def signal(self, service: str, name: str) -> None:
        """Send a signal, such as STOP, to a service and to the loop that would restart it."""
        self._tell_init(f"{service} {name}")

    def exits(self) -> dict[str, list[int]]:
        """The statuses that each service has ended with since the boot."""
        return {file.stem: [*map(int, file.read_text().split())] for file in self._state.glob("*.exits")}

    def log_names(self, pattern: str) -> list[str]:
        logs = self.root / "var/log"
        return [str(log.relative_to(logs).with_suffix("")) for log in logs.glob(f"{pattern}.log")]

    def log_tail(self, name: str) -> str:
        path = f"/var/log/{name}.log"
        if not (rootfs.is_contained(self.root, path) and rootfs.inside(self.root, path).is_file()):
            return ""
        with rootfs.inside(self.root, path).open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _TAIL_BYTES))
            return log.read().decode(errors="replace")

    def exec_command(
        self, command: Sequence[str], *, environment: Mapping[str, str], terminal: bool, pid_file: Path
    ) -> list[str]:
        """The command line that runs `command` in this machine."""
        self._require_running()
        if self.frozen:
            raise ClusterError(
                f"{self.spec.name} is paused",
                remedy=f"Run `anykube resume cluster`, or: docker unpause {self.spec.name}",
            )
        options = [f"--env={name}={value}" for name, value in environment.items()] + (["--tty"] if terminal else [])
        # Through env, a command that is not there ends with 127 and a plain message.
        return [*self._runc, "exec", f"--pid-file={pid_file}", *options, self.spec.name, "env", "--", *command]

    def in_network(self, function: Callable[[], T]) -> T:
        self._require_running()
        return self._with_namespace(lambda namespace: linux.in_network(namespace, function))

    def _connect(self, network: Network, *, pid: int) -> None:
        self._process = os.open(f"/proc/{pid}", os.O_RDONLY)
        self._until_halt.callback(os.close, self._process)
        self._with_namespace(lambda namespace: network.connect(self.spec, namespace))
        for port in self.spec.host_ports:
            listener = self.in_network(partial(relay.listen, "127.0.0.1", port))
            self._until_halt.callback(relay.stop_relay, listener)
            relay.start_relay(listener, ("localhost", port))

    def _tell_init(self, *lines: str) -> None:
        self._require_running()
        os.write(self._start_pipe, "".join(f"{line}\n" for line in lines).encode())

    def _tell_runc(self, *arguments: str, to: str) -> None:
        result = subprocess.run([*self._runc, *arguments, self.spec.name], capture_output=True, text=True)
        if result.returncode != 0:
            raise ClusterError(f"{self.spec.name} did not {to}: {result.stderr.strip()}")

    def _with_namespace(self, function: Callable[[int], T], kind: str = "net") -> T:
        namespace = os.open(f"ns/{kind}", os.O_RDONLY, dir_fd=self._process)
        try:
            return function(namespace)
        finally:
            os.close(namespace)

    def _require_running(self) -> None:
        if not self.running:
            raise ClusterError(f"{self.spec.name} is not running")


def _runtime_config(spec: MachineSpec, root: Path, overlays: list[dict[str, Any]], cgroup: str) -> dict[str, Any]:
    capabilities = _own_capabilities()
    binds = [
        *usr.host_mounts(spec.usr),
        # The kernel's log is the host's business, and a user namespace may not read it.
        Mount("/dev/null", "/dev/kmsg"),
        *(Mount(device, device) for device in _DEVICES if Path(device).exists()),
        *spec.mounts,
    ]
    return {
        "ociVersion": "1.0.2",
        "hostname": spec.name,
        "root": {"path": "root"},
        "process": {
            "args": [f"{PACKAGES}/busybox/bin/busybox", "sh", rootfs.INIT, "boot", *spec.substitutes],
            "env": [f"{name}={value}" for name, value in spec.environment.items()],
            "cwd": "/",
            "user": {"uid": 0, "gid": 0},
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
        },
        "mounts": [
            *(_filesystem(path, kind, options.format(sysfs=_sysfs_mode(spec))) for path, kind, options in _FILESYSTEMS),
            *overlays,
            *map(_bind, binds),
        ],
        "linux": {
            "namespaces": [{"type": kind} for kind in ("mount", "pid", "network", "uts", "ipc", "cgroup")],
            "cgroupsPath": cgroup,
            "resources": _resources(spec),
            "devices": devices.files(spec, root),
        },
    }


def _sysfs_mode(spec: MachineSpec) -> str:
    """A user namespace can mount a writable sysfs, as a privileged container does, only if it has one already.

    It still cannot change the host's settings there, since those files are the real root's.
    """
    return "rw" if spec.usr.rootless and not os.statvfs("/sys").f_flag & os.ST_RDONLY else "ro"


def _resources(spec: MachineSpec) -> dict[str, Any]:
    resources: dict[str, Any] = {"devices": devices.rules(spec)}
    if spec.millicores:
        resources["cpu"] = {"quota": spec.millicores * _CPU_PERIOD // 1000, "period": _CPU_PERIOD}
    if spec.memory:
        resources["memory"] = {"limit": spec.memory}
    return resources


def _filesystem(target: str, kind: str, options: str) -> dict[str, Any]:
    return {"destination": target, "type": kind, "source": kind, "options": options.split(",")}


def _bind(mount: Mount) -> dict[str, Any]:
    options = ["rbind", "rslave" if mount.follows_host else "rprivate", *(["ro"] if mount.read_only else [])]
    return {"destination": mount.target, "type": "bind", "source": mount.source, "options": options}


def _own_capabilities() -> list[str]:
    """The capabilities that we have. runc fails if it is asked for one that we lack, as we do in many containers."""
    mask = linux.capabilities("CapEff")
    return [f"CAP_{name}" for bit, name in enumerate(_CAPABILITIES.split()) if mask >> bit & 1]
