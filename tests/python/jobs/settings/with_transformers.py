"""A Trainer that saves every 5 of its 40 steps into `out`, and keeps only the latest."""

import json

import torch
import transformers

config = transformers.GPT2Config(vocab_size=32, n_positions=8, n_embd=8, n_layer=1, n_head=1)
model = transformers.GPT2LMHeadModel(config)
rows = [{"input_ids": row, "labels": row} for row in torch.randint(32, (80, 8))]
arguments = transformers.TrainingArguments(
    "out",
    num_train_epochs=1,
    per_device_train_batch_size=2,
    optim="adamw_torch",
    gradient_checkpointing=True,
    save_steps=5,
    save_total_limit=1,
    use_cpu=True,
    disable_tqdm=True,
)
trainer = transformers.Trainer(model, arguments, train_dataset=rows)
trainer.train()
trainer.save_model("final")
print(json.dumps({"fused": trainer.optimizer.defaults["fused"], "is_checkpointed": model.is_gradient_checkpointing}))
