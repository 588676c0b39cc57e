"""Each contender runs in a process of its own, one at a time, and its start-up counts."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
SMOL = "HuggingFaceTB/SmolLM2-{}-Instruct"
# The first doubles start-up times. The second is evalkit's own setting, which a peer must not inherit.
_UNSET = ("PYTHONDONTWRITEBYTECODE", "OMP_WAIT_POLICY")
# A child starts with its parent's peak memory on record, so a small process starts it.
_LAUNCH = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
print(f"\\n{os.waitstatus_to_exitcode(status)} {usage.ru_utime + usage.ru_stime} {usage.ru_maxrss}", file=sys.stderr)
"""


@dataclass
class Measured:
    seconds: float
    cpu: float
    megabytes: float
    stdout: str
    stderr: str

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"

    @property
    def json(self):
        return json.loads(self.stdout)


def measure(*command, statuses=(0,)):
    environment = {name: value for name, value in os.environ.items() if name not in _UNSET}
    environment["PYTHONPATH"] = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    started = time.perf_counter()
    launch = [sys.executable, "-S", "-c", _LAUNCH, *map(str, command)]
    done = subprocess.run(launch, env=environment, capture_output=True, encoding="utf-8", errors="replace")
    seconds = time.perf_counter() - started
    status, cpu, kilobytes = done.stderr.split()[-3:]
    if int(status) not in statuses:
        raise SystemExit(f"{command} failed:\n{done.stderr[-3000:]}")
    return Measured(seconds, float(cpu), int(kilobytes) / 1024, done.stdout, done.stderr)


def evalkit(*arguments, **options):
    return measure(sys.executable, "-m", "evalkit", *arguments, **options)


def peer(name, *arguments, python=sys.executable):
    """Calls a function in peers.py."""
    return measure(python, "-m", "benchmarks.peers", name, json.dumps(arguments, default=str))


def run_study(study, *flags):
    """In a fresh store."""
    out = Path(tempfile.mkdtemp(dir="."))
    Path("study.yaml").write_text(json.dumps(study, default=str), "utf-8")
    return evalkit("run", "study.yaml", "--json", "--out", out, *flags), out


def work_in_scratch_folder():
    folder = tempfile.TemporaryDirectory()
    os.chdir(folder.name)
    sys.stdout.reconfigure(line_buffering=True)
    return folder


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def write_jsonl(path, rows):
    with Path(path).open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    return str(path)


def show_ratio(work, ours, theirs, target):
    print(f"{work}: evalkit {ours}; peer {theirs}; {theirs.seconds / ours.seconds:.2f}x (target {target}x)")
