# What `make demo` runs: is a fine-tune better than its base? Few prompts and short replies, for two cores and no key.
name: demo
arms:
  tuned: hf:HuggingFaceTB/SmolLM2-135M-Instruct
  base: {model: "hf:HuggingFaceTB/SmolLM2-135M", template: alpaca}
# So small a judge is likely to fail its exam, and then the references decide. SmolLM3-3B passes, but takes far longer.
judge: hf:HuggingFaceTB/SmolLM2-360M-Instruct
skip_unfit_judge: true
scores: false
sets:
  single:
    prompts: en/single
    lang: en
    only_lang: true
    limit: 40
    settings: {max_tokens: 160}
  chat:
    prompts: en/chat
    limit: 1
    settings: {temperature: 0.3, top_p: 0.9, min_p: 0.05, repeat_penalty: 1.05, seed: 1, max_tokens: 32}
