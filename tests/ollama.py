"""A real Ollama of the tests' own, on a free loopback port, with models that they make themselves."""

import json
import os
import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.conftest import program


@dataclass
class Ollama:
    url: str
    environment: dict
    folder: Path

    def create(self, name, modelfile):
        # Threads that wait for each other are slow on a shared machine.
        (self.folder / "Modelfile").write_text(f"{modelfile}\nPARAMETER num_thread 1\n", "utf-8")
        command = [program("ollama"), "create", name, "-f", self.folder / "Modelfile"]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return self.model(name)

    def model(self, name, **options):
        return {"model": f"ollama:{name}", "base_url": self.url, **options}

    def flag(self, name):
        return json.dumps(self.model(name))


@contextmanager
def serving(folder, **variables):
    command = [program("ollama"), "serve"]
    with socket.create_server(("127.0.0.1", 0)) as free:
        host = f"127.0.0.1:{free.getsockname()[1]}"
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "OLLAMA_MODELS": str(folder / "models")}
    environment |= {"OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1", **variables}
    log = folder / "log"
    with log.open("w") as output, subprocess.Popen(command, env=environment, stdout=output, stderr=output) as process:
        try:
            # Its own log says that the port is its own, before anything is sent there.
            deadline = time.monotonic() + 30
            while f"Listening on {host}" not in log.read_text():
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            yield Ollama(f"http://{host}", environment, folder)
        finally:
            process.terminate()
