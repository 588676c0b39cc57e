import os
import signal
import sys
import textwrap

import psutil
import pytest

from evalkit import workers
from tests.working import script, with_process

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("kind", ["Fresh", "Forked"])]
BUSY = """
for [(case, _)] in endless():
    if case == 50:
        print("busy", flush=True)
"""


def program(kind, text):
    return f"""
import itertools, signal, sys, psutil
from evalkit import workers

def endless():
    return workers.in_workers(with_process, ([n] for n in itertools.count()), 2, workers.{kind})

if __name__ == "__main__":
    # A job that a shell starts in the background ignores Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
{textwrap.indent(text, "    ")}
"""


def have_ended(processes):
    """One whose parent was killed can stay listed until it is reaped."""
    return all(process.status() == psutil.STATUS_ZOMBIE for process in psutil.wait_procs(processes, timeout=10)[1])


def test_a_killed_workers_share_is_still_done(kind):
    found = workers.in_workers(with_process, ([n] for n in range(200)), 2, getattr(workers, kind))
    [(_, process)] = next(found)
    assert process != os.getpid()
    os.kill(process, signal.SIGTERM)
    assert [case for [(case, _)] in found] == list(range(1, 200))


def test_a_fault_in_the_work_shows_as_it_would_without_workers(kind):
    found = workers.in_workers(int, ["1", "2", "three", "4"], 2, getattr(workers, kind))
    assert [next(found), next(found)] == [1, 2]
    with pytest.raises(ValueError, match="three"):
        next(found)


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
def test_ctrl_c_ends_everything_quietly(kind):
    text = f"try:{textwrap.indent(BUSY, '    ')}except KeyboardInterrupt:\n    print('interrupted')"
    with script(program(kind, text), start_new_session=True) as running:
        assert running.stdout.readline() == "busy\n"
        children = psutil.Process(running.pid).children()
        os.killpg(running.pid, signal.SIGINT)
        assert running.communicate(timeout=60) == ("interrupted\n", "")
    assert len(children) >= 2 and have_ended(children)


def test_workers_do_not_outlive_a_killed_parent(kind):
    with script(program(kind, BUSY)) as running:
        assert running.stdout.readline() == "busy\n"
        children = psutil.Process(running.pid).children()
    assert len(children) >= 2 and have_ended(children)


def test_ctrl_c_at_any_moment_ends_the_workers(kind):
    """A real Ctrl-C seldom hits the one moment that does harm, so this tries each one of a task's round trip."""
    text = """
def interrupt_at(moment):
    moments = itertools.count()
    def profile(frame, event, argument):
        if event in ("call", "c_return") and next(moments) == moment:
            raise KeyboardInterrupt
    sys.setprofile(profile)

for moment in itertools.count():
    found = endless()
    processes = [process for [(_, process)] in itertools.islice(found, 2)]
    try:
        interrupt_at(moment)
        next(found)
        sys.setprofile(None)
        break
    except KeyboardInterrupt:
        found.close()
    assert not any(map(psutil.pid_exists, processes)), moment
print(moment)
"""
    with script(program(kind, text)) as running:
        moments, errors = running.communicate(timeout=300)
    assert not errors and int(moments) > 5
