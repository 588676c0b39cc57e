"""A study's report."""

from functools import cached_property

from evalkit.checkpoints import section as checkpoints
from evalkit.judge import section as judge
from evalkit.references import section as references
from evalkit.render.markdown import Table, Verbatim, blocks, folded, render, section
from evalkit.render.numbers import plural
from evalkit.replies import section as replies
from evalkit.report import differences, records, scoreboard
from evalkit.report.answer import Answer
from evalkit.report.caveats import caveats
from evalkit.report.findings import head_to_head, sentence
from evalkit.report.first_screen import FirstScreen, Remark, remark
from evalkit.report.layout import Layout
from evalkit.review import section as review
from evalkit.runs.folder import OutFolder
from evalkit.suites import section as suites

PLOT = "overview.svg"
_STANDOUTS = 3
BROKEN_MEANS = "A broken reply loops, is corrupt or empty, parrots the prompt, or is in the wrong language."


class StudyLayout(Layout):
    @cached_property
    def answer(self) -> Answer:
        return Answer(self.run)

    def conclusions(self) -> list[str]:
        return [*self.answer.sentences(), *filter(None, [self.answer.advice()])]

    def first_screen(self) -> FirstScreen:
        summary, found = self.summary, self.answer.findings
        remarks = [remark(one) for one in summary.stands_out[:_STANDOUTS]]
        if training := summary.checkpoints:
            remarks = [*map(Remark, checkpoints.findings(training)), *remarks]
            by_step = checkpoints.plot(training, summary.name)
            return FirstScreen(
                self.verdict(), checkpoints.table(training), by_step, remarks=remarks, legend=BROKEN_MEANS
            )
        plot = records.plot(found, summary.name, self.answer.arm)
        # One pair's record is in the answer already.
        pairs = head_to_head(found if len(found) > 1 else [])
        return FirstScreen(
            self.verdict(), scoreboard.overview(summary), plot, pairs, remarks, BROKEN_MEANS if summary.sets else ""
        )

    def caveats(self) -> list[str]:
        summary = self.summary
        found = [*caveats(summary), *references.caveats([figures.references for figures in summary.sets.values()])]
        return [*found, *checkpoints.caveats(summary.checkpoints)] if summary.checkpoints else found

    def report(self, out: OutFolder) -> str:
        screen, page = self.first_screen(), self.link_to_replies(out)
        return render(
            "report/study.md",
            name=self.summary.name,
            first_screen=screen.markdown(self.link_to(out, PLOT, screen.plot), page),
            page=page,
            details=blocks(
                folded("Every pair", self._pairs()),
                *(self._set(out, number, name, page) for number, name in enumerate(self.summary.sets, 1)),
                folded("Suites", suites.suites_section(self.summary.suites)),
            ),
            ending=self.ending(),
        )

    def _pairs(self) -> Table:
        rows = [
            [found.set, " ".join([sentence(found.ahead, [found]), *found.doubts()]), found.basis]
            for found in self.answer.findings
        ]
        return Table(["Prompts", "Result", "By"], rows if len(rows) > 1 else [])

    def _set(self, out: OutFolder, number: int, name: str, page: Verbatim | None) -> Verbatim:
        figures, judged, standing = self.summary.sets[name], self.run.judgements[name], self.summary.judge
        note = judge.note(standing, figures.judged.trusted) if figures.judged.rubric else ""
        # The scores of a judge that failed its exam are given once, and marked.
        heeded = figures.judged.trusted is not False
        by_turn = scoreboard.by_turn(figures, f"{self.summary.name}, {name}", heeded)
        details = section(
            "report/set.md",
            figures=figures,
            note=note,
            headline=scoreboard.headline(figures),
            in_language_scores=scoreboard.in_language_scores(figures),
            splits=blocks(differences.table(figures.differences, heeded), *scoreboard.splits(figures, heeded)),
            # Plots are numbered, because a set's name may not be a file's.
            turns_plot=self.link_to(out, f"turns-{number}.svg", by_turn),
            details=blocks(
                judge.head_to_head_section(figures.judged, standing),
                references.references_section(figures.references),
                review.review_section(figures.review, figures.replies.unit),
                Verbatim("### Flags"),
                replies.flags_section(figures.replies, judged.replies, judged.reason, page),
                judge.examples_section(judged, note, page) if heeded else Verbatim(""),
            ),
        )
        return folded(f"{name}: {plural(figures.replies.n, figures.replies.unit)}", details)
