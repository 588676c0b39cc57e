# What `make demo` runs: is a fine-tune better than its base? Few prompts and short replies, for two cores and no key.
name: demo
arms:
  tuned: hf:HuggingFaceTB/SmolLM2-135M-Instruct
  base: {model: "hf:HuggingFaceTB/SmolLM2-135M", template: alpaca}
judge: {model: "hf:HuggingFaceTB/SmolLM2-1.7B-Instruct", dtype: bfloat16}
skip_unfit_judge: true
scores: false
# The judge's cache grows with this.
batch_size: 3
sets:
  single:
    prompts: en/single
    lang: en
    only_lang: true
    limit: 12
    settings: {max_tokens: 48}
  chat:
    prompts: en/chat
    limit: 1
    settings: {temperature: 0.3, top_p: 0.9, min_p: 0.05, repeat_penalty: 1.05, seed: 1, max_tokens: 16}
