"""Run a command and write its exit status, seconds and peak resident bytes to a file: FILE COMMAND...

A process of its own, because Linux counts the size of the parent in a child's peak.
"""

import os
import sys
import time

if __name__ == "__main__":
    report, *command = sys.argv[1:]
    started = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    seconds = time.perf_counter() - started
    with open(report, "w") as file:
        print(os.waitstatus_to_exitcode(status), seconds, usage.ru_maxrss * 1024, file=file)
