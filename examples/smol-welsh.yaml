# The run in the README: two small English models in Welsh, with no judge.
name: smol-welsh
arms:
  360M: hf:HuggingFaceTB/SmolLM2-360M-Instruct
  135M: hf:HuggingFaceTB/SmolLM2-135M-Instruct
sets:
  welsh:
    prompts: cy/single
    settings: {max_tokens: 128}
