"""A reviewer's steps on the page, and the author's with the files."""

import json
import re
from pathlib import Path

from tests.conftest import cli, cli_json, read, served_study, write

CLICK = 1_800_000_000_000


def run_study(server, prompts=None, **more):
    study = served_study(server, **more)
    if prompts:
        write("prompts.jsonl", prompts)
    cli("run", "study.yaml")
    return study


def page_path(study="study.yaml"):
    return Path(cli("review", study).stdout.strip())


def pairs_on_page():
    return json.loads(re.search(r'application/json">(.*)</script>', read(page_path()))[1])["pairs"]


def open_page(page, study="study.yaml"):
    page.goto(page_path(study).resolve().as_uri())


def give_name(page, name):
    page.fill("#name", name)
    page.click("#confirm")


def start(page, name="Ann"):
    open_page(page)
    give_name(page, name)
    page.click("#go")


def reopen(page, name="Ann"):
    page.reload()
    page.click(f"text=I am {name}")


def vote(page, *winners):
    for winner in winners:
        page.click(f"#{winner}")
        page.click("#next")


def save(page, path="votes.json"):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(path)
    return json.loads(read(path))


def winners(file):
    return [vote["winner"] for vote in file["votes"]]


def vote_file(path, reviewer, pairs, first_click=CLICK, **fields):
    """As the released page saved it."""
    votes = [
        {"pair": pair["id"], "prompt": pair["prompt"], "scores": {}, "note": "", "winner": "A"}
        | {"time": first_click + 5000 * number, **fields}
        for number, pair in enumerate(pairs)
    ]
    return write(path, json.dumps({"format": "evalkit-votes-1", "reviewer": reviewer, "votes": votes}))


def take(*files, how="--import", status=0):
    return cli("review", "study.yaml", how, *files, status=status).stderr


def people(study="study.yaml"):
    return cli_json("report", study)["sets"]["single"]["people"]
