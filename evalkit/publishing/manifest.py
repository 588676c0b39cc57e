"""The list of a published folder's own files, with a hash of each."""

import hashlib
import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

from evalkit.disk import reading, write_json
from evalkit.models.file.published import MANIFEST

# The names decide what is read and removed, so none may lead out of the folder.
_FileName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]


class Manifest(BaseModel):
    # A later evalkit may add keys.
    model_config = ConfigDict(frozen=True, extra="ignore")

    # The version that wrote the folder.
    evalkit: str
    study: str
    sha256: dict[_FileName, str]

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """None if the folder has none, or if its file of that name is something else."""
        try:
            return cls.model_validate_json(content(folder / MANIFEST)) if (folder / MANIFEST).is_file() else None
        except ValidationError:
            return None

    def write(self, folder: Path) -> None:
        write_json(folder / MANIFEST, self.model_dump())


def content(path: Path) -> bytes:
    """Without what Git and editors change: line ends, also at the file's end, and a byte-order mark."""
    with reading(path):
        lines = re.sub(rb"\r+\n", b"\n", path.read_bytes().removeprefix(b"\xef\xbb\xbf")).rstrip(b"\n")
    return lines and lines + b"\n"


def file_hash(path: Path) -> str:
    return hashlib.sha256(content(path)).hexdigest()
