"""lm-eval's tasks. It owns their prompts and metrics, and we supply only the model's answers."""

import io
import json
import logging
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

import numpy as np

from evalkit.calls import Generate, Likelihoods, Message, Prompt, Reply, Request, Result, Sampling, Score, ScoreText
from evalkit.disk import from_folder
from evalkit.errors import EvalkitError, InputError, require
from evalkit.suites.record import Metric

# lm-eval's own default, so that the few-shot examples are the same as there.
_SEED = 1234
REPLICATES = 200
_CHAT = "\ufdd2"


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except EvalkitError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:400]
        raise InputError(f"lm-eval cannot run the task '{name}': {type(error).__name__}: {cause}") from None


def load(written: str, folder: Path) -> dict[str, Any]:
    """lm-eval's `tasks` and `groups`, for a task's, group's or tag's name, or for a task file."""
    require("suites", "lm_eval")
    import datasets
    from lm_eval.tasks import TaskManager
    from lm_eval.tasks._yaml_loader import load_yaml

    datasets.disable_progress_bars()
    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    folder = folder.resolve()
    path = from_folder(folder, written)
    with _explained(written):
        if path.suffix in (".yaml", ".yml"):
            if not path.is_file():
                raise InputError(f"{written} is not a file. Paths start from the study file's folder.")
            config = load_yaml(path, resolve_func=False)
            members = re.findall(r"[\w.-]+", str(config["task"])) if isinstance(config.get("task"), list) else []
            folders = [*_folders_defining(members), path.parent] if members else []
            data = re.findall(r"'([^']+)'", str([(config.get("dataset_kwargs") or {}).get("data_files")]))
            beside = any((path.parent / name).is_file() and not (folder / name).exists() for name in data)
            written, folder = config["group"] if members else str(path), path.parent if beside else folder
        elif not (folders := _folders_defining([written])):
            raise InputError(f"lm-eval has no task '{written}'. 'lm-eval ls tasks' lists them.")
        # Some tasks shuffle their choices with the global generators.
        with chdir(folder), _seeded():
            manager = TaskManager(include_path=folders, include_defaults=False)
            entry = manager.task_index.get(written)
            listed = (entry.cfg or {}).get("task") if entry else None
            # A few groups draw on other folders.
            if isinstance(listed, list) and any(isinstance(m, str) and m not in manager.task_index for m in listed):
                manager = TaskManager(include_path=folders)
            loaded: dict[str, Any] = manager.load(written)
            return loaded


def _folders_defining(names: Sequence[str]) -> list[Path]:
    """Indexing all of lm-eval's tasks takes many times as long as searching their files."""
    import lm_eval.tasks

    if not names:
        return []
    spelt = [name.encode() for name in names]
    defines = re.compile(
        rb"(task|group|tag|-)\"?:? +[\"'\[]*(%b)[\"'\],]*\s*$" % b"|".join(map(re.escape, spelt)), re.M
    )

    def holds_one(file: Path) -> bool:
        text = file.read_bytes()
        return any(name in text for name in spelt) and bool(defines.search(text))

    folders = sorted(Path(lm_eval.tasks.__file__).parent.glob("[!_]*/"))
    return [folder for folder in folders if any(holds_one(file) for file in folder.rglob("*yaml") if file.is_file())]


@contextmanager
def _seeded() -> Iterator[None]:
    states = random.getstate(), np.random.get_state()
    random.seed(0)
    np.random.seed(_SEED)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


