"""The command, which stops its own process at given points, so that a fault lands there however fast the steps are."""

import json
import os
import re
import signal
import sys

from sse_ray.cli import main

PAUSED = "(paused)"


def run(points):
    """Each point is a pattern, for a line that has been printed or for a file that is about to be opened."""
    write = sys.stdout.write

    def pause_at(text):
        if points and re.search(points[0], text):
            del points[0]
            write(f"{PAUSED}\n")
            sys.stdout.flush()
            os.kill(os.getpid(), signal.SIGSTOP)

    def watched_write(text):
        count = write(text)
        pause_at(text)
        return count

    sys.stdout.write = watched_write
    sys.addaudithook(lambda event, arguments: event == "open" and pause_at(str(arguments[0])))
    main()


if __name__ == "__main__":
    run(json.loads(sys.argv.pop(1)))
