"""Builds the guest's disks without mounting anything, and keeps each under a digest of what it is made of."""

import compileall
import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import platformdirs

from anykube import binaries, settings
from anykube.binaries.sources.apt import pick_mirror
from anykube.progress import Progress

HERE = Path(__file__).parent
_SUITE, _PYTHON = "bookworm", (3, 11)
_TOOLS = {
    "qemu-system-x86_64": "qemu-system-x86",
    "qemu-img": "qemu-utils",
    "mmdebstrap": "mmdebstrap",
    "mke2fs": "e2fsprogs",
}
_PACKAGES = (
    "linux-image-cloud-amd64,tiny-initramfs,kmod,tini,systemd,dbus,dbus-user-session,libpam-systemd,"
    "login,sudo,uidmap,procps,util-linux,iproute2,netbase,python3"
)


def prepare_host():
    if sys.version_info[:2] != _PYTHON or settings.architecture() != "amd64":
        raise RuntimeError("The guest borrows this environment's libraries, so it must be Python 3.11 on amd64")
    if missing := [package for program, package in _TOOLS.items() if not shutil.which(program)]:
        call("apt-get", "update")
        call("apt-get", "install", "--yes", "--no-install-recommends", *missing)


def system():
    """A folder with the root disk and its kernel, which needs no initrd to mount it from NVMe."""

    def fill(tree):
        sources, options = tree.with_name("sources.list"), tree.with_name("apt.conf")
        targets = call("apt-get", "indextargets", "--no-release-info", "--format=$(REPO_URI) $(RELEASE) $(COMPONENT)")
        if not (mirror := pick_mirror(targets, _SUITE)):
            raise RuntimeError("This machine's apt has no Debian mirror")
        sources.write_text(f"deb {mirror} {_SUITE} main\n")
        connection = re.findall(r"(?im)^Acquire::(?:https?::|Force|Check-).*\n", call("apt-config", "dump"))
        options.write_text("".join(connection))
        call(
            *("unshare", "--mount", "env", "INITRD=No", "mmdebstrap", "--variant=apt", f"--include={_PACKAGES}"),
            *(f"--aptopt={options}", "--dpkgopt=force-unsafe-io", _SUITE, tree, sources),
        )
        for name in ("init", "agent.py"):
            shutil.copyfile(HERE / name, tree / f"usr/local/sbin/guest-{name}")
        call("chroot", tree, "sh", "-ec", (HERE / "setup.sh").read_text())
        shutil.copy(next(tree.glob("boot/vmlinuz-*")), tree.with_name("kernel"))
        sources.unlink()  # Either may hold a password.
        options.unlink()

    scripts = [(HERE / name).read_text() for name in ("setup.sh", "init", "agent.py")]
    return _disk("system", [_SUITE, _PACKAGES, scripts], fill)


def libraries():
    source = Path(sysconfig.get_path("purelib"))

    def fill(tree):
        shutil.copytree(source, tree)
        compileall.compile_dir(tree, quiet=2)
        call("chmod", "-R", "a+rX", tree)

    return _disk("libraries", sorted(path.name for path in source.glob("*.dist-info")), fill)


def packages(versions):
    """An anykube cache with all that these versions need."""
    provided = [
        binaries.provide(version, Progress(), extras=["coredns", "etcdutl", "slirp4netns"]) for version in versions
    ]
    roots = {package.root.relative_to(settings.cache_dir()) for each in provided for package in each.values()}

    def fill(tree):
        tree.mkdir()
        for root in roots:
            shutil.copytree(settings.cache_dir() / root, tree / root, symlinks=True)

    return _disk("packages", sorted(roots), fill)


def call(*command):
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C"}
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=environment)
    if result.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{result.stdout[-2000:]}{result.stderr[-2000:]}")
    return result.stdout


def _disk(name, recipe, fill):
    """A folder whose sparse file `disk` holds the tree that `fill` makes."""
    cache = platformdirs.user_cache_path("anykube-guest", ensure_exists=True)
    folder = cache / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]}"
    with (cache / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                tree = Path(scratch, "draft/tree")
                tree.parent.mkdir()
                fill(tree)
                options = "lazy_itable_init=0,lazy_journal_init=1"
                call("mke2fs", "-q", "-t", "ext4", "-E", options, "-d", tree, tree.with_name("disk"), "16G")
                shutil.rmtree(tree)
                tree.parent.rename(folder)
    return folder
