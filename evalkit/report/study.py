"""A study's report and its part of a model card."""

from evalkit.checkpoints import section as checkpoints
from evalkit.judge import section as judge
from evalkit.judge import verdict as judges_verdict
from evalkit.references import section as references
from evalkit.render.markdown import Verbatim, blocks, render, section
from evalkit.render.numbers import plural
from evalkit.replies import section as replies
from evalkit.report import differences, scoreboard
from evalkit.report.caveats import caveats
from evalkit.report.layout import Layout
from evalkit.report.metadata import model_index_results
from evalkit.review import section as review
from evalkit.runs.folder import OutFolder
from evalkit.suites import section as suites


class StudyLayout(Layout):
    card_marker = "evalkit"

    def conclusions(self) -> list[str]:
        standing, sentences = self.summary.judge, []
        if training := self.summary.checkpoints:
            sentences += [checkpoints.choice(training), *checkpoints.findings(training)]
        if standing.models:
            sentences.append(judges_verdict.standing_in_words(standing))
        for name, figures in self.summary.sets.items():
            sentences += judges_verdict.pairs_in_words(name, figures.replies, figures.judged)
            sentences += references.verdict(name, figures.replies, figures.references, figures.judged.pairs)
            sentences.append(replies.verdict(name, figures.replies))
            if figures.review:
                sentences += review.verdict(name, figures.review)
        sentences += judges_verdict.advice(figures.judged for figures in self.summary.sets.values())
        return sentences + suites.verdict(self.summary.suites)

    def caveats(self) -> list[str]:
        sets = [figures.references for figures in self.summary.sets.values()]
        return [
            *caveats(self.summary),
            *references.caveats(sets),
            *(checkpoints.caveats(self.summary.checkpoints) if self.summary.checkpoints else ()),
        ]

    def report(self, out: OutFolder) -> str:
        return render(
            "report/study.md",
            name=self.summary.name,
            verdict=self.verdict(),
            page=self.link_to_replies(out),
            sets=blocks(
                self._checkpoints(out),
                *(self._set(out, number, name) for number, name in enumerate(self.summary.sets, 1)),
            ),
            suites=suites.suites_section(self.summary.suites),
            ending=self.ending(),
        )

    def _checkpoints(self, out: OutFolder) -> Verbatim:
        figures = self.summary.checkpoints
        link = self.link_to(out, "checkpoints.svg", checkpoints.plot(figures, self.summary.name) if figures else None)
        if not (figures and link):
            return Verbatim("")
        return blocks(Verbatim(f"![Results by step]({link.source})"), checkpoints.table(figures))

    def _set(self, out: OutFolder, number: int, name: str) -> Verbatim:
        figures, judged, standing = self.summary.sets[name], self.run.judgements[name], self.summary.judge
        note = judge.note(standing, figures.judged.trusted) if figures.judged.rubric else ""
        return section(
            "report/set.md",
            name=name,
            size=plural(figures.replies.n, figures.replies.unit),
            figures=figures,
            note=note,
            headline=scoreboard.headline(figures),
            in_language_scores=scoreboard.in_language_scores(figures),
            splits=blocks(*scoreboard.splits(figures)),
            head_to_head=judge.head_to_head_section(figures.judged, standing),
            # Plots are numbered, because a set's name may not be a file's.
            turns_plot=self.link_to(out, f"turns-{number}.svg", scoreboard.by_turn(figures, note)),
            differences_plot=self.link_to(
                out, f"differences-{number}.svg", differences.plot(figures.differences, note)
            ),
            differences=differences.table(figures.differences),
            details=blocks(
                references.references_section(figures.references),
                review.review_section(figures.review, figures.replies.unit),
                replies.flags_section(figures.replies, judged.replies, judged.reason),
                judge.examples_section(judged, note),
            ),
        )

    def card_section(self) -> str:
        return render(
            "report/card.md",
            summary=self.summary,
            verdict=self.verdict(),
            sets=blocks(*map(self._set_in_card, self.summary.sets)),
            suites=suites.suites_section(self.summary.suites),
            method=self.method(),
            caveats=self.caveats(),
        )

    def _set_in_card(self, name: str) -> Verbatim:
        """Without the figures of a judge that failed its controls."""
        figures = self.summary.sets[name]
        judged = figures.judged.trusted is not False
        tables, folded = [scoreboard.headline(figures, judged)], scoreboard.splits(figures, judged)
        if judged:
            tables.append(judge.pairs(figures.judged))
            folded += [judge.pairs_by_category(figures.judged), judge.pairs_by_turn(figures.judged)]
        return section(
            "report/card_set.md",
            name=name,
            size=plural(figures.replies.n, figures.replies.unit),
            note=judge.note(self.summary.judge, figures.judged.trusted) if judged else "",
            tables=blocks(*tables, references.tables(figures.references)),
            votes=review.pairs(figures.review) if figures.review else None,
            folded=blocks(*folded),
        )

    def card_metadata(self, arm: str | None) -> list[dict[str, object]]:
        return model_index_results(self.summary, arm)
