# A LoRA adapter over a vocabulary grown for Nepali, trained on Alpaca-style prompts. There is no judge:
# the flags show drift into Hindi, and bits per character compare the two tokenizers fairly.
#
#   evalkit run nepali-adapter.yaml
#   evalkit tokens hf:Qwen/Qwen3-4B hf:me/nepali-lora --text held-out.txt --english english.txt
#   evalkit card nepali-adapter.yaml README.md --arm tuned
name: nepali-adapter
arms:
  stock: hf:Qwen/Qwen3-4B
  tuned:
    model: hf:Qwen/Qwen3-4B
    # The adapter brings its tokenizer and its grown embeddings. Most models need no loader.
    adapters: [me/nepali-lora]
    loader: nepali_loader.py:load
    template: alpaca
baseline: stock
sets:
  single: ne/single
suites:
  texts: {held-out: held-out.txt}
