"""The sentences that open a report: the answer, what it rests on, and what to do."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from statistics import fmean

from evalkit.checkpoints import section as checkpoints
from evalkit.judge.exam import UNSTATED
from evalkit.language.codes import language_name
from evalkit.references.figures import ReferencePair
from evalkit.render.numbers import and_missing, listed, plural
from evalkit.report.findings import Basis, Finding, findings, sentence
from evalkit.runs.summary import StoredRun
from evalkit.stats.intervals import ALPHA
from evalkit.stats.pairs import units_needed
from evalkit.suites import section as suites

_RIVALS_TOLD = 3
_OTHER_SETS_TOLD = 2
# A new study that is to confirm a lead is sized to find this share of wins.
_CLEAR_SHARE = 0.75
_MANY_BROKEN = 0.25


class Answer:
    """From the side of one arm: the card's own, or the chosen checkpoint, or else the strongest."""

    def __init__(self, run: StoredRun, own: str | None = None, to_author: bool = True) -> None:
        self.run, self.summary, self.to_author = run, run.summary, to_author
        self.findings = [replace(found, to_author=to_author) for found in findings(self.summary)]
        self.arm = own or (self.summary.checkpoints and self.summary.checkpoints.best) or self._strongest()
        by_set = defaultdict(list)
        for found in self.findings:
            if self.arm in found.arms:
                by_set[found.set].append(found)
        # Where there are too many to tell, the closest rivals matter most.
        told = {
            name: sorted(found, key=lambda one: _share(one, self.arm))[:_RIVALS_TOLD] for name, found in by_set.items()
        }
        self.main, *self.others = sorted(told.values(), key=lambda found: self._is_minor(found[0])) or [[]]

    def _is_minor(self, found: Finding) -> tuple[bool, bool]:
        return found.pair.descriptive, self._is_english_check(found)

    def _is_english_check(self, found: Finding) -> bool:
        return found.set in self._english_checks

    @cached_property
    def _english_checks(self) -> list[str]:
        """The sets in English, in a study that is about another language."""
        if all(map(self._is_mostly_english, self.summary.sets)):
            return []
        return list(filter(self.run.is_english, self.summary.sets))

    def _is_mostly_english(self, set_name: str) -> bool:
        return fmean(turn.lang == "en" for item in self.run.study.sets[set_name].items for turn in item.turns) > 0.5

    def _strongest(self) -> str:
        if not self.findings:
            return next(iter(self.summary.arms))
        name = min(self.findings, key=self._is_minor).set
        shares = defaultdict(list)
        for found in self.findings:
            for arm in found.arms if found.set == name else ():
                shares[arm].append(_share(found, arm))
        return max(shares, key=lambda arm: fmean(shares[arm]))

    def sentences(self) -> list[str]:
        training = self.summary.checkpoints
        said = [checkpoints.choice(training, self.to_author)] if training else []
        if self.main:
            said.append(self._on_set(self.main))
            said += [*self._on_broken_replies(), *self._on_unrelated_pair()]
        elif self.summary.sets:
            said.append(self._alone())
        if training:
            said += checkpoints.english(training)
        others = [told for told in self.others if not (training and self._is_english_check(told[0]))]
        # Bad news comes first.
        others.sort(key=lambda told: not any(map(self._is_lost, told)))
        said += [self._on_set(told) for told in others if told[0].state != "too few"][:_OTHER_SETS_TOLD]
        said += suites.verdict(self.summary.suites)[: 1 if self.summary.sets else _RIVALS_TOLD]
        return said + list(self._basis())

    def _is_lost(self, found: Finding) -> bool:
        return found.pair.winner not in (None, self.arm)

    def _on_set(self, told: Sequence[Finding]) -> str:
        said, where = sentence(self.arm, told), f"On {told[0].set}, "
        if told is not self.main and self._is_english_check(told[0]):
            where = "But in English, " if any(map(self._is_lost, told)) else "In English, "
        elif not self.others:
            where = ""
        doubts = dict.fromkeys(doubt for found in told for doubt in found.doubts())
        return " ".join([where + said, *list(doubts)[:2]])

    def _on_broken_replies(self) -> list[str]:
        """Being the better of two is not being good."""
        arm = self.main[0].figures.replies.arms[self.arm]
        if arm.broken <= _MANY_BROKEN * arm.replies:
            return []
        return [f"{arm.broken:,} of the {arm.replies:,} replies of {self.arm} are broken."]

    def _on_unrelated_pair(self) -> list[str]:
        """As when a study compares two models with a system prompt, and two without."""
        told = {arm for found in self.main for arm in found.arms}
        apart = [found for found in self.findings if found.set == self.main[0].set and told.isdisjoint(found.arms)]
        spec = self.run.study.spec
        is_chosen = spec.pairs or spec.sets[self.main[0].set].pairs
        return [sentence(found.ahead, [found]) for found in apart[:1] if is_chosen]

    def _alone(self) -> str:
        """An arm that is compared with nothing."""
        arms = [found.replies.arms[self.arm] for found in self.summary.sets.values() if self.arm in found.replies.arms]
        replies, broken, missing = (
            sum(getattr(arm, name) for arm in arms) for name in ("replies", "broken", "missing")
        )
        return f"{self.arm} gave {plural(replies, 'reply')}{and_missing(missing)}, of which {broken:,} are broken."

    def _exam(self, trusted: bool) -> str:
        """Where the judge passed, or failed."""
        grades = self.summary.judge.exam.languages.items()
        names = [language_name(lang) for lang, grade in grades if grade.trusted is trusted and lang != UNSTATED]
        return f" in {listed(names)}" if names else ""

    def _basis(self) -> Iterator[str]:
        failed = self.summary.judge.models and self.summary.judge.trusted is False
        said = [f"The judge failed its exam{self._exam(False)}, so its opinion there is left out."] if failed else []
        told = [*self.main, *(found for other in self.others for found in other if found.state == "proven")]
        grounds: dict[Basis, str] = {}
        for found in told:
            grounds.setdefault(found.basis, self._ground(found))
        if grounds:
            said.append(f"This rests on {', and on '.join(grounds.values())}.")
        if self.main:
            said += self._second_opinions(self.main[0])
        if said:
            yield " ".join(said)

    def _ground(self, found: Finding) -> str:
        if found.basis == "judge" and not found.figures.judged.trusted:
            return "an AI judge that could not be tested enough to vouch for it"
        return {
            "people": "people's blind votes",
            "judge": f"an AI judge that passed its exam{self._exam(True)} (a test on planted bad answers)",
            "references": f"how much wording the replies share with {found.references}, which cannot see meaning",
            "flags": "counts of broken replies alone, which cannot say who writes better",
        }[found.basis]

    def _second_opinions(self, found: Finding) -> Iterator[str]:
        if not isinstance(pair := found.pair, ReferencePair):
            return
        if (judged := found.others.get("judge")) and not judged.winner:
            yield "The judge names no winner."
        likelier = pair.a if pair.predicted.wins > pair.predicted.losses else pair.b
        if pair.predicted.p is not None and pair.predicted.p <= ALPHA:
            count = max(pair.predicted.wins, pair.predicted.losses)
            also = "also " if likelier == found.ahead else ""
            yield f"{likelier} {also}predicts {count} of the {pair.predicted.n} references better, whatever it wrote."

    def advice(self) -> str:
        steps = list(self._steps())
        return " ".join(["What to do:", *steps]) if steps else ""

    def _steps(self) -> Iterator[str]:
        if not self.main:
            return
        # The closest rival decides.
        found, training = self.main[0], self.summary.checkpoints
        pair, unit = found.pair, found.figures.replies.unit
        tied = pair.ties / pair.n if pair.ties < pair.n else 0
        if found.state == "proven" and any(found.doubts()):
            yield f"Read some replies before you settle on {found.ahead}."
        elif found.state == "proven" and found.basis != "flags" and not training:
            is_mixed = any(one.pair.winner not in (None, found.ahead) for one in chain(*self.others))
            yield f"For {found.set} alone, choose {found.ahead}." if is_mixed else f"Choose {found.ahead}."
        elif found.state in ("leads", "too few"):
            size = max(2 * pair.n, units_needed(_CLEAR_SHARE, tied))
            yield f"Claim no win yet: on {plural(pair.n, unit)} this could be luck."
            yield f"Run one new study on {size:,} or more other {unit}s, and accept its answer."
        elif found.state == "level" and found.basis != "flags":
            yield "Claim no win, and choose on other grounds, such as size or speed."
            if pair.n_for_new_study and found.basis != "references":
                yield (
                    f"To look for a small difference, run one new study on {pair.n_for_new_study:,} other {unit}s: "
                    "topping this one up until a model wins finds false winners."
                )
        elif found.state == "blocked":
            yield "Mend what the caveats name, and run again."
        if found.figures.judged.trusted is False and self.summary.judge.models:
            yield "Before you call a model better, try a stronger judge, or ask a native speaker with 'evalkit review'."
        elif found.basis == "flags":
            yield "To learn which is better, add a judge, or a reference answer to each prompt."
        if any(self._is_lost(one) and self._is_english_check(one) for told in self.others for one in told):
            yield f"If English matters, {self.arm} is not ready: mix English into its training data, or train less."


def _share(found: Finding, arm: str) -> float:
    wins, ties, losses = found.record(arm)
    return (wins + ties / 2) / (wins + ties + losses) if found.pair.n else 0.5
