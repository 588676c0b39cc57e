"""The judge for someone with no API key: the best local model that fits this machine and can be had."""

import os
from dataclasses import dataclass
from pathlib import Path

from evalkit.render.numbers import plural
from evalkit.study.spec import Study

# The rest is for the cache, the activations and the system.
_SHARE_FOR_WEIGHTS = 0.6
_BYTES_PER_WEIGHT = 2
# For each billion active parameters. From one run: 262 calls to a 1.7B took 11 minutes on two AVX2 cores.
_CORE_SECONDS_PER_CALL = 3
_EXAM_CALLS = 80
_HUB_SECONDS = 3
# Without the `hf` extra the machine cannot be measured, and is taken to be a small laptop.
_ASSUMED_MEMORY = 8 << 30


@dataclass(frozen=True)
class LocalJudge:
    repo: str
    # In billions: all of its parameters, and those that work on each token.
    parameters: float
    active: float

    @property
    def model(self) -> str:
        return f"hf:{self.repo}"

    @property
    def gigabytes(self) -> float:
        return self.parameters * _BYTES_PER_WEIGHT


# The best first.
JUDGES = (
    LocalJudge("google/gemma-4-31B-it", 31, 31),
    LocalJudge("google/gemma-4-26B-A4B-it", 26, 4),
    LocalJudge("google/gemma-4-12B-it", 12, 12),
    LocalJudge("google/gemma-4-E4B-it", 8, 4.5),
    LocalJudge("google/gemma-4-E2B-it", 5.1, 2.3),
    LocalJudge("HuggingFaceTB/SmolLM3-3B", 3.1, 3.1),
    LocalJudge("HuggingFaceTB/SmolLM2-1.7B-Instruct", 1.7, 1.7),
)


@dataclass(frozen=True)
class Machine:
    memory: int
    cores: int


def this_machine() -> Machine:
    try:
        from evalkit.models.local import machine
    except ImportError:
        return Machine(_ASSUMED_MEMORY, os.cpu_count() or 1)
    return Machine(machine.memory(), machine.threads())


def choose() -> tuple[LocalJudge, str]:
    """The judge, and why. The last on the list is taken whatever happens: a run says what is wrong with it."""
    room = _SHARE_FOR_WEIGHTS * this_machine().memory / 1e9
    fitting = [judge for judge in JUDGES if judge.gigabytes <= room]
    hub = Hub()
    chosen = next((judge for judge in fitting if hub.has(judge.repo)), JUDGES[-1])
    why = f"{chosen.model}, because no API key is set. It runs on this machine, and is {chosen.gigabytes:.0f} GB"
    if not fitting:
        return chosen, f"{why}, which may be too much for this machine's memory"
    if chosen != fitting[0]:
        return chosen, f"{why}. {fitting[0].repo} would fit too, but could not be downloaded"
    return chosen, why


class Hub:
    """Downloads nothing, and waits for a hub that is out of reach only once."""

    def __init__(self) -> None:
        self._reachable = True

    def has(self, repo: str) -> bool:
        try:
            import httpx2
            from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
        except ImportError:
            return False
        cached = try_to_load_from_cache(repo, "config.json")
        if isinstance(cached, str) and any(Path(cached).parent.glob("*.safetensors")):
            return True
        if not self._reachable:
            return False
        try:
            get_hf_file_metadata(hf_hub_url(repo, "config.json"), timeout=_HUB_SECONDS)
        except httpx2.TransportError, ConnectionError:
            self._reachable = False
            return False
        except OSError, ValueError, httpx2.HTTPError:
            return False
        return True


def judge_calls(study: Study) -> int:
    """Each turn of each pair in both orders, and the exam."""
    compared = sum(
        len(study.pairs_of(name)) * len(item.turns) for name, prompts in study.sets.items() for item in prompts.items
    )
    return calls_for(compared)


def calls_for(compared_turns: int) -> int:
    return 2 * compared_turns + _EXAM_CALLS


def likely_time(judge: LocalJudge, calls: int) -> str:
    cores = this_machine().cores
    minutes = max(1, round(calls * judge.active * _CORE_SECONDS_PER_CALL / cores / 60))
    time = plural(minutes, "minute") if minutes < 120 else plural(round(minutes / 60), "hour")
    return f"very roughly {time} for about {plural(calls, 'call')} on {plural(cores, 'core')}, and far less on a GPU"
