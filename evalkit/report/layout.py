"""What a study's report and a gate's have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from evalkit.disk import write_json, write_jsonl, write_text
from evalkit.judge.section import standing_section
from evalkit.render.markdown import Table, Verbatim, section
from evalkit.render.numbers import NONE, dollars
from evalkit.report.first_screen import FirstScreen
from evalkit.report.replies_page import replies_page
from evalkit.runs.folder import OutFolder
from evalkit.runs.summary import StoredRun, Summary
from evalkit.serialise import plain

INCOMPLETE = "This run is incomplete: the caveats say what is missing."


@dataclass(frozen=True)
class Layout(ABC):
    run: StoredRun

    @property
    def summary(self) -> Summary:
        return self.run.summary

    @abstractmethod
    def conclusions(self) -> list[str]: ...

    @abstractmethod
    def caveats(self) -> list[str]: ...

    @abstractmethod
    def report(self, out: OutFolder) -> str:
        """The Markdown. The files that it refers to are written on the way."""

    @abstractmethod
    def first_screen(self) -> FirstScreen: ...

    def verdict(self) -> list[str]:
        return self.conclusions() if self.summary.complete else [INCOMPLETE, *self.conclusions()]

    def write(self, out: OutFolder) -> Path:
        """The results and the report. Gives the report's path."""
        results = out.results(self.run.name)
        write_jsonl(results / "outputs.jsonl", self.run.output_rows())
        write_jsonl(results / "scores.jsonl", self.run.score_rows())
        write_json(
            results / "summary.json", plain(self.summary) | {"verdict": self.verdict(), "caveats": self.caveats()}
        )
        write_text(out.report(self.run.name), self.report(out))
        return out.report(self.run.name)

    def link_to(self, out: OutFolder, file: str, content: str | None) -> Verbatim | None:
        """Writes a file beside the report. With no content, an earlier run's is removed."""
        path = out.pages(self.run.name) / file
        if content is None:
            path.unlink(missing_ok=True)
            return None
        write_text(path, content)
        return Verbatim(quote(path.relative_to(out.report(self.run.name).parent).as_posix()))

    def link_to_replies(self, out: OutFolder) -> Verbatim | None:
        return self.link_to(out, "replies.html", replies_page(self.run) if self.run.replies else None)

    def method(self) -> Verbatim:
        return section("report/method.md", summary=self.summary)

    def ending(self) -> Verbatim:
        cost = self.summary.cost
        return section(
            "report/ending.md",
            judge=standing_section(self.summary.judge),
            arms=_arms(self.summary),
            method=self.method(),
            spending=_spending(self.summary),
            cost="an unknown amount" if cost.usd is None else dollars(cost.usd),
            caveats=self.caveats(),
        )


def _arms(summary: Summary) -> Table:
    rows = []
    for name, arm in summary.arms.items():
        options = ", ".join(f"{option}: {value}" for option, value in arm.options.items())
        rows.append([name, arm.model, options or NONE, arm.engine, arm.id if arm.verified else "unverified"])
    return Table(["Arm", "Model", "Options", "Engine", "Fingerprint"], rows)


def _spending(summary: Summary) -> Table:
    rows = [
        [spent.model, spent.calls, f"{spent.usage.input:,}", f"{spent.usage.output:,}", dollars(spent.usd)]
        for spent in summary.cost.models
    ]
    return Table(["API model", "Calls", "Tokens in", "Tokens out, with thinking", "Cost"], rows)
