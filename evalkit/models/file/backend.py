"""Serving the replies in a file, or in a published folder."""

from functools import cached_property
from typing import Any

from evalkit.calls import Recorded, Reply, Sampling
from evalkit.errors import InputError, some, suggest
from evalkit.models.base import Backend, Feed, Served
from evalkit.models.file import Spec
from evalkit.models.file.published import PUBLISHED, PublishedArm, published_arm, unpacked
from evalkit.models.thinking import split_reasoning
from evalkit.readers.replies import ReplyRow, read_replies

_UNKNOWN_SETTINGS = "its replies were made elsewhere, with unknown settings"


class File(Backend):
    spec: Spec

    def fingerprint(self) -> dict[str, Any]:
        # A request holds the reply itself, so editing one row changes one key.
        if not self.published:
            return {"engine": "file"}
        return {"engine": f"published replies of {self.published.model}", "published": self.published.description}

    @cached_property
    def published(self) -> PublishedArm | None:
        return published_arm(self.spec, self.workspace.folder)

    def serve(self, feed: Feed) -> Served:
        while call := feed.take():
            assert isinstance(call.request, Recorded)
            yield call, self.read(call.request)

    @staticmethod
    def read(recorded: Recorded) -> Reply:
        if recorded.finish == PUBLISHED:
            return unpacked(recorded)
        answer, reasoning = split_reasoning(recorded.text)
        return Reply(answer, recorded.finish, reasoning, unmatched=(_UNKNOWN_SETTINGS,))

    def unmatched(self, sampling: Sampling) -> list[str]:
        return [_UNKNOWN_SETTINGS]

    @cached_property
    def rows(self) -> list[ReplyRow]:
        rows = list(read_replies(self.workspace.path(self.spec.target)))
        arms = sorted({reply.row.label("arm") or "" for reply in rows})
        if self.spec.arm is None:
            if len(arms) > 1:
                raise InputError(f"{self.spec.target} holds the arms {some(arms)}. Choose one with 'arm'.")
            return rows
        if self.spec.arm not in arms:
            raise InputError(f"{self.spec.target} has no arm '{self.spec.arm}'. {suggest(self.spec.arm, arms)}")
        return [reply for reply in rows if reply.row.label("arm") == self.spec.arm]
