"""A machine's root file system, which is a plain directory in three layers.

1. The base is made at the first boot. It takes nothing from the host. `usr` fills its /usr at every boot.
2. Planned files are brought in line with the machine's spec at every boot. One that the user has edited, replaced or
   deleted is theirs from then on, and stays as it is.
3. Data is all the rest, and is never touched.

We write here from the outside, so a path that leads through a link made in the machine is never followed out of it.
"""

import hashlib
import os
import shlex
import uuid
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import msgspec

from anykube.errors import ClusterError, DamagedError
from anykube.files import read_record, write_atomically, write_record
from anykube.sandbox.spec import File, MachineSpec, Service

INIT = "/etc/anykube/init"
SUBSTITUTES = "/etc/anykube/substitutes"
STATE = "/var/lib/anykube"
INIT_LOG = "/var/log/init.log"

_SERVICES = "/etc/anykube/services"
_OUR_HOSTS = "/etc/anykube/hosts"
_LEDGER = "/etc/anykube/files.json"
_LEDGER_SCHEMA = 1
_DIRECTORIES = (
    *("etc/anykube", "home", "mnt", "opt", "root", "run", "srv", "tmp", "var/lib", "var/log", "var/tmp"),
    *(f"usr/{name}" for name in ("bin", "lib", "lib64", "libexec", "share")),
    *(f"usr/local/{name}" for name in ("bin", "lib", "sbin")),
)
_MERGED_USR = {"bin": "usr/bin", "sbin": "usr/bin", "lib": "usr/lib", "lib64": "usr/lib64", "usr/sbin": "bin"}
# An earlier release copied the host's links. These would hide the directory that our C library is in.
_LINKS_OF_ARCH = {"lib64": "usr/lib", "usr/lib64": "lib"}
_OS_RELEASE = 'PRETTY_NAME="anykube node"\nNAME=anykube\nID=anykube\n'
_PROTOCOLS = {"ip": 0, "icmp": 1, "tcp": 6, "udp": 17, "gre": 47, "esp": 50, "ah": 51, "ipv6-icmp": 58, "sctp": 132}
_UTC = b"TZif" + bytes(32) + (1).to_bytes(4) + (4).to_bytes(4) + bytes(6) + b"UTC\0"
# Taking a file out of one of these is how a user switches something off.
_DROP_INS = ("/etc/kubernetes/manifests/", "/etc/cni/net.d/")
_FIRST_BOOT_SECONDS = 2
_ABSENT, _FOREIGN = "absent", "foreign"


class _Entry(msgspec.Struct):
    """The ledger's entry for one planned file."""

    source: str
    """A digest of what it was made from."""
    digests: list[str]
    """The contents that are ours. There are two while it is being replaced."""


