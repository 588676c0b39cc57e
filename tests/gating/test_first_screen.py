"""What a reader sees first, from planted figures and from planted replies."""

import json
import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from evalkit.calls import Reply
from evalkit.gating import details, rules, section
from evalkit.gating.figures import Candidate, CorpusFigures, GatedModel, GateFigures, ReplyCounts
from evalkit.gating.plot import drift_plot
from evalkit.gating.record import Limits
from evalkit.gating.verdict import verdict
from evalkit.judge.standing import standing
from evalkit.models.local.backend import Local
from evalkit.report import GateLayout
from evalkit.runs.folder import OutFolder, last_run
from evalkit.stats.intervals import Estimate
from evalkit.store import Store
from tests.conftest import cli, read, write

LIMITS = Limits(kl=0.05, margin=0.1)
LONG = "cymraeg-gemma-4-e4b-instruct-v4-imatrix-2027-01"


def counted(replies, broken=0):
    return ReplyCounts(replies, broken, dict.fromkeys(rules.GATED_FLAGS, 0) | {"corrupt": broken})


def model(arm, megabytes, broken=0):
    by_lang = {"cy": counted(132, broken), "en": counted(31), "fr": counted(2)}
    counts = counted(165, broken).counts
    return GatedModel(arm, f"gguf:{arm}", int(megabytes * 1e6), [], 165, counts, by_lang, counted(12, broken))


def candidate(arm, megabytes, kl, changed=0.02, broken=0, mismatch=None):
    def corpus(kl):
        return CorpusFigures(Estimate(kl, kl * 0.8, kl * 1.25, 40), kl * 9, 1 - changed, tiny_loss, 9000, [])

    tiny_loss = Estimate(-1e-7, -2e-7, 1e-7, 40)
    corpora = {"Welsh": corpus(kl), "English": corpus(kl / 2)}
    changes = {"corrupt": rules.FlagChange(broken, 0, 0.5**broken * 8)}
    objections = [rules.on_mismatch(mismatch)] if mismatch else []
    objections += [*rules.on_kl({name: found.kl for name, found in corpora.items()}, LIMITS), *rules.on_flags(changes)]
    outcome, reasons = rules.decide(objections, was_judged=False)
    return Candidate(
        **vars(model(arm, megabytes, broken)),
        verdict=outcome,
        passed=outcome == "pass",
        reasons=reasons,
        objection=next((found for found in objections if found.verdict == outcome), None),
        mismatches=[mismatch] if mismatch else [],
        notes=[],
        modelfile=None,
        kl_measured=True,
        kl=kl,
        same_top_token=1 - changed,
        corpora=corpora,
        flag_changes=changes,
        judge=None,
    )


def gate(*candidates):
    return GateFigures(LIMITS, True, ["Welsh", "English"], model("F16", 15000), list(candidates))


USUAL = gate(
    candidate("Q8_0", 8000, 0.001),
    candidate("Q4_K_M", 5300, 0.048, 0.09),
    candidate("Q2_K", 4400, 0.45, 0.31, broken=9),
)
EIGHT = gate(
    candidate(f"{LONG}-Q8_0", 8000, 0, 0),
    candidate(f"{LONG}-Q6_K", 6200, 0.006, 0.03),
    candidate(f"{LONG}-Q4_K_M", 5301, 0.048, 0.09),
    candidate(f"{LONG}-Q4_K_S", 5300, 0.03, 0.08, broken=2),
    candidate(f"{LONG}-Q4_0", 5300, 0.03, 0.08, broken=9),
    candidate(f"{LONG}-{LONG}-IQ4_NL", 5299, 0.03, mismatch="the chat template differs: it writes 'a', not 'b'"),
    candidate(f"{LONG}-Q3_K", 4800, 0.12, 0.16),
    candidate(f"{LONG}-Q2_K", 4400, 0.45, 0.31),
)


def in_sight(markdown):
    return re.sub(r"</summary>.*?</details>|<!--.*?-->", "", markdown, flags=re.S)


def words(markdown):
    return [word for word in in_sight(markdown).split() if re.search(r"\w", word)]


def test_the_sentences_say_what_to_ship_and_what_to_do():
    assert verdict(USUAL) == [
        "Ship Q8_0 (close enough to F16 in Welsh: 2% of next-token choices change).",
        "Do not ship Q2_K (Welsh drifts too far: 31% of next-token choices change).",
        "Hold back Q4_K_M (Welsh may drift too far: rerun with more --text).",
    ]


def test_candidates_with_one_cause_are_named_together():
    ship, do_not, hold = (sentence.replace(f"{LONG}-", "") for sentence in verdict(EIGHT))
    assert "Q8_0 and Q6_K (" in ship
    assert do_not == (
        "Do not ship Q4_0 (clearly more corrupt replies), or IQ4_NL (the chat template differs), or "
        "Q3_K and Q2_K (Welsh drifts too far: 16% to 31% of next-token choices change)."
    )
    assert "Q4_K_S (more corrupt replies, perhaps by chance: read them, or rerun with more --prompts)" in hold


