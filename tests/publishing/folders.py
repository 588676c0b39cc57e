"""A published study, and ways to edit its folder."""

import json
import re
import zlib
from pathlib import Path

from tests.conftest import cli, read, served_study, write

EVAL = Path("eval")


def vote(study, *reviewers):
    pairs = re.findall(r'"id":"(\w{32})"', read(cli("review", study).stdout.strip()))
    for reviewer in reviewers:
        votes = [{"pair": pair, "winner": "A", "note": "Stilted.", "time": 1798765432} for pair in pairs]
        write("votes.json", json.dumps({"format": "evalkit-votes-1", "reviewer": reviewer, "votes": votes}))
        cli("review", study, "--import", "votes.json")


def publish(server, **more):
    study = served_study(server, **more)
    cli("run", "study.yaml")
    cli("publish", "study.yaml", EVAL)
    return study


def files(folder=EVAL):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def all_text(folder=EVAL):
    return b"".join(files(folder).values()).decode()


def edit(name, old, new):
    text = read(EVAL / name)
    assert old in text
    write(EVAL / name, text.replace(old, new, 1))


def with_new_checksums(path):
    """As someone would who knows the store's format: each line gets its checksum, and the run names the new ones."""
    lines, stamps = [], {}
    for line in Path(path).read_bytes().splitlines():
        body, _, old = line.rpartition(b',"crc":')
        for before, after in stamps.items():
            body = body.replace(before, after)
        new = b'"%08x"' % zlib.crc32(body)
        if new != old[:-1]:
            stamps[old[:-1]] = new
        lines.append(b'%b,"crc":%b}\n' % (body, new))
    Path(path).write_bytes(b"".join(lines))


def with_new_hashes():
    from evalkit.publishing.manifest import file_hash

    manifest = json.loads(read(EVAL / "manifest.json"))
    manifest["sha256"] = {name: file_hash(EVAL / name) for name in manifest["sha256"]}
    write(EVAL / "manifest.json", json.dumps(manifest))
