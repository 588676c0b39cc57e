# Is v4 of a Welsh chat fine-tune better than v3, the stock model and a rival? Put your own models in place of me/...
#
#   evalkit run welsh-chat.yaml --dry-run
#   evalkit run welsh-chat.yaml
#   evalkit gate hf:me/cymraeg-v4 gguf:v4-Q8_0.gguf gguf:v4-Q6_K.gguf gguf:v4-Q4_K_M.gguf --lang cy
#   evalkit card welsh-chat.yaml README.md --arm v4 --gate gate
name: cymraeg-v4
arms:
  stock: {model: "hf:google/gemma-4-E4B-it", quantization: nf4}
  v3: {model: "hf:me/cymraeg-v3", quantization: nf4}
  v4: {model: "hf:me/cymraeg-v4", quantization: nf4}
  v4-sys: {model: "hf:me/cymraeg-v4", quantization: nf4, system: "Ateb yn Gymraeg."}
  rival: {model: "hf:them/cymraeg-7b", quantization: nf4}
judge: anthropic:claude-opus-5-6
baseline: v4
sets:
  welsh:
    prompts: cy/single
    arms: [stock, v3, v4, rival]
    settings: {temperature: 0, max_tokens: 400}
  english:
    prompts: en/single
    limit: 20
    arms: [stock, v3, v4, rival]
    settings: {temperature: 0, max_tokens: 400}
  chat:
    prompts: cy/chat
    settings: {temperature: 0.3, top_p: 0.9, min_p: 0.05, repeat_penalty: 1.05, seed: 1, max_tokens: 400}
