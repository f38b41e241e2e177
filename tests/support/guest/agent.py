#!/usr/bin/python3
"""Runs in the guest. It answers each line of JSON on its port with one, and sends empty lines while it works."""

import base64
import functools
import json
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path


@functools.cache
def stay_logged_in(user):
    if Path("/run/systemd/system").exists():
        command = ["su", "--login", user, "--command", "echo; exec sleep infinity"]
        session = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        session.stdout.readline()


def run(port, folder, *, script, user, environment, timeout, stdin):
    """Output goes to files, as a daemon that inherits a pipe would hold it open."""
    stay_logged_in(user)
    folder.chmod(0o755)
    for name, content in {"script": script.encode(), "in": base64.b64decode(stdin), "out": b"", "err": b""}.items():
        (folder / name).write_bytes(content)
        (folder / name).chmod(0o666)
    command = shlex.join(["env", *environment, "timeout", "--signal=KILL", str(timeout), "bash", "-e"])
    command = f"exec {command} {folder}/script"
    deadline = time.monotonic() + timeout
    with (folder / "in").open() as given, (folder / "out").open("a") as out, (folder / "err").open("a") as err:
        process = subprocess.Popen(["su", "--login", user, "--command", command], stdin=given, stdout=out, stderr=err)
    while True:
        try:
            status = process.wait(5)
            break
        except subprocess.TimeoutExpired:
            send(port, "")
    stdout, stderr = ((folder / name).read_text(errors="replace") for name in ("out", "err"))
    late = status != 0 and time.monotonic() >= deadline
    return {"status": status, "stdout": stdout, "stderr": stderr, "late": late}


def send(port, line):
    port.write(line + "\n")
    port.flush()


def main():
    while not (found := list(Path("/dev").glob("vport*p1"))):
        time.sleep(0.05)
    device = os.open(found[0], os.O_RDWR)  # It can be opened only once.
    with os.fdopen(device) as requests, os.fdopen(os.dup(device), "w") as port:
        send(port, json.dumps("ready"))
        for line in requests:
            folder = Path(tempfile.mkdtemp(prefix="guest-", dir="/var/tmp"))
            send(port, json.dumps(run(port, folder, **json.loads(line))))
            shutil.rmtree(folder)


if __name__ == "__main__":
    main()
