"""Work for the workers, in a module that is quick to import."""

import os


def with_process(batch):
    return [(case, os.getpid()) for case in batch]
