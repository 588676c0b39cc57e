"""What is slow to work out from the replies, kept in files that can be deleted at any time."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from itertools import chain, islice
from pathlib import Path
from typing import Any

import orjson

from evalkit.disk import write_file
from evalkit.errors import Stopped
from evalkit.replies.parallel import in_parallel
from evalkit.replies.stamp import stamp
from evalkit.text import digest


@dataclass(frozen=True)
class Cache:
    """A file for each arm, which is written over when it is out of date. With no folder, nothing is read or kept."""

    folder: Path | None = None
    # Whose files these are, such as a study and a set.
    names: tuple[str, ...] = ()

    def within(self, name: str) -> Cache:
        return Cache(self.folder, (*self.names, name))

    def derived[Case: tuple[Any, ...]](
        self,
        work: Callable[[list[Case]], list[Any]],
        by_arm: Mapping[str, Sequence[Case]],
        size: Callable[[Case], int],
        given: object = None,
    ) -> dict[str, list[Any]]:
        """A JSON value for each case. `given` is all that `work` knows besides the cases."""
        common = digest(stamp(), given) if self.folder else ""
        keys = {arm: _key(common, cases) for arm, cases in by_arm.items() if self.folder and cases}
        found = {arm: values for arm, key in keys.items() if (values := self._read(arm, key)) is not None}
        lacking = {arm: cases for arm, cases in by_arm.items() if arm not in found}
        made = iter(list(in_parallel(work, chain.from_iterable(lacking.values()), size)))
        for arm, cases in lacking.items():
            found[arm] = list(islice(made, len(cases)))
            if arm in keys:
                self._write(arm, keys[arm], found[arm])
        return found

    def _path(self, arm: str) -> Path:
        assert self.folder
        return self.folder / digest(self.names, arm)

    def _read(self, arm: str, key: bytes) -> list[Any] | None:
        try:
            seal, _, body = self._path(arm).read_bytes().partition(b"\n")
        except OSError:
            return None
        return list(orjson.loads(body)) if seal == _seal(key, body) else None

    def _write(self, arm: str, key: bytes, values: list[Any]) -> None:
        body = orjson.dumps(values)
        with suppress(Stopped):
            write_file(self._path(arm), [_seal(key, body), b"\n", body])


NO_CACHE = Cache()


def _key(common: str, cases: Sequence[tuple[Any, ...]]) -> bytes:
    key = sha256(common.encode())
    for case in cases:
        key.update(orjson.dumps(tuple(case)))
    return key.digest()


def _seal(key: bytes, body: bytes) -> bytes:
    """It fits neither a file that is out of date nor one that is damaged."""
    return sha256(key + body).hexdigest().encode()
