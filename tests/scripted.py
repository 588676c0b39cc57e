"""Scripted arms and judges for the loopback server."""

import random
import re
from dataclasses import dataclass
from functools import cache, cached_property

from evalkit.study import builtin
from evalkit.study.prompts import read_prompts

WORDS = """
the weather harbour morning garden should village because children market through evening mountain railway together
kitchen letter usually friends walking bridge library yellow window summer always teacher people between music water
""".split()
LEVELS = {"poor": 2, "fair": 3, "good": 5}


def answer(level, prompt):
    chance = random.Random(f"{level} {prompt}")
    return f"{' '.join(chance.sample(WORDS, chance.randint(9, 14))).capitalize()}."


def arm(model, messages):
    """A model's name ends in its quality. `mixed` is good on about half of the prompts."""
    prompt = messages[-1]["content"]
    level = LEVELS.get(model.rpartition("-")[2]) or random.Random(model + prompt).choice([2, 5])
    return answer(level, prompt)


@cache
def _references():
    items = (item for path in builtin.prompt_sets().values() for item in read_prompts(path))
    return {(turn.message, turn.reference) for item in items for turn in item.turns}


def quality(prompt, text):
    """Whatever no arm and no reference would have written is damaged."""
    return next(
        (level for level in LEVELS.values() if text == answer(level, prompt)), 1 + 4 * ((prompt, text) in _references())
    )


@dataclass
class Asked:
    model: str
    messages: list
    schema: dict

    @cached_property
    def turns(self):
        """Each turn's prompt and answers."""
        text, turns, context = self.messages[-1]["content"], [], ""
        code = re.search(r"<prompt(_\w{12})?>", text)[1] or ""
        for tag, quoted in re.findall(
            rf"<(context|prompt|answer(?:_[ab])?){code}(?: [^>]*)?>\n(.*?)\n</\1{code}>", text, re.S
        ):
            if tag == "context":
                context = f"{quoted}\n\n"
            elif tag == "prompt":
                turns.append((context + quoted, []))
                context = ""
            else:
                turns[-1][1].append(quoted)
        return turns

    def fill(self, pick, score=quality):
        schemas = list(self.schema["properties"].values()) if "turn_1" in self.schema["properties"] else [self.schema]
        filled = [
            {"reason": "A scripted reason."}
            | {
                name: pick(prompt, *texts) if name == "winner" else score(prompt, *texts)
                for name in list(schema["properties"])[1:]
            }
            for schema, (prompt, texts) in zip(schemas, self.turns, strict=True)
        ]
        return filled[0] if len(filled) == 1 else {f"turn_{n}": own for n, own in enumerate(filled, 1)}


def better(a, b):
    return "A" if a > b else "B" if b > a else "tie"


def sound_judge(asked):
    return asked.fill(lambda prompt, a, b: better(quality(prompt, a), quality(prompt, b)))


def always_first(asked):
    return asked.fill(lambda prompt, a, b: "A")


def always_longer(asked):
    return asked.fill(lambda prompt, a, b: better(len(a), len(b)))


def at_random(asked):
    return asked.fill(lambda prompt, a, b: random.Random(a + b).choice("AB"))
