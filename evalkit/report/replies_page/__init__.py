"""All replies side by side, as one HTML page. `data.py` gathers them, `filters.js` finds and `cards.js` draws them."""

from evalkit.detectors import FLAGS
from evalkit.render.markdown import render
from evalkit.render.numbers import label
from evalkit.report.replies_page.data import MISSING, WRONG_FACT, SetData
from evalkit.runs.summary import StoredRun


def replies_page(run: StoredRun) -> str:
    judge, figures = run.summary.judge, run.summary.sets
    data = {
        "flags": {flag: label(flag) for flag in (*FLAGS, WRONG_FACT, MISSING)},
        "judges": judge.models,
        "sets": [SetData(judged, figures[name].judged, judge).whole() for name, judged in run.judgements.items()],
    }
    return render("report/replies_page/page.html", title=run.name, data=data)
