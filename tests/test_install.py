"""A built wheel, used away from the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.conftest import ROOT, read, rows, spawn


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder)
    # Ahead of the checkout, which is installed too.
    return os.environ | {"PYTHONPATH": str(folder)}


def test_the_wheel_is_what_runs(installed):
    where = "from evalkit.study import builtin; print(builtin.rubrics()['chat'])"
    found = subprocess.run([sys.executable, "-c", where], env=installed, capture_output=True, text=True).stdout
    assert Path(found.strip()).is_relative_to(installed["PYTHONPATH"])


@pytest.mark.parametrize("lang", ["cy", "hy", "ne", "en"])
def test_compare_needs_nothing_but_models(installed, server, lang):
    environment = installed | {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": "unused"}
    flags = ("--lang", lang, "--judge", "openai:judge", "--limit", 8, "--name", "it")
    process = spawn("compare", "openai:m-good", "openai:m-poor", *flags, env=environment)
    _, errors = process.communicate()
    assert process.returncode == 0, errors
    assert {row["lang"] for row in rows("results/it/outputs.jsonl")} >= {lang, "en"}
    assert f"{lang}/chat@" in read("reports/it.md") and "Memory" in read("reports/it.md")
