"""Fine-tunes distilgpt2 on a text file with the stock Trainer, and prints what the model was really given."""

import json
import sys
import tempfile
from pathlib import Path

from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DataCollatorForLanguageModeling,
    Trainer,
    TrainingArguments,
)
from transformers_model import count_what_is_trained_on

tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
tokenizer.pad_token = tokenizer.eos_token
model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
lines = [tokenizer(line.strip()) for line in Path(sys.argv[1]).read_text().splitlines() if len(line) > 40]
with tempfile.TemporaryDirectory() as output:
    # An epoch of 18 lines ends in the middle of an accumulation, and the run in the middle of an epoch.
    arguments = TrainingArguments(
        output, max_steps=6, per_device_train_batch_size=2, gradient_accumulation_steps=2, use_cpu=True,
        eval_strategy="steps", eval_steps=3, save_steps=6, save_only_model=True, report_to="none", disable_tqdm=True,
    )  # fmt: skip
    collator = DataCollatorForLanguageModeling(tokenizer, mlm=False)
    trainer = Trainer(model, arguments, collator, train_dataset=lines[:18], eval_dataset=lines[18:30])
    truth = count_what_is_trained_on(trainer)
    result = trainer.train()
print(json.dumps({**truth, "steps": result.global_step, "wall_s": result.metrics["train_runtime"]}))
