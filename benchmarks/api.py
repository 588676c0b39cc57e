"""CPU time for API calls, and judge input tokens: python -m benchmarks.api PYTHON_WITH_INSPECT_AI"""

import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.common import evalkit, peer, run_study, work_in_scratch_folder
from evalkit.judge.blinding import empty_case, masked
from evalkit.judge.masking import Mask
from evalkit.judge.prompts import chat_request
from evalkit.runs.folder import OutFolder, last_run
from evalkit.store import Store
from tests import scripted
from tests.loopback import Server

REQUESTS, CONCURRENCY = 4000, 32


def overhead(server, inspect_python):
    Path("prompts.txt").write_text("".join(f"Tell me about topic {n}.\n" for n in range(REQUESTS)))
    arm = server.model("m", concurrency=CONCURRENCY)
    ours, _ = run_study({"arms": {"m": arm}, "sets": {"set": {"prompts": "prompts.txt", "lang": "en"}}})
    print(f"{REQUESTS} requests, with store, flags and report: evalkit {ours.cpu:.1f} s CPU")
    for name, python, target in (("bare_openai", sys.executable, 1.5), ("inspect_ai", inspect_python, 0.25)):
        theirs = peer(name, arm["base_url"], "prompts.txt", CONCURRENCY, python=python)
        assert theirs.json == REQUESTS
        print(f"  {name}: {theirs.cpu:.1f} s CPU; evalkit takes {ours.cpu / theirs.cpu:.2f} of it (target {target})")
    print(f"--help: {min(evalkit('--help').seconds for _ in range(5)):.2f} s (target 0.3)")


def judge_tokens(server):
    """The Welsh user's protocol, against the same prompts split by criterion and by turn."""
    server.arm = lambda model, messages: " ".join(
        scripted.arm(f"{n}{model}", [{"content": model + messages[-1]["content"] + str(n)}]) for n in range(6)
    )
    sizes = {"cy/single": 40, "en/single": 20, "cy/chat": 1}
    study = {
        "arms": {name: server.model(name) for name in "abc"},
        "judge": server.model("judge"),
        "sets": {name: {"prompts": name, "limit": limit} for name, limit in sizes.items()},
    }
    _, out = run_study(study)
    stored, split = last_run(Store(OutFolder(out).store), "study"), []
    for name, replies in stored.replies.items():
        for item in replies.items.values():
            case = empty_case(stored.run.study, name, item)
            sides = [masked(by_item[item.id], Mask()) for by_item in replies.transcripts.values()]
            for turn, criteria in enumerate(case.criteria, 1):
                so_far = replace(case, questions=case.questions[:turn])
                split += [replace(so_far, sides=(a[:turn], b[:turn])) for a in sides for b in sides if a is not b]
                for criterion in criteria:
                    rubric = case.rubric.model_copy(update={"criteria": {criterion: case.rubric.criteria[criterion]}})
                    split += [replace(so_far, rubric=rubric, sides=(side[:turn],)) for side in sides]
    naive = sum(server.count_tokens([vars(message) for message in chat_request(case).prompt]) for case in split)
    ours = server.input_tokens
    print(f"Judge input tokens: {ours:,} with controls, against {naive:,} without: {ours / naive:.2f} (target 0.5)")


if __name__ == "__main__":
    with work_in_scratch_folder(), Server() as running:
        overhead(running, sys.argv[1])
        judge_tokens(running)
