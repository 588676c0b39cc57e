"""A stand-in for the OpenAI and Anthropic APIs on loopback. It enforces the rules that they document."""

import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests import scripted

KEY = "sk-loopback-secret-0123456789"
OPENAI_FIELDS = {
    *("model", "messages", "max_completion_tokens", "temperature", "top_p", "frequency_penalty", "presence_penalty"),
    *("seed", "reasoning_effort", "response_format"),
}
ANTHROPIC_FIELDS = {"model", "messages", "system", "max_tokens", "thinking", "output_config"}
THINKING_TOKENS = 200


@dataclass
class Refusal(Exception):
    status: int
    message: str
    headers: dict = field(default_factory=dict)


class Drop(Exception):
    """Close the connection with no answer."""


@dataclass
class Said:
    text: str
    cut: bool = False
    refused: bool = False
    reasoning: str = ""


def demand(condition, message, status=400):
    if not condition:
        raise Refusal(status, message)


def check_schema(schema):
    demand(
        schema.keys() <= {"type", "properties", "required", "additionalProperties", "enum", "items"},
        "unsupported keyword",
    )
    if schema["type"] == "object":
        demand(schema.get("additionalProperties") is False, "objects must be closed")
        demand(schema["required"] == list(schema["properties"]), "every field must be required")
        for child in schema["properties"].values():
            check_schema(child)


class Server(ThreadingHTTPServer):
    """Tests replace `arm`, `judge` and `before`, and read `calls`."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.arm, self.judge = scripted.arm, scripted.sound_judge
        self.before = lambda body: None
        self.count_tokens = lambda messages: sum(len(m["content"].encode()) // 4 + 3 for m in messages)
        self.owner, self.listed = "llamacpp", "served"
        # Changes an answer on its way out, and sends it a byte at a time with this pause.
        self.rewrite, self.trickle = lambda answer: answer, 0
        self.calls, self.headers, self.input_tokens = [], [], 0
        self.batches, self.files, self.batches_end, self.batch_fate = {}, {}, True, lambda number: "succeeded"
        self.lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """Killed clients reset their connections."""

    def model(self, name, **options):
        if name.startswith("claude"):
            return {"model": f"anthropic:{name}", "base_url": self.url, "api_key_env": "LOOPBACK_KEY", **options}
        key = {"api_key_env": "LOOPBACK_KEY"} if name.startswith("gpt") else {}
        return {"model": f"openai:{name}", "base_url": f"{self.url}/v1", **key, **options}

    @property
    def judge_calls(self):
        return [body for body in self.calls if "response_format" in body or "output_config" in body]

    def say(self, body, messages, schema):
        self.before(body)
        said = (
            self.judge(scripted.Asked(body["model"], messages, schema)) if schema else self.arm(body["model"], messages)
        )
        said = said if isinstance(said, Said) else Said(said if isinstance(said, str) else json.dumps(said))
        sent = self.count_tokens(messages)
        with self.lock:
            self.calls.append(body)
            self.input_tokens += sent * bool(schema)
        return said, sent, len(said.text.encode()) // 4 + THINKING_TOKENS * bool(schema)

    def chat_completion(self, body):
        demand(None not in body.values() and not body.get("stream"), "null or stream")
        if body["model"].startswith("gpt"):
            demand(
                "max_tokens" not in body, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
            )
            for name in body:
                demand(name in OPENAI_FIELDS, f"Unknown parameter: '{name}'.")
            demand("temperature" not in body, "Unsupported value: 'temperature' is fixed for this model.")
        schema = None
        if form := body.get("response_format"):
            demand(form["type"] == "json_schema" and form["json_schema"]["strict"], "not a strict schema")
            check_schema(schema := form["json_schema"]["schema"])
        said, sent, written = self.say(body, body["messages"], schema)
        content = {"content": None, "refusal": said.text} if said.refused else {"content": said.text}
        message = {"role": "assistant", "reasoning_content": said.reasoning, **content}
        return {
            "id": "completion",
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "length" if said.cut else "stop"}],
            "usage": {"prompt_tokens": sent, "completion_tokens": written, "total_tokens": sent + written},
        }

    def message(self, body):
        for name in body:
            demand(name in ANTHROPIC_FIELDS, f"{name}: Extra inputs are not permitted")
        demand("max_tokens" in body, "max_tokens: Field required")
        demand(all(m["role"] != "system" and m["content"].strip() for m in body["messages"]), "bad message")
        demand(body["messages"][-1]["role"] == "user", "prefill is not supported")
        always_thinks = "opus" in body["model"]
        demand(not (always_thinks and body.get("thinking") == {"type": "disabled"}), "thinking cannot be disabled")
        if schema := body.get("output_config", {}).get("format", {}).get("schema"):
            check_schema(schema)
        system = [{"role": "system", "content": block["text"]} for block in body.get("system", [])]
        said, sent, written = self.say(body, system + body["messages"], schema)
        thinking = [{"type": "thinking", "thinking": "Let me see.", "signature": "s"}] * always_thinks
        return {
            "type": "message",
            "content": [*thinking, {"type": "text", "text": said.text}],
            "stop_reason": "max_tokens" if said.cut else "refusal" if said.refused else "end_turn",
            "usage": {"input_tokens": sent, "output_tokens": written, "cache_read_input_tokens": None},
        }

    def submit(self, requests, answer, line):
        ids = [name for name, _ in requests]
        demand(len(set(ids)) == len(ids) and all(re.fullmatch(r"[\w-]{1,64}", name) for name in ids), "bad custom_id")
        lines = []
        for name, body in requests:
            fate = self.batch_fate(sum(len(own) for own in self.batches.values()) + len(lines))
            try:
                lines.append(line(name, fate, answer(body) if fate == "succeeded" else "server error"))
            except Refusal as refusal:
                lines.append(line(name, "errored", refusal.message))
        self.batches[batch := f"batch_{len(self.batches)}"] = lines[::-1]
        return {"id": batch}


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
            answer = self.route(raw)
        except Refusal as refusal:
            status, headers, answer = refusal.status, refusal.headers, {"error": {"message": refusal.message}}
        except Drop:
            self.close_connection = True
            return
        lines = isinstance(answer, list)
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
                return {"data": [{"id": server.listed, "owned_by": server.owner, "created": time.time()}]}
            case "POST", ["chat", "completions"]:
                body = json.loads(raw)
                keyed = self.headers.get("authorization") == f"Bearer {KEY}"
                demand(keyed or not body["model"].startswith("gpt"), "invalid key", 401)
                answer = server.chat_completion(body)
                return server.rewrite(answer)
            case "POST", ["messages"]:
                return server.message(json.loads(raw))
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
