"""What `srun` starts on each further node of a job: Ray, for as long as the driver holds standard input."""

import signal
import sys
from contextlib import suppress

from seedrace.cluster import private_ray

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A cancelled job removes its files too.
    with suppress(KeyboardInterrupt), private_ray.node(sys.argv[1]):
        sys.stdin.read()
