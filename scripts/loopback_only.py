"""Usage: loopback_only.py COMMAND...

Runs the command in a network namespace that has only loopback, where the system can make one.
"""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys

UNSHARE = ["unshare", "--map-root-user", "--net"]
INSIDE = "--inside"
SIOCSIFFLAGS = 0x8914
IFF_UP = 1


def main(command: list[str]) -> None:
    if command[0] == INSIDE:
        with socket.socket() as handle:
            fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        command = command[1:]
    elif shutil.which(UNSHARE[0]) and subprocess.run([*UNSHARE, "true"]).returncode == 0:
        command = [*UNSHARE, sys.executable, __file__, INSIDE, *command]
    else:
        print("No network namespace can be made here, so the network stays open.", file=sys.stderr)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
