"""What a fork can do on this platform, found without algrad."""

import subprocess
import sys
from functools import cache

PROBE = """
import os, threading
threading.Thread(target=threading.Event().wait, daemon=True).start()
if os.fork() == 0:
    threading.Thread().start()
    os._exit(0)
assert os.wait()[1] == 0
"""


@cache
def a_child_can_start_threads():
    """Windows has no fork, and qemu 7.2 aborts the child if its parent had several threads."""
    return subprocess.run([sys.executable, "-c", PROBE], capture_output=True).returncode == 0
