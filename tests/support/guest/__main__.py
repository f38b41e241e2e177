"""A guest for debugging by hand. With PYTHONPATH=tests:

python -m support.guest SOCKET [--systemd] [-k 1.34] &
python -m support.guest SOCKET [--user tester] [--refresh] [--reboot] --run SCRIPT
"""

import argparse
import signal
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Client, Listener

from support.clusters import NEWEST
from support.guest import Guest


def serve(options):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    guest = Guest(systemd=options.systemd, kubernetes=options.kubernetes or [NEWEST])
    with guest, Listener(options.socket) as listener:
        print(f"Up with {', '.join(guest.kubernetes)}; KVM: {guest.kvm}; console: {guest.console}", flush=True)
        while True:
            with suppress(ConnectionError, EOFError), listener.accept() as client:
                client.send(answer(guest, client.recv()))


def answer(guest, options):
    if options.reboot:
        guest.reboot()
    if options.refresh:
        guest.refresh()
    try:
        result = guest.run(options.run, user=options.user, timeout=options.timeout)
    except subprocess.TimeoutExpired as error:
        return 124, error.stdout, error.stderr
    return result.returncode, result.stdout, result.stderr


def ask(options):
    with Client(options.socket) as server:
        server.send(options)
        status, stdout, stderr = server.recv()
    sys.stdout.write(stdout)
    sys.stderr.write(stderr)
    return status


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("socket")
    parser.add_argument("-k", "--kubernetes", action="append")
    parser.add_argument("--run", metavar="SCRIPT")
    parser.add_argument("--user", default="root")
    parser.add_argument("--timeout", type=float, default=900)
    for flag in ("--systemd", "--refresh", "--reboot"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()
    sys.exit(serve(options) if options.run is None else ask(options))
