"""The `pcd` command with a scripted engine, as a process that a test can stop.

It signals itself with $SIGNAL on reaching the text that holds $AT, and may write no file larger
than $FILE_LIMIT bytes.
"""

import os
import signal
import sys

from pcd.cli import loading
from pcd.cli.main import main
from pcd.testing import ScriptedEngine


def script(text):
    if "AT" in os.environ and os.environ["AT"] in text:
        os.kill(os.getpid(), int(os.environ["SIGNAL"]))
    return {"spam": {True: len(text) / 100}, "topic": "card"}


if __name__ == "__main__":
    # A shell's background jobs, test runs among them, inherit an ignored Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if limit := os.environ.get("FILE_LIMIT"):
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (int(limit), int(limit)))
    loading.load_engine = lambda config: ScriptedEngine(script, config)
    sys.exit(main())
