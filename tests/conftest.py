import inspect
import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from evalkit.cli import main
from evalkit.models.remote import backend as remote
from evalkit.models.remote import batches
from evalkit.study import keyless
from evalkit.study.default_judge import HOSTED_JUDGES
from tests import tiny
from tests.loopback import KEY, Refusal, Server

ROOT = Path(__file__).parent.parent
STORE = Path("results/store.jsonl")


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Each test has a folder of its own, no real key, short waits, and the same keyless judge on any machine."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_", *HOSTED_JUDGES))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("LOOPBACK_KEY", KEY)
    monkeypatch.setattr(keyless, "this_machine", lambda: keyless.Machine(memory=8 << 30, cores=2))
    monkeypatch.setattr(keyless.Hub, "has", lambda self, repo: True)
    monkeypatch.setattr(remote, "FIRST_WAIT", 0.002)
    monkeypatch.setattr(batches, "FIRST_POLL", 0.01)


@pytest.fixture
def server():
    with Server() as running:
        yield running


def cli(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def cli_json(*arguments, status=0):
    return json.loads(cli(*arguments, "--json", status=status).stdout)


def spawn(*arguments, **options):
    command = [sys.executable, "-m", "evalkit", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8", **options)


def write(name, content):
    """Text as it is, rows as JSONL, and a dict as YAML."""
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, list):
        content = "".join(json.dumps(row) + "\n" for row in content)
    elif isinstance(content, dict):
        content = yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read(name):
    return Path(name).read_text("utf-8")


def rows(name):
    return [json.loads(line) for line in Path(name).read_bytes().splitlines()]


def questions(count, **fields):
    write("prompts.jsonl", [{"id": f"q{n}", "prompt": f"What about topic number {n}?", **fields} for n in range(count)])
    return "prompts.jsonl"


def served_study(server, arms=("m-good", "m-poor"), judge="judge", count=8, **more):
    """Writes study.yaml, with each arm named after its model."""
    study = {
        "arms": {name: server.model(name) for name in arms},
        "judge": server.model(judge) if isinstance(judge, str) else judge,
        "sets": {"single": {"prompts": questions(count)}},
    } | more
    write("study.yaml", study)
    return study


def refuse(server, when, *refusal):
    """The server refuses each call for which `when(number, body)` holds."""
    numbers = itertools.count()

    def before(body):
        if when(next(numbers), body):
            raise Refusal(*refusal)

    server.before = before


def published():
    """All the text that a user might publish or commit."""
    files = [*Path().glob("results/**/*.*"), *Path().glob("reports/**/*.*"), *Path().glob("README.md")]
    return "\n".join(read(path) for path in files if ".scratch" not in path.parts)


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on the PATH")


@pytest.fixture(scope="session")
def shelf(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="session")
def llama(shelf):
    return tiny.model(shelf / "llama")


@pytest.fixture(scope="session")
def llama_gguf(shelf, llama):
    return tiny.write_gguf(llama, shelf / "llama.gguf")


@pytest.fixture(scope="session")
def base_model(shelf):
    return tiny.model(shelf / "base", chat=False, seed=1)


@pytest.fixture(scope="session")
def qwen(shelf):
    return tiny.model(shelf / "qwen", "Qwen3")


@pytest.fixture(scope="session")
def gemma(shelf):
    return tiny.gemma(shelf / "gemma")


@pytest.fixture(scope="session")
def smol():
    return tiny.download()


@pytest.fixture(scope="session")
def smol_f16(shelf, smol):
    return tiny.write_gguf(smol, shelf / "smol-F16.gguf")


@pytest.fixture(scope="session")
def smol_q8(shelf, smol_f16):
    return tiny.quantise(smol_f16, shelf / "smol-Q8_0.gguf", "Q8_0")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=quiet)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 390, "height": 800}, offline=True) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors and page.evaluate("window.hacked") is None
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    """A second engine, through Selenium: Playwright needs a command that stock Firefox does not have."""
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox")
    options.add_argument("-headless")
    downloads = tmp_path_factory.mktemp("downloads")
    quiet = {"network.dns.disabled": True, "network.trr.mode": 5, "network.connectivity-service.enabled": False}
    for name, value in (quiet | {"browser.download.folderList": 2, "browser.download.dir": str(downloads)}).items():
        options.set_preference(name, value)
    # With a driver's path given, Selenium downloads nothing.
    with webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver"))) as driver:
        driver.set_window_size(500, 900)
        driver.implicitly_wait(5)
        driver.downloads = downloads
        yield driver


def pytest_collection_modifyitems(items):
    """`pytest -m "not slow"` leaves out what needs a model, a browser, or many processes."""
    for item in items:
        # A test that picks its model by a parameter asks for `request`.
        picks_model = "request" in inspect.signature(item.function).parameters
        if picks_model or {"shelf", "smol", "browser", "firefox", "released", "installed"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
