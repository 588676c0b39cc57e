"""The stand-in's HTTP side."""

import json
import time
from contextlib import suppress
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler

from tests.loopback.rules import KEY, Drop, Refusal, demand


def anthropic_line(name, fate, value):
    detail = {"succeeded": {"message": value}, "errored": {"error": {"message": value}}}.get(fate, {})
    return {"custom_id": name, "result": {"type": fate, **detail}}


def openai_line(name, fate, value):
    if fate == "expired":
        return {"custom_id": name, "response": None, "error": {"code": "batch_expired"}}
    body = value if fate == "succeeded" else {"error": {"message": value}}
    return {"custom_id": name, "response": {"status_code": 200 if fate == "succeeded" else 400, "body": body}}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_GET(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.headers.append(dict(self.headers))
        status, headers = 200, {}
        try:
            answer, headers = self.route(raw), self.server.answer_headers
        except Refusal as refusal:
            status, headers, answer = (
                refusal.status,
                refusal.headers,
                refusal.body or {"error": {"message": refusal.message}},
            )
        except Drop:
            self.close_connection = True
            return
        lines = isinstance(answer, list) and status == 200
        payload = ("\n".join(map(json.dumps, answer)) if lines else json.dumps(answer)).encode()
        self.send_response(status)
        kind = "application/binary" if lines else "application/json"
        for name, value in {"content-type": kind, "content-length": len(payload), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        with suppress(OSError):
            while self.server.trickle and self.command == "POST" and payload:
                self.wfile.write(payload[:1])
                payload = payload[1:]
                time.sleep(self.server.trickle)
            self.wfile.write(payload)

    do_POST = do_GET

    def route(self, raw):
        server, path = self.server, self.path.strip("/").split("/")[1:]
        if path[0] == "messages":
            demand(self.headers.get("authorization") == f"Bearer {KEY}", "invalid key", 401)
            demand(self.headers.get("anthropic-version"), "anthropic-version is required")
        match self.command, path:
            case "GET", ["models"]:
                return {
                    "data": [{"id": server.listed, "owned_by": server.owner, "created": server.created or time.time()}]
                }
            case "POST", ["chat", "completions"]:
                body = json.loads(raw)
                keyed = self.headers.get("authorization") == f"Bearer {KEY}"
                demand(keyed or not body["model"].startswith("gpt"), "invalid key", 401)
                answer = server.profile(server, body) if server.profile else server.chat_completion(body)
                return server.rewrite(answer)
            case "POST", ["messages"]:
                body = json.loads(raw)
                return server.profile(server, body) if server.profile else server.message(body)
            case "POST", ["messages", "batches"]:
                requests = [(own["custom_id"], own["params"]) for own in json.loads(raw)["requests"]]
                return server.submit(requests, server.message, anthropic_line)
            case "GET", ["messages", "batches", batch]:
                return {"id": batch, "processing_status": "ended" if server.batches_end else "in_progress"}
            case "GET", ["messages", "batches", batch, "results"]:
                demand(server.batches_end, "the batch has not ended")
                return server.batches[batch]
            case "POST", ["files"]:
                form = message_from_bytes(f"content-type: {self.headers['content-type']}\n\n".encode() + raw)
                parts = {
                    p.get_param("name", header="content-disposition"): p.get_payload(decode=True)
                    for p in form.get_payload()
                }
                demand(parts["purpose"] == b"batch", "wrong purpose")
                server.files[name := f"file_{len(server.files)}"] = parts["file"]
                return {"id": name}
            case "POST", ["batches"]:
                body = json.loads(raw)
                demand(body["completion_window"] == "24h" and body["endpoint"] == "/v1/chat/completions", "bad batch")
                lines = map(json.loads, server.files[body["input_file_id"]].splitlines())
                return server.submit(
                    [(own["custom_id"], own["body"]) for own in lines], server.chat_completion, openai_line
                )
            case "GET", ["batches", batch] if server.batch_errors:
                return {"id": batch, "status": "failed", "errors": {"object": "list", "data": server.batch_errors}}
            case "GET", ["batches", batch]:
                files = {"output_file_id": f"{batch}-good", "error_file_id": f"{batch}-bad"}
                return (
                    {"id": batch, "status": "completed", **files} if server.batches_end else {"status": "in_progress"}
                )
            case "GET", ["files", name, "content"]:
                batch, kind = name.split("-")
                return [
                    own
                    for own in server.batches[batch]
                    if ((own["response"] or {}).get("status_code") == 200) == (kind == "good")
                ]
        raise Refusal(404, "no such path")