def test_more_text_is_not_advised_for_english_which_it_would_not_change():
    _, english = rules.on_kl({"Welsh": None, "English": None}, LIMITS)
    assert "--text" not in english.remedy


def test_the_table_has_a_true_heading_for_each_count_and_no_empty_column():
    table = section.overview(USUAL)
    assert dict(zip(table.header, table.rows[-1], strict=True)) == {
        "Model": "Q2_K",
        "Size": "4.40 GB",
        "Verdict": "fail",
        "Drift: Welsh": "9×",
        "Drift: English": "4.5×",
        "Broken: Welsh": "9/132",
        "Broken: English": "0/31",
        "Broken: corruption-prone prompts": "9/12",
    }
    french = replace(USUAL, reference=replace(USUAL.reference, by_lang={"fr": counted(2, 1)}))
    assert "Broken: other languages" in section.overview(french).header


def test_no_figure_is_a_signed_zero():
    text = details.details_section(EIGHT, {}, standing((), [], [])).source
    assert "under 0.0001" in text and not re.search(r"[−+]0(\.0+)?(?![.\d])", text)


def test_the_plot_names_its_study_its_texts_and_every_file():
    texts = ["".join(text.itertext()) for text in ElementTree.fromstring(drift_plot(EIGHT, "v4")).findall("{*}text")]
    named = ["v4: drift from F16", "Welsh: 9,000 tokens of held-out text", "← better", "5.30 GB · inconclusive"]
    assert set(named) <= set(texts)
    assert all(any(text.endswith(model.arm.rpartition("-")[2]) for text in texts) for model in EIGHT.candidates)


def test_no_text_in_the_plot_overlaps_or_is_cut_off(page):
    page.set_viewport_size({"width": 800, "height": 800})
    page.set_content(drift_plot(EIGHT, LONG))
    boxes = page.evaluate("[...document.querySelectorAll('text')].map(t => t.getBBox()).map(b => [b.x, b.y, b.width])")
    assert all(0 < x < x + width < 760 for x, _, width in boxes)
    for place, (x, y, width) in enumerate(boxes):
        assert not any(abs(y - b) < 12 and x < a + w and a < x + width for a, b, w in boxes[:place])


@pytest.fixture
def spoilt_english(llama, monkeypatch):
    """Two copies of one model, the second of which corrupts every reply to a prompt about a bridge."""
    serve = Local.serve

    def spoilt(self, feed):
        for call, result in serve(self, feed):
            if isinstance(result, Reply):
                corrupt = self.spec.context and "bridge" in call.request.prompt[0].content
                result = Reply("12" + " \ufffd 34" * bool(corrupt), "stop")
            yield call, result

    monkeypatch.setattr(Local, "serve", spoilt)
    return f"source=hf:{llama}", "copy=" + json.dumps({"model": f"hf:{llama}", "context": 999})


def test_replies_are_counted_under_the_language_that_was_asked_for(spoilt_english):
    rows = [{"prompt": f"Ìbéèrè {number}?"} for number in range(5)]
    rows += [{"prompt": f"bridge {number}", "lang": "en", "category": "Corruption"} for number in range(2)]
    prompts = write("prompts.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    printed = cli("gate", *spoilt_english, "--lang", "yo", "--prompts", prompts, "--max-tokens", 1, status=4).stdout
    assert printed.startswith("Hold back copy (more corrupt replies")
    (found,) = json.loads(read("results/gate/summary.json"))["gate"]["candidates"]
    counts = {lang: (own["broken"], own["replies"]) for lang, own in found["by_lang"].items()}
    assert counts == {"yo": (0, 5), "en": (2, 22)}
    assert (found["corruption_prone"]["counts"]["corrupt"], found["counts"]["corrupt"]) == (2, 2)
    cli("card", "gate", "README.md")
    for page in map(in_sight, (read("reports/gate.md"), read("README.md"))):
        assert f"| 0/5 | 2/22 | 2/{found['corruption_prone']['replies']} |" in page
        assert not re.search(r"\b(KL|nats)\b", page + printed)


def test_english_counts_are_never_shown_as_the_target_languages(spoilt_english):
    text = write("yo.txt", "".join(f"Ọjọ́ {number} ni a ó lọ sí ọjà.\n" for number in range(6)))
    printed = cli("gate", *spoilt_english, "--lang", "yo", "--text", text, "--limit", 3, "--max-tokens", 1).stdout
    for shown in (printed, in_sight(read("reports/gate.md"))):
        assert "Broken: English" in shown and "Broken: Yoruba" not in shown
        assert "Drift: Yoruba" in shown and "No replies in Yoruba were checked" in shown

    run = last_run(Store(OutFolder(Path()).store), "gate")
    faults = (candidate(f"q{n}", 1, 0, mismatch=f"fault number {n} is one of many here") for n in range(30))
    cards = [GateLayout(run, figures).card_section() for figures in (USUAL, EIGHT, gate(*faults))]
    assert all(len(words(card)) <= 120 and card.startswith("**") and "\n#" not in card for card in cards)
    assert "| 31% | 9/132 | 0/31 | 9/12 |" in in_sight(cards[0]) and "drifts too far" in in_sight(cards[1])
