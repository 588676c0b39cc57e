"""A gate's report and its part of a model card."""

from dataclasses import dataclass

from evalkit.disk import write_json
from evalkit.gating import section as gate
from evalkit.gating.figures import GateFigures
from evalkit.judge.figures import JudgedFigures
from evalkit.render.markdown import Verbatim, render
from evalkit.replies.section import flagged_examples
from evalkit.report.caveats import caveats
from evalkit.report.layout import Layout
from evalkit.runs.folder import OutFolder


@dataclass(frozen=True)
class GateLayout(Layout):
    card_marker = "evalkit-gate"

    figures: GateFigures

    def conclusions(self) -> list[str]:
        return gate.verdict(self.figures)

    def caveats(self) -> list[str]:
        # A candidate with another tokenizer or template answers no prompts.
        return caveats(self.summary, all_were_asked=False)

    def report(self, out: OutFolder) -> str:
        manifest = gate.manifest(self.figures, self._target(), self.summary.judge, self.summary.version)
        write_json(out.results(self.run.name) / "MANIFEST.json", manifest)
        return render(
            "report/gate.md",
            name=self.summary.name,
            verdicts=self._verdicts(),
            modelfiles=gate.modelfile_blocks(self.figures),
            plot=self.link_to(out, "kl.svg", gate.size_against_kl(self.figures)),
            divergence=gate.divergence_section(self.figures),
            flagged={name: flagged_examples(j.replies, j.reason) for name, j in self.run.judgements.items()},
            page=self.link_to_replies(out),
            ending=self.ending(),
        )

    def card_section(self) -> str:
        return render("report/gate_card.md", verdicts=self._verdicts(), caveats=self.caveats())

    def _verdicts(self) -> Verbatim:
        return gate.verdicts_section(self.figures, self._target(), self.summary.judge)

    def _target(self) -> JudgedFigures | None:
        return next((figures.judged for figures in self.summary.sets.values()), None)
