"""Runs a command, and then prints the most memory that it had, in bytes.

A process inherits the peak of the one that starts it, so that one has to be as small as this.
"""

import os
import sys

_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss * 1024)
sys.exit(os.waitstatus_to_exitcode(status))
