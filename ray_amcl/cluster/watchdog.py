"""A small process that clears up after a local Ray whose driver was killed.

On Linux the kernel ends Ray's services with the driver. But the raylet's two agents then spend a
minute trying to report that to those services, and no setting shortens it.

This file also runs as a script, so it imports nothing of ours.
"""

import shutil
import subprocess
import sys
from contextlib import suppress

import psutil


def watching(home: str) -> subprocess.Popen[bytes]:
    """A context in which the watchdog waits for its input to close, as it does at any death."""
    pids = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if child.name() == "raylet":
                pids += [str(each.pid) for each in child.children()]
    return subprocess.Popen(
        [sys.executable, "-P", __file__, home, *pids],
        stdin=subprocess.PIPE,
        start_new_session=True,  # out of the reach of Ctrl-C
    )


def main(home: str, *pids: str) -> None:
    processes = []
    for pid in pids:  # now, so that psutil can tell them from later holders of their ids
        with suppress(psutil.NoSuchProcess):
            processes.append(psutil.Process(int(pid)))
    sys.stdin.read()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    shutil.rmtree(home, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
