"""A process group and a scratch folder that do not outlive their owner, even one ended by `kill -9`.

This file is also the program that leads the group, so it imports only the standard library.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path


class Guard:
    """Processes join with `process_group=guard.group`. Ctrl-C spares them, so clients can leave first."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="bayou-kafka-"))
        self._leader = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, str(os.getpid()), self.folder],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self.group = self._leader.pid

    def close(self) -> None:
        os.killpg(self.group, signal.SIGKILL)
        self._leader.wait()
        shutil.rmtree(self.folder, ignore_errors=True)


def _watch(owner: int, folder: str) -> None:
    # The kernel hangs up an orphaned group that has a frozen member.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    while os.getppid() == owner:
        time.sleep(0.2)
    group = os.getpid()
    if os.fork() == 0:  # a leader cannot leave its group, and the folder must go after those who write to it
        os.setsid()
        os.killpg(group, signal.SIGKILL)
        shutil.rmtree(folder, ignore_errors=True)
    else:
        os.wait()


if __name__ == "__main__":
    _watch(int(sys.argv[1]), sys.argv[2])
