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
        def one(schema, number, prompt, texts):
            filled = {"reason": "A scripted reason."}
            for name, field in list(schema["properties"].items())[1:]:
                if name == "winner":
                    filled[name] = pick(prompt, *texts)
                elif name == "turn-number":
                    filled[name] = number
                elif field["type"] == "array":
                    criteria = field["items"]["properties"]["criterion"]["enum"]
                    filled[name] = [{"criterion": own, "score": score(prompt, *texts)} for own in criteria]
                else:
                    filled[name] = score(prompt, *texts)
            return filled

        asked, numbered = self.schema["properties"], list(enumerate(self.turns, 1))
        if "items" in asked.get("turns", {}):
            return {"turns": [one(asked["turns"]["items"], n, *turn) for n, turn in numbered]}
        if "turn_1" in asked:
            return {f"turn_{n}": one(asked[f"turn_{n}"], n, *turn) for n, turn in numbered}
        (turn,) = self.turns
        return one(self.schema, 1, *turn)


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
