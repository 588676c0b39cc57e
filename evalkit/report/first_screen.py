"""What the terminal, a notebook, the report and the card all open with."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

from evalkit.language.codes import language_name
from evalkit.render.markdown import Table, Verbatim, section
from evalkit.replies.section import FAULTS_IN_WORDS, fragment
from evalkit.runs.standouts import JUDGED_WORSE, WRONG_FACT, Standout
from evalkit.text import printable

_NO_TABLE = Table([], [])


@dataclass(frozen=True)
class Remark:
    text: str
    example: str = ""
    # Where the example is, on the replies page.
    fragment: str = ""


@dataclass(frozen=True)
class FirstScreen:
    answer: Sequence[str]
    scoreboard: Table = _NO_TABLE
    # SVG
    plot: str | None = None
    # What the plot shows, for where it cannot be.
    instead_of_plot: Table = _NO_TABLE
    remarks: Sequence[Remark] = ()
    # Under the scoreboard.
    legend: str = ""

    def markdown(self, plot: Verbatim | None, page: Verbatim | None) -> Verbatim:
        """With the addresses of the plot and of the replies page, where there are any."""
        return section(
            "report/first_screen.md", screen=self, plot=plot, remarks=remarks_in_markdown(self.remarks, page)
        )

    def plain(self) -> str:
        """For a terminal."""
        remarks = [printable(f"- {one.text} {one.example}".strip()) for one in self.remarks]
        parts = [
            "\n".join(map(printable, self.answer)),
            f"{self.scoreboard.plain()}\n{self.legend}".rstrip() if self.scoreboard else "",
            self.instead_of_plot.plain() if self.instead_of_plot else "",
            "\n".join(["What stands out:", *remarks]) if remarks else "",
        ]
        return "\n\n".join(filter(None, parts))

    def with_plot_inline(self) -> Verbatim:
        address = f"data:image/svg+xml;base64,{base64.b64encode(self.plot.encode()).decode()}" if self.plot else ""
        return self.markdown(Verbatim(address), None)


def remarks_in_markdown(remarks: Sequence[Remark], page: Verbatim | None) -> Verbatim:
    links = [Verbatim(f"{page.source}#{one.fragment}" if page and one.fragment else "") for one in remarks]
    return section("report/remarks.md", remarks=list(zip(remarks, links, strict=True)))


def remark(found: Standout) -> Remark:
    worse, better, example = found.worse, found.better, found.example
    where = f"On {found.set}"
    if found.by == "lang":
        where += f", when asked for {language_name(found.group or '')}"
    elif found.by:
        where += f", in the “{found.group}” {'turns' if found.by == 'kind' else 'prompts'}"
    if found.fault == JUDGED_WORSE:
        what = f"it lost {worse.count} and won {better.count} of {worse.of}"
    else:
        fault = "miss the expected fact" if found.fault == WRONG_FACT else FAULTS_IN_WORDS[found.fault]
        what = f"{worse.count:,} of its {worse.of:,} replies {fault}, against {better.count:,} of {better.arm}'s"
    return Remark(
        f"{where}, {worse.arm} is worse than {better.arm}: {what}.",
        f"Asked “{example.prompt}”, it wrote “{example.reply}”",
        fragment(found.set, example.id, example.turn),
    )
