"""A whole run: its summary, and its rows of replies and scores."""

from collections.abc import Iterator
from functools import cached_property

from evalkit.gate.figures import summarise_gate
from evalkit.judge.figures import missing_causes, played_units, summarise_set
from evalkit.judge.judgements import SetFindings
from evalkit.judge.standing import read_controls, summarise_judge
from evalkit.review.figures import summarise_people
from evalkit.review.votes import stored_votes
from evalkit.runner.missing import UsedResults
from evalkit.runner.prices import total_cost
from evalkit.runs.record import Run
from evalkit.stats.pairs import LOSS, TIE, WIN
from evalkit.stats.tallies import Json, compare_sets
from evalkit.store import Store
from evalkit.suites.figures import summarise_suites

FORMAT = 1


class Analysis:
    def __init__(self, run: Run, store: Store) -> None:
        self.run, self.store = run, store
        self.results = UsedResults(run, store)
        self.sets = {name: SetFindings(run, self.results, name) for name in run.sets}

    @cached_property
    def summary(self) -> Json:
        run, spec, findings = self.run, self.run.study.spec, list(self.sets.values())
        judge = summarise_judge(run, self.results, findings)
        people = summarise_people(findings, stored_votes(self.store))
        pairs = compare_sets({name: played_units(own) for name, own in self.sets.items()})
        sets: Json = {
            name: summarise_set(own, pairs[name], judge["trusted"]) | {"people": people[name]}
            for name, own in self.sets.items()
        }
        for figures in sets.values():
            figures["signature"] = _signature(run, figures)
        problems = [*run.problems, *self._problems()]
        suites, suite_details = summarise_suites(run)
        return {
            "format": FORMAT,
            "name": spec.name,
            "version": run.version,
            "complete": not problems,
            "problems": problems,
            "baseline": spec.baseline,
            "arms": {arm: self._arm(arm) for arm in run.arms},
            "sets": sets,
            "suites": suites,
            "suite": suite_details,
            "judge": judge,
            "gate": run.gate and summarise_gate(run, self.results, findings, judge["trusted"], not problems),
            "cost": {
                "usd": total_cost(spending.usd for spending in run.spending),
                "models": [spending.model_dump() for spending in run.spending],
            },
        }

    def _problems(self) -> Iterator[str]:
        """What the stored results show to be wrong, beyond what the run itself met."""
        if self.results.lost:
            yield f"The store lacks {self.results.lost} of the run's results. Run it again."
        causes = [cause for own in self.sets.values() for listed in missing_causes(own).values() for cause in listed]
        causes += [contest.cause for _, contest in read_controls(self.run, self.results) if contest.cause]
        for cause in dict.fromkeys(causes):
            if cause.remedy:
                yield f"Some results are missing, because {cause.text}. {cause.remedy}"

    def _arm(self, arm: str) -> Json:
        spec, fingerprint = self.run.study.spec.arms[arm], self.run.arms[arm]
        shown = {name: value for name, value in spec.options.items() if name not in ("api_key_env", "concurrency")}
        return {
            "model": spec.model,
            "options": shown | ({"dtype": fingerprint["dtype"]} if "dtype" in fingerprint else {}),
            "engine": fingerprint["engine"],
            "id": fingerprint["id"][:8] if spec.provider != "file" else None,
            "verified": spec.local,
        }

    def outputs(self) -> Iterator[Json]:
        for name, findings in self.sets.items():
            for arm, transcripts in findings.transcripts.items():
                for item_id, transcript in transcripts.items():
                    turns = zip(transcript.item.turns, transcript.replies, transcript.inspections, strict=False)
                    for number, (turn, reply, inspection) in enumerate(turns, 1):
                        yield {
                            "set": name,
                            "arm": arm,
                            "id": item_id,
                            "turn": number,
                            "text": reply.text,
                            "finish": reply.finish,
                            "flags": inspection.flags,
                            "findings": [vars(finding) for finding in inspection.findings],
                            "prompt": turn.prompt,
                            "category": transcript.item.category,
                            "lang": turn.lang,
                            "found_language": inspection.language.found,
                            "language_share": inspection.language.share,
                            "facts": transcript.facts[number - 1],
                            "reasoning": reply.reasoning,
                        }

    def scores(self) -> Iterator[Json]:
        for name, findings in self.sets.items():
            for arm, by_item in findings.scores.items():
                for item_id, scores in by_item.items():
                    yield from ({"kind": "score", "set": name, "arm": arm, "id": item_id, **vars(s)} for s in scores)
            for (a, b), contests in findings.contests.items():
                names = {WIN: "a", LOSS: "b", TIE: "tie"}
                for item_id, contest in contests.items():
                    for index in range(len(findings.items[item_id].turns)):
                        verdicts = [own[index] for own in contest.by_judge if own]
                        yield {
                            "kind": "verdict",
                            "set": name,
                            "a": a,
                            "b": b,
                            "id": item_id,
                            "turn": index + 1,
                            "winner": names[contest.turns[index]] if contest.turns else None,
                            "orders": [[names[order] for order in verdict.orders] for verdict in verdicts],
                            "reason": contest.reason(index + 1),
                            "reason_swapped": " | ".join(verdict.reasons[1] for verdict in verdicts),
                        }


def _signature(run: Run, figures: Json) -> str:
    prompts = figures["prompts"]
    version = f"@{prompts['version']}" if prompts["version"] else ""
    parts = {
        "evalkit": run.version,
        "prompts": f"{prompts['source']}{version}#{prompts['hash']}",
        "n": figures["n"],
        **figures["settings"],
        "rubric": figures["rubric"],
        "judge": "+".join(f"{j.model}#{f['id'][:8]}" for j, f in zip(run.study.spec.judge, run.judges, strict=False)),
    }
    return "|".join(f"{name}:{value}" for name, value in parts.items() if value not in (None, ""))
