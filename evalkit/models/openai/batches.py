"""OpenAI's Batch API."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from evalkit.models.remote.backend import Body
from evalkit.models.remote.batches import WHOLE_BATCH


@dataclass
class Batches:
    client: Any
    sdk: Any
    max_requests: int = 50_000
    max_bytes: int = 200_000_000

    def submit(self, bodies: dict[str, Body]) -> str:
        url = "/v1/chat/completions"
        lines = (orjson.dumps({"custom_id": key, "method": "POST", "url": url, "body": b}) for key, b in bodies.items())
        file = self.client.files.create(file=("requests.jsonl", b"\n".join(lines)), purpose="batch")
        # A retry after a lost answer would submit it twice.
        once = self.client.with_options(max_retries=0)
        return str(once.batches.create(input_file_id=file.id, endpoint=url, completion_window="24h").id)

    def results(self, batch_id: str) -> Iterator[tuple[str, Any, str | None]] | None:
        try:
            batch = self.client.batches.retrieve(batch_id)
            if batch.status not in ("completed", "failed", "expired", "cancelled"):
                return None
            if batch.status == "failed" and batch.errors and batch.errors.data:
                causes = dict.fromkeys(f"{error.code}: {error.message}" for error in batch.errors.data)
                return iter([(WHOLE_BATCH, None, " ".join(causes))])
            files = [self.client.files.content(name) for name in (batch.output_file_id, batch.error_file_id) if name]
        except self.sdk.NotFoundError:
            return iter(())
        return (_item(orjson.loads(line)) for file in files for line in file.content.splitlines() if line.strip())


def _item(line: dict[str, Any]) -> tuple[str, Any, str | None]:
    response = line.get("response") or {}
    if response.get("status_code") == 200:
        return line["custom_id"], response["body"], None
    return line["custom_id"], None, str(line.get("error") or response.get("body"))
