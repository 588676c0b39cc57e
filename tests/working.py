"""Work for the workers, in a module that is quick to import."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path


def with_process(batch):
    return [(case, os.getpid()) for case in batch]


@contextmanager
def script(text, **options):
    Path("script.py").write_text("from tests.working import with_process\n" + text)
    options |= dict(env=os.environ | {"PYTHONPATH": str(Path(__file__).parent.parent)}, text=True)
    with subprocess.Popen(
        [sys.executable, "script.py"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options
    ) as running:
        try:
            yield running
        finally:
            running.kill()
