"""A real LoRA run of the 135M on Welsh, which goes on for far too long."""

import json
from pathlib import Path

from benchmarks.common import SMOL
from evalkit.study import builtin
from evalkit.study.prompts import read_prompts


def train(folder, checkpoints=10, every=8, held_out=96):
    """Writes `out` and `held-out.json` in the folder. It trains on so few prompts that it soon learns them by heart."""
    import peft
    import transformers

    turns = [item.turns[0] for item in read_prompts(builtin.prompt_sets()["cy/single"])]
    turns = [turn for turn in turns if turn.lang == "cy"]
    tested, taught = turns[1::4] + turns[2::4] + turns[3::4], turns[::4]
    rows = [{"instruction": turn.message, "input": "", "output": turn.reference} for turn in tested[:held_out]]
    Path(folder, "held-out.json").write_text(json.dumps(rows, ensure_ascii=False), "utf-8")

    transformers.set_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOL.format("135M"))
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOL.format("135M"), dtype="float32")
    model = peft.get_peft_model(model, peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear"))

    def example(turn):
        asked = [{"role": "user", "content": turn.message}]
        prompt = tokenizer.apply_chat_template(asked, add_generation_prompt=True)["input_ids"]
        answer = [*tokenizer.encode(turn.reference), tokenizer.eos_token_id]
        return {"input_ids": prompt + answer, "labels": [-100] * len(prompt) + answer}

    settings = transformers.TrainingArguments(
        Path(folder, "out"),
        max_steps=checkpoints * every,
        save_steps=every,
        logging_steps=every,
        per_device_train_batch_size=2,
        learning_rate=2e-3,
        lr_scheduler_type="constant",
        save_only_model=True,
        report_to=[],
        disable_tqdm=True,
    )
    transformers.Trainer(
        model,
        settings,
        train_dataset=list(map(example, taught)),
        data_collator=transformers.DataCollatorForSeq2Seq(tokenizer),
        processing_class=tokenizer,
    ).train()
