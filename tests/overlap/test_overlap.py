import gzip
import json
import lzma
import pickle
import random
import unicodedata
from pathlib import Path

import numpy as np
import pytest

from evalkit.overlap import corpus, ngrams
from evalkit.overlap.scan import find_overlap
from evalkit.study import builtin
from evalkit.study.prompts import read_prompts
from tests.conftest import cli, cli_json, write
from tests.suites.tasks import task


@pytest.mark.parametrize("lang", ["cy", "hy", "ne"])
def test_overlap_finds_every_planted_item_and_no_other(lang, monkeypatch):
    import pyarrow.parquet

    monkeypatch.setattr(corpus, "BLOCK_BYTES", 2000)
    items = [item for item in read_prompts(builtin.prompt_sets()[f"{lang}/single"]) if not item.turns[0].context]
    chance = random.Random(0)
    planted, vocabulary = chance.sample(items, 16), [word for item in items for word in item.turns[0].prompt.split()]

    def documents(own):
        noise = [" ".join(chance.choices(vocabulary, k=40)) for _ in range(40)]
        respelt = (
            unicodedata.normalize("NFD", item.turns[0].prompt.upper()).replace("'", "’").replace(" ", "  ")
            for item in own
        )
        return noise + [f"{noise[0]} ({' '.join(text.splitlines())}) {noise[1]}" for text in respelt]

    write("corpus/a.txt", "\n".join(documents(planted[:4])))
    write(
        "corpus/b.jsonl.gz",
        gzip.compress("\n".join(json.dumps({"text": text}) for text in documents(planted[4:8])).encode()),
    )
    chats = [{"messages": [{"role": "user", "content": text}]} for text in documents(planted[8:12])]
    write("corpus/deep/c.json.xz", lzma.compress(json.dumps(chats).encode()))
    pyarrow.parquet.write_table(pyarrow.table({"text": documents(planted[12:])}), "corpus/d.parquet")
    found = cli_json("overlap", "corpus", "--against", f"{lang}/single", "-n", 13, "-n", 8)
    assert found["documents"] == 176
    assert {match["id"] for match in found["results"][0]["matches"]} == {item.id for item in planted}
    assert [result["documents"] for result in found["results"]] == [16, 16]


def test_overlap_matches_short_items_whole_and_not_across_documents():
    write("items.txt", "Beth yw rhif 3?\nun dau tri pedwar pump\n")
    write("c.txt", "Wel, BETH yw rhif 3, felly?\nbeth yw rhif\nun dau tri\npedwar pump\n")
    for items, name in (("items.txt", "1"), (task(), "mine/3")):
        (match,) = cli_json("overlap", "c.txt", "--against", items)["results"][0]["matches"][-1:]
        assert (match["id"], match["row"], match["passage"]) == (name, 1, "BETH yw rhif 3,")
    assert (
        "c.jsonl, line 2"
        in cli("overlap", write("c.jsonl", '{"text": "a"}\n{oops'), "--against", "items.txt", status=2).stderr
    )


@pytest.mark.parametrize("multiplier", [ngrams._MULTIPLIER, np.uint64(1)], ids=["hashed", "every hash collides"])
def test_overlap_agrees_with_a_plain_search(multiplier, monkeypatch):
    monkeypatch.setattr(ngrams, "_MULTIPLIER", multiplier)
    monkeypatch.setattr(ngrams, "_ITEMS_AT_ONCE", 7)
    monkeypatch.setattr(corpus, "BLOCK_BYTES", 500)
    chance = random.Random(0)

    def text(letters, longest):
        return " ".join(chance.choices(letters, k=chance.randint(1, longest)))

    items = [ngrams.TestItem(str(n), [text("abc", 9) for _ in range(n % 4)]) for n in range(60)]
    items.append(ngrams.TestItem("no words", ["?", "a b"]))
    documents = [text("abcx", 30) for _ in range(100)]
    found = find_overlap([Path(write("c.txt", "\n".join(documents)))], items, [5, 3], [])

    def first_run(item, size, document):
        runs = [own.split()[at : at + size] for own in item.texts for at in range(len(own.split()) - size + 1)]
        runs += [own.split() for own in item.texts[:1] if len(own.split()) < size]
        places = [(document.find(" ".join(run)), " ".join(run)) for run in runs]
        return min((place for place in places if place[0] >= 0), default=(0, None))[1]

    for result in found.results:
        expected, rows = [], set()
        for item in items:
            hits = [(row, run) for row, own in enumerate(documents, 1) if (run := first_run(item, result.n, own))]
            rows.update(row for row, _ in hits)
            if hits:
                expected.append((item.id, len(hits), *hits[0]))
        assert [(one.id, one.documents, one.first.row, one.first.passage) for one in result.matches] == expected
        assert result.documents == len(rows) > 0


def test_the_index_takes_a_few_bytes_for_each_run():
    chance = random.Random(0)
    items = [ngrams.TestItem(str(n), [" ".join(chance.choices("abcdefgh", k=62))]) for n in range(2000)]
    assert len(pickle.dumps(ngrams.Index(items, [13]))) < 25 * 2000 * 50
