import transformers

from tests.conftest import cli, cli_json, write


def test_tokens_counts_words_in_any_script_for_both_kinds_of_tokenizer(smol, smol_f16):
    texts = ["नेपालको राजधानी", "mae'n braf, ինչպե՞ս"], ["capital of Nepal", "it is fine, how"]
    files = [write(name, "\n".join(lines)) for name, lines in zip(("own.txt", "en.txt"), texts, strict=True)]
    found = cli_json("tokens", f"hf:{smol}", f"gguf:{smol_f16}", "--text", files[0], "--english", files[1])
    own, english = (sum(map(len, transformers.AutoTokenizer.from_pretrained(smol)(lines).input_ids)) for lines in texts)
    for row in found[::2]:
        assert (row["words"], row["tokens_per_word"], row["ratio_to_english"]) == (5, own / 5, own / english)
    assert (
        "Parallel text"
        in cli("tokens", f"hf:{smol}", "--text", files[0], "--english", write("x.txt", "one"), status=2).stderr
    )
