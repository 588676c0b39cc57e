"""One line of the store: its checksum, its result, and the tags under which it is looked up."""

import zlib
from typing import Any

import orjson

from evalkit.calls import Divergence, Failure, Likelihoods, Reply, Result, Usage, token_count

Record = dict[str, Any]

HEADER = "evalkit-store"
RESULT_TYPES: dict[str, type[Result]] = {
    "reply": Reply,
    "likelihoods": Likelihoods,
    "divergence": Divergence,
    "failure": Failure,
}
VOTE_TYPES = ("vote", "votes")
_CHECKSUM_BYTES = len(b',"crc":"00000000"}\n')


def line_for(record: Record) -> bytes:
    open_object = orjson.dumps(record, option=orjson.OPT_SERIALIZE_NUMPY)[:-1]
    return open_object + _ending(open_object)


def _ending(open_object: bytes) -> bytes:
    return b',"crc":"%08x"}\n' % zlib.crc32(open_object)


def as_written(raw: bytes) -> bytes:
    """Git and editors on Windows change line ends, and may add a byte-order mark."""
    if raw[:1] == b"{" and raw[-2:] == b"}\n":
        return raw
    return raw.removeprefix(b"\xef\xbb\xbf").rstrip() + b"\n"


def intact(raw: bytes) -> bytes | None:
    """The line as it was written, unless it fails its checksum."""
    line = as_written(raw)
    return line if line.endswith(_ending(line[:-_CHECKSUM_BYTES])) else None


def stamp_of(line: bytes) -> str:
    return line[-11:-3].decode()


def entry_tag(kind: str, name: str) -> str:
    return f"{kind} named {name}"


def pair_tag(kind: str, pair: str) -> str:
    return f"{kind} on {pair}"


def tags_of(record: Record) -> list[str]:
    """A result has its key. An entry has its type and its name, and votes also have their pairs."""
    kind = record["type"]
    if kind in RESULT_TYPES:
        return [record["key"]]
    if kind == HEADER:
        return []
    tags = [kind, entry_tag(kind, record["name"])]
    if kind in VOTE_TYPES:
        votes = record["value"]["votes"] if kind == "votes" else [record["value"]]
        tags += (pair_tag(kind, vote["pair"]) for vote in votes)
    return tags


def read_result(kind: type[Result], written: Record) -> Result:
    fields: Record = {name: tuple(v) if type(v) is list else v for name, v in written.items()}
    # Version 1 stored a server's counts unchecked, and its words about an overflow.
    if "usage" in fields:
        fields["usage"] = _read_usage(**fields["usage"])
    if kind is Failure:
        fields["message"] = fields["message"].partition(" (")[0]
    return kind(**fields)


def _read_usage(batched: bool, **counts: Any) -> Usage:
    for name, count in counts.items():
        if type(count) is not int or not 0 <= count < 10**12:
            counts[name] = token_count(count)
    return Usage(**counts, batched=batched)
