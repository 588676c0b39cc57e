"""Keeping to a provider's rate limits: what one call learns of them holds back every call to that model."""

import asyncio
import logging
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

LONGEST_WAIT = 120
# A shorter pause is not worth a message.
_NOTICEABLE = 5
_DURATION = r"(?:\d+(?:\.\d+)?(?:ms|h|m|s))+"
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}

log = logging.getLogger(__name__)


class Pace:
    def __init__(self, model: str) -> None:
        self.model = model
        # How many calls have been answered. While this rises, a refused call has only to wait its turn.
        self.answered = 0
        self._resume_at = 0.0
        self._told = False

    def pause(self, seconds: float) -> None:
        self._resume_at = max(self._resume_at, time.monotonic() + seconds)
        if seconds >= _NOTICEABLE and not self._told:
            self._told = True
            log.info(f"{self.model} is at its rate limit, so calls wait their turn. Stopping loses no finished work.")

    async def turn(self) -> None:
        while (left := self._resume_at - time.monotonic()) > 0:
            await asyncio.sleep(left)

    def note_answer(self, headers: Mapping[str, str]) -> None:
        self.answered += 1
        # After a longer one, the next call is refused in words that say which quota it is.
        if (wait := _until_reset(headers)) <= LONGEST_WAIT:
            self.pause(wait)


def asked_wait(headers: Mapping[str, str], said: str) -> float:
    """The seconds for which a refusal asks us to wait, or 0."""
    return max(_seconds(headers.get("retry-after", "")), hinted_wait(said) or 0) or _until_reset(headers)


def hinted_wait(said: str) -> float | None:
    found = re.search(rf"(?:retry in|try again in|retryDelay)\W+({_DURATION})", said, re.I)
    return _seconds(found[1]) if found else None


def _until_reset(headers: Mapping[str, str]) -> float:
    """Each provider has its own names, but all pair a `remaining` with a `reset`."""
    empty = [name for name, value in headers.items() if re.search("ratelimit.*remaining", name) and value == "0"]
    return max((_seconds(headers.get(name.replace("remaining", "reset"), "")) for name in empty), default=0)


def _seconds(written: str) -> float:
    """From now. It may be written as 7, 1m30.5s, a Unix time in seconds or milliseconds, or a date."""
    from email.utils import parsedate_to_datetime

    if re.fullmatch(_DURATION, written):
        return sum(float(number) * _UNITS[unit] for number, unit in re.findall(r"([\d.]+)([a-z]+)", written))
    if re.fullmatch(r"\d+(\.\d+)?", written):
        number = float(written)
        return number if number < 1e9 else max(0, (number / 1000 if number > 1e12 else number) - time.time())
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError):
            return max(0, parse(written).timestamp() - time.time())
    return 0
