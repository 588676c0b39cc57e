"""The stand-in's state, and its answers."""

import json
import re
import threading
from http.server import ThreadingHTTPServer

from evalkit.models.remote.schemas import DESCRIPTION
from tests import scripted
from tests.loopback.routes import Handler
from tests.loopback.rules import ANTHROPIC_FIELDS, OPENAI_FIELDS, THINKING_TOKENS, Refusal, Said, check_schema, demand


class Server(ThreadingHTTPServer):
    """Tests replace `arm`, `judge`, `before` and `profile`, and read `calls`."""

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
        # One of profiles.py, and the headers that it adds to an answer.
        self.profile, self.answer_headers = None, {}
        # When the listed model was made, and the errors that fail a batch as a whole.
        self.created, self.batch_errors = None, []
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
        if ":" in name:
            return {"model": name, "base_url": f"{self.url}/v1", **options}
        if name.startswith("claude"):
            return {"model": f"anthropic:{name}", "base_url": self.url, "api_key_env": "LOOPBACK_KEY", **options}
        key = {"api_key_env": "LOOPBACK_KEY"} if name.startswith("gpt") else {}
        return {"model": f"openai:{name}", "base_url": f"{self.url}/v1", **key, **options}

    @property
    def judge_calls(self):
        return [body for body in self.calls if "response_format" in body or "output_config" in body]

    def say(self, body, messages, schema):
        self.before(body)
        if not schema and (described := messages[0]["content"].partition(DESCRIPTION)[2]):
            schema = json.loads(described)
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
        if (form := body.get("response_format")) and form != {"type": "json_object"}:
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
