"""Fine-tunes a small GPT-2 on a text file with the stock Trainer, and prints what the model was really given."""

import json
import sys
import tempfile
from pathlib import Path

import torch
from transformers import (
    DataCollatorForLanguageModeling,
    GPT2Config,
    GPT2LMHeadModel,
    GPT2Tokenizer,
    Trainer,
    TrainingArguments,
)
from transformers_model import count_what_is_trained_on

torch.set_num_threads(1)
text = [line.strip() for line in Path(sys.argv[1]).read_text().splitlines() if len(line) > 40]
tokenizer = GPT2Tokenizer().train_new_from_iterator(text, vocab_size=300)
tokenizer.pad_token = tokenizer.eos_token
GPT2LMHeadModel(GPT2Config(vocab_size=len(tokenizer), n_embd=384, n_layer=3, n_head=4)).save_pretrained("base")
model = GPT2LMHeadModel.from_pretrained("base")
lines = [tokenizer(line) for line in text]
with tempfile.TemporaryDirectory() as output:
    # An epoch of 36 lines ends in the middle of an accumulation, and the run in the middle of an epoch.
    arguments = TrainingArguments(
        output, max_steps=6, per_device_train_batch_size=4, gradient_accumulation_steps=2, use_cpu=True,
        eval_strategy="steps", eval_steps=3, save_steps=6, save_only_model=True, report_to="none", disable_tqdm=True,
    )  # fmt: skip
    collator = DataCollatorForLanguageModeling(tokenizer, mlm=False)
    trainer = Trainer(model, arguments, collator, train_dataset=lines[:36], eval_dataset=lines[36:38])
    truth = count_what_is_trained_on(trainer)
    result = trainer.train()
print(json.dumps({**truth, "steps": result.global_step, "wall_s": result.metrics["train_runtime"]}))