class LmEvalTask:
    def __init__(self, task: Any, num_fewshot: int | None, limit: int | None, chat: bool) -> None:
        self.task, self.name, self.limit = task, task.task_name, limit
        if getattr(task, "UNSAFE_CODE", False) or getattr(task, "MULTIMODAL", False):
            raise InputError(f"'{self.name}' runs model-written code or needs images or sound. Use lm-eval for it.")
        # As in lm-eval, a task that asks for no examples gets none.
        stated = task.get_config("num_fewshot")
        self.num_fewshot: int = (stated or 0) if num_fewshot is None or stated == 0 else num_fewshot
        with _explained(self.name), _seeded():
            task.set_config("num_fewshot", self.num_fewshot)
            task.set_fewshot_seed(_SEED)
            # lm-eval has no setting that turns this step's progress bar off.
            with redirect_stderr(io.StringIO()):
                task.build_all_requests(
                    limit=limit, apply_chat_template=chat, fewshot_as_multiturn=True, chat_template=_keep_messages
                )
            self._asked = list(self._requests())
        self.requests = [request for request, _ in self._asked]
        self.lower_is_better = [name for name, higher in task.higher_is_better().items() if higher is False]

    def _requests(self) -> Iterator[tuple[Request, list[Any]]]:
        """Each request, with the instances that it answers. A document's choices share one."""
        choices = defaultdict(list)
        for instance in self.task.instances:
            if instance.request_type == "loglikelihood":
                choices[instance.doc_id, instance.args[0]].append(instance)
            elif instance.request_type == "loglikelihood_rolling":
                yield ScoreText(instance.args[0], overlap=False), [instance]
            else:
                yield from ((_generation(seed, *instance.args), [instance]) for seed in range(instance.repeats or 1))
        for (_, context), instances in choices.items():
            yield Score(_prompt(context), tuple(instance.args[1] for instance in instances)), instances

    def measure(self, results: Sequence[Result | None]) -> dict[str, Metric]:
        from lm_eval.api.metrics import mean

        self._answer(results)
        by_doc = defaultdict(list)
        for instance in sorted(self.task.instances, key=lambda instance: instance.idx):
            by_doc[instance.doc_id].append(instance)
        items = defaultdict(list)
        with _explained(self.name):
            self.task.apply_filters()
            for name in self.task.instances[0].filtered_resps:
                for _, instances in sorted(by_doc.items()):
                    found = self.task.process_results(instances[0].doc, [i.filtered_resps[name] for i in instances])
                    for metric, value in found.items():
                        items[metric, name].append(value)
            aggregations = self.task.aggregation()
            return {
                metric if name == "none" else f"{metric},{name}": _metric(values, aggregations.get(metric, mean), mean)
                for (metric, name), values in items.items()
            }

    def _answer(self, results: Sequence[Result | None]) -> None:
        for instance in self.task.instances:
            instance.resps, instance.filtered_resps = [], {}
        for (request, instances), result in zip(self._asked, results, strict=True):
            for index, instance in enumerate(instances):
                if isinstance(result, Reply):
                    instance.resps.append(result.text)
                elif isinstance(result, Likelihoods):
                    logprob = result.logprobs[index]
                    instance.resps.append(
                        logprob if isinstance(request, ScoreText) else (logprob, result.greedy[index])
                    )


def _keep_messages(messages: list[dict[str, str]], add_generation_prompt: bool = True) -> str:
    """In place of a chat template, which differs from arm to arm and is applied by the backend."""
    return _CHAT + json.dumps(messages)


def _prompt(context: str) -> Prompt:
    return tuple(Message(**message) for message in json.loads(context[1:])) if context.startswith(_CHAT) else context


def _generation(seed: int, context: str, options: dict[str, Any]) -> Generate:
    from lm_eval.models.utils import normalize_gen_kwargs

    options = normalize_gen_kwargs(options)
    sampling = Sampling(
        temperature=float(options.get("temperature", 0)),
        top_p=float(options.get("top_p", 1)),
        top_k=int(options.get("top_k", 0)),
        min_p=float(options.get("min_p", 0)),
        repeat_penalty=float(options.get("repetition_penalty", 1)),
        max_tokens=options["max_gen_toks"],
        seed=seed,
    )
    return Generate(_prompt(context), sampling, tuple(filter(None, options["until"])))


def _metric(items: list[Any], aggregate: Any, mean: Any) -> Metric:
    value = float(aggregate(items))
    if aggregate is mean:
        return Metric(value=value, n=len(items), values=[float(item) for item in items])
    # The same seed draws the same documents for every arm, so the replicates are paired.
    draws = np.random.default_rng(0).integers(len(items), size=(REPLICATES, len(items)))
    return Metric(value=value, n=len(items), replicates=[float(aggregate([items[i] for i in draw])) for draw in draws])


def passages(task: Any) -> Iterator[tuple[str, list[str]]]:
    """Each test document's own texts, without the task's wording around them."""

    def strings(value: Any) -> Iterator[str]:
        if isinstance(value, str):
            yield value.strip()
        elif isinstance(value, dict | list):
            for part in value.values() if isinstance(value, dict) else value:
                yield from strings(part)

    with _explained(task.task_name):
        for number, doc in enumerate(task.eval_docs):
            choices = task.doc_to_choice(doc) if task.config.doc_to_choice else []
            shown = list(strings([task.doc_to_text(doc), task.doc_to_target(doc), choices]))
            verbatim = [text for text in strings(doc) if text and any(text in part for part in shown)]
            # A task that rewrites its fields leaves only the rendered text to go by.
            rewritten = sum(map(len, verbatim)) < sum(map(len, shown)) / 3
            yield f"{task.task_name}/{number}", shown if rewritten else verbatim
