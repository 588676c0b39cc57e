# What `make demo` runs: a few prompts and short replies, so that it finishes on two cores with no key.
name: demo
arms:
  135M: hf:HuggingFaceTB/SmolLM2-135M-Instruct
  360M: hf:HuggingFaceTB/SmolLM2-360M-Instruct
judge: hf:HuggingFaceTB/SmolLM2-1.7B-Instruct
sets:
  single:
    prompts: en/single
    limit: 12
    settings: {max_tokens: 64}
  chat:
    prompts: en/chat
    limit: 1
    settings: {temperature: 0.3, top_p: 0.9, min_p: 0.05, repeat_penalty: 1.05, seed: 1, max_tokens: 32}