def make_base(root: Path, hostname: str) -> None:
    for directory in _DIRECTORIES:
        (root / directory).mkdir(parents=True, exist_ok=True)
    for directory in ("tmp", "var/tmp"):
        (root / directory).chmod(0o1777)
    (root / "var/run").symlink_to("../run")

    etc = root / "etc"
    (etc / "localtime").write_bytes(_UTC)
    (etc / "os-release").write_text(_OS_RELEASE)
    (etc / "protocols").write_text("".join(f"{name} {number} {name.upper()}\n" for name, number in _PROTOCOLS.items()))
    (etc / "mtab").symlink_to("../proc/self/mounts")
    (etc / "hostname").write_text(f"{hostname}\n")
    (etc / "machine-id").write_text(f"{uuid.uuid4().hex}\n")
    (etc / "passwd").write_text("root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n")
    (etc / "group").write_text("root:x:0:\nnogroup:x:65534:\n")
    (etc / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files dns\n")
    for path in ("/etc/hosts", _OUR_HOSTS):
        inside(root, path).touch()
    _write_ledger(root, {})


def follow_spec(root: Path, spec: MachineSpec, *, later: Collection[str] = ()) -> list[str]:
    """Write the planned files that have changed, but for those in `later`, and remove those that are no longer planned.

    Returns the files that would have changed if they were not the user's by now.
    """
    for path in (_LEDGER, STATE, INIT_LOG):
        if not is_contained(root, path):
            raise ClusterError(
                f"{path} of {spec.name} is a link, or lies below one",
                remedy=f"Put a plain file or directory in the place of that link, below {root}.",
            )
    planned = {INIT: File(Path(__file__).with_name("init.sh").read_text()), **_service_scripts(spec), **spec.files}
    ledger = _read_ledger(root, planned)
    changes: dict[str, File | None] = {}
    theirs = []
    for path in (path for path in {**planned, **ledger} if path not in later):
        file, entry = planned.get(path), ledger.get(path)
        is_current = file and entry and entry.source == _source_of(file)
        if not is_current and _content_of(root, path) in (entry.digests if entry else [_ABSENT]):
            changes[path] = file
        elif not is_current and file:
            theirs.append(path)

    if changes:
        # Whichever content a crash leaves is then known to be ours.
        for path, file in changes.items():
            entry = ledger.setdefault(path, _Entry("", [_ABSENT]))
            entry.digests.append(_digest(file.content.encode()) if file else _ABSENT)
        _write_ledger(root, ledger)
        for path, file in changes.items():
            if file:
                _write(inside(root, path), file.content)
                ledger[path] = _Entry(_source_of(file), ledger[path].digests[-1:])
            else:
                inside(root, path).unlink(missing_ok=True)
                del ledger[path]
        _write_ledger(root, ledger)
    write_hosts(root, spec.hosts)
    _merge_usr(root)
    _make_directories_and_links(root, spec)
    return theirs


def changed_at(root: Path, service: str) -> int:
    """When a service's command was last written, in nanoseconds."""
    with suppress(FileNotFoundError):
        return inside(root, f"{_SERVICES}/{service}").lstat().st_mtime_ns
    return 0


def write_hosts(root: Path, content: str) -> None:
    """Replace the lines of /etc/hosts that we wrote last time, and keep all others."""
    hosts, ours = inside(root, "/etc/hosts"), inside(root, _OUR_HOSTS)
    if all(is_contained(root, path) and inside(root, path).is_file() for path in ("/etc/hosts", _OUR_HOSTS)):
        before = ours.read_bytes().splitlines(keepends=True)
        theirs = [line for line in hosts.read_bytes().splitlines(keepends=True) if line not in before]
        hosts.write_bytes(b"".join([content.encode(), *theirs]))
        ours.write_text(content)


def inside(root: Path, path: str | Path) -> Path:
    return root / os.path.normpath(Path("/", path)).lstrip("/")


def is_contained(root: Path, path: str) -> bool:
    """Whether `path` is no link itself, and no link above it leads out of the machine."""
    file = inside(root, path)
    return not file.is_symlink() and Path(os.path.realpath(file.parent)).is_relative_to(root.resolve())


def _content_of(root: Path, path: str) -> str:
    """The digest of a file, `_ABSENT`, or `_FOREIGN` for anything that we cannot have written."""
    file = inside(root, path)
    if not is_contained(root, path) or (file.exists() and not file.is_file()):
        return _FOREIGN
    try:
        return _digest(file.read_bytes())
    except FileNotFoundError:
        return _ABSENT
    except OSError:  # Something above it is no directory.
        return _FOREIGN


def _read_ledger(root: Path, planned: dict[str, File]) -> dict[str, _Entry]:
    try:
        return msgspec.convert(read_record(inside(root, _LEDGER), schema=_LEDGER_SCHEMA)["files"], dict[str, _Entry])
    except (FileNotFoundError, DamagedError):
        return _ledger_from_dates(root, planned)


def _ledger_from_dates(root: Path, planned: dict[str, File]) -> dict[str, _Entry]:
    """The ledger of a machine that an earlier release made without one. It wrote all files at once, init first."""
    first_boot = inside(root, INIT).stat().st_mtime
    ledger = {}
    for path in planned:
        content = _content_of(root, path)
        if content not in (_ABSENT, _FOREIGN):
            is_ours = 0 <= inside(root, path).stat().st_mtime - first_boot < _FIRST_BOOT_SECONDS
            ledger[path] = _Entry("", [content] if is_ours else [])
        elif path.startswith(_DROP_INS):
            ledger[path] = _Entry("", [])
    _write_ledger(root, ledger)
    return ledger


def _write_ledger(root: Path, ledger: dict[str, _Entry]) -> None:
    write_record(inside(root, _LEDGER), {"files": msgspec.to_builtins(ledger)}, schema=_LEDGER_SCHEMA)


def _write(file: Path, content: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    # As on kubeadm, only root reads a key. `docker cp` gives a copy the same mode.
    is_secret = "PRIVATE KEY-----" in content or "client-key-data:" in content
    write_atomically(file, content, mode=0o755 if content.startswith("#!") else 0o600 if is_secret else 0o644)


def _merge_usr(root: Path) -> None:
    """Link /bin and its kin into /usr. A machine of an earlier release has empty mount points in their place."""
    if inside(root, "/usr").is_symlink():
        raise ClusterError(f"{inside(root, '/usr')} is a link", remedy="Make it a directory.")
    for path, target in _LINKS_OF_ARCH.items():
        with suppress(OSError):
            if str((root / path).readlink()) == target:
                (root / path).unlink()
    for path, target in _MERGED_USR.items():
        with suppress(OSError):
            (root / path).rmdir()
        with suppress(FileExistsError):
            (root / path).symlink_to(target)


def _make_directories_and_links(root: Path, spec: MachineSpec) -> None:
    for path in spec.directories:
        if is_contained(root, path):
            inside(root, path).mkdir(parents=True, exist_ok=True)
    for path, target in spec.links.items():
        link = inside(root, path)
        if link.is_symlink() or not is_contained(root, path):
            continue
        if link.exists():
            raise ClusterError(f"{path} cannot stand for {target} in {spec.name}, since it is there already")
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(inside(root, target), link.parent))


def _service_scripts(spec: MachineSpec) -> dict[str, File]:
    def script(service: Service) -> str:
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in service.environment.items())
        return f"{exports}exec " + " \\\n    ".join(map(shlex.quote, service.command)) + "\n"

    return {f"{_SERVICES}/{name}": File(script(service)) for name, service in spec.services.items()}


def _source_of(file: File) -> str:
    return _digest((file.made_from or file.content).encode())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
