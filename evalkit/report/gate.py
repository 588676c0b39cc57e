"""A gate's report and its part of a model card."""

from dataclasses import dataclass

from evalkit.disk import write_json
from evalkit.gating import details, section
from evalkit.gating.figures import GateFigures
from evalkit.gating.manifest import manifest
from evalkit.gating.plot import drift_plot
from evalkit.gating.verdict import verdict
from evalkit.judge.figures import JudgedFigures
from evalkit.language.codes import language_name
from evalkit.render.markdown import Table, Verbatim, render, words_in_sight
from evalkit.replies.section import flagged_examples
from evalkit.report.caveats import caveats
from evalkit.report.first_screen import FirstScreen
from evalkit.report.layout import Layout
from evalkit.runs.folder import OutFolder

# The section shares a short card with the studies.
CARD_WORDS = 120


@dataclass(frozen=True)
class GateLayout(Layout):
    figures: GateFigures

    def conclusions(self) -> list[str]:
        return verdict(self.figures)

    def first_screen(self) -> FirstScreen:
        return FirstScreen(self.verdict(), section.overview(self.figures), drift_plot(self.figures, self.summary.name))

    def caveats(self) -> list[str]:
        # A candidate with another tokenizer or template answers no prompts.
        return caveats(self.summary, all_were_asked=False)

    def report(self, out: OutFolder) -> str:
        written = manifest(self.figures, self._judged(), self.summary.judge, self.summary.version)
        write_json(out.results(self.run.name) / "MANIFEST.json", written)
        page = self.link_to_replies(out)
        flagged = {
            lang: flagged_examples(judged.replies, judged.reason, page) for lang, judged in self.run.judgements.items()
        }
        return render(
            "report/gate.md",
            name=self.summary.name,
            sentences=self.verdict(),
            overview=section.overview(self.figures),
            legend=section.legend(self.figures),
            plot=self.link_to(out, "kl.svg", drift_plot(self.figures, self.summary.name)),
            modelfiles=section.modelfile_blocks(self.figures),
            details=self._details(),
            passages=details.worst_passages(self.figures),
            flagged={language_name(lang): table for lang, table in flagged.items() if table},
            page=page,
            ending=self.ending(),
        )

    def card_section(self) -> str:
        """With many candidates the table is folded, and with many causes those are too."""
        table, sentences = section.card_table(self.figures), self.verdict()
        if words_in_sight(self._card(sentences, table)) <= CARD_WORDS:
            return self._card(sentences, table)
        if words_in_sight(self._card(sentences, None)) <= CARD_WORDS:
            return self._card(sentences, None)
        return self._card(verdict(self.figures, names_only=True), None)

    def _card(self, sentences: list[str], table: Table | None) -> str:
        return render(
            "report/gate_card.md",
            sentences=sentences,
            table=table,
            overview=section.overview(self.figures),
            legend=section.legend(self.figures),
            details=self._details(),
            caveats=self.caveats(),
        )

    def _details(self) -> Verbatim:
        return details.details_section(self.figures, self._judged(), self.summary.judge)

    def _judged(self) -> dict[str, JudgedFigures]:
        """By set, each of which is named for its language."""
        return {lang: figures.judged for lang, figures in self.summary.sets.items()}
