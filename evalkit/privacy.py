"""Keeping a machine's paths and an address's secrets out of what gets published or committed."""

import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

_OUTSIDE_THE_PROJECT = re.compile(r"[/\\~]|[A-Za-z]:[/\\]|(\.[/\\])?\.\.[/\\]")
_URL = re.compile(r"https?://[^\s'\"]*[^\s'\".,:;)]")
_LEADING_FOLDERS = re.compile(r"(?<![\w/\\.…])(?:~|[A-Za-z]:|\.\.)?[/\\](?:[^\s/\\'\"<>]+[/\\])+")


def is_private_path(written: str) -> bool:
    """A path within the study's folder, or a name on the hub, says nothing about the machine."""
    return bool(_OUTSIDE_THE_PROJECT.match(written))


def path_parts(written: str) -> list[str]:
    return re.split(r"[/\\]+", written.rstrip("/\\"))


def public_path(written: str) -> str:
    return f"…/{path_parts(written)[-1]}" if is_private_path(written) else written


def public_url(url: str) -> str:
    """Gateways put tokens in an address's path, and nothing tells a token from a route."""
    parts = urlsplit(url)
    path = parts.path if parts.path in ("", "/v1") else "/…"
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"


def is_private_url(written: str) -> bool:
    return written.startswith(("http://", "https://")) and written != public_url(written)


def public_message(message: str, paths: Iterable[str] = ()) -> str:
    """A pattern cannot tell where a path with a space in it ends, so the known `paths` are replaced first."""
    folders = {Path.cwd(), Path.home(), *(Path(path).parent for path in paths)}
    for folder in sorted(map(str, folders), key=len, reverse=True):
        if len(path_parts(folder)) > 1:
            message = re.sub(rf"(?<![\w/]){re.escape(folder)}(?![\w-])", "…", message)
    return _LEADING_FOLDERS.sub("…/", _URL.sub(lambda found: public_url(found[0]), message))
