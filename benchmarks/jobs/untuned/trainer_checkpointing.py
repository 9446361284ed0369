"""Pre-train a tiny Llama on synthetic event logs with the Hugging Face Trainer."""

import math

import numpy as np
from datasets import Dataset
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments, set_seed

VOCAB, SEQ_LEN = 256, 64
set_seed(42)

# every event has four likely successors
successors = np.random.randint(0, VOCAB, (VOCAB, 4))
events = np.zeros((4000, SEQ_LEN), dtype=np.int64)
events[:, 0] = np.random.randint(0, VOCAB, len(events))
for t in range(1, SEQ_LEN):
    events[:, t] = successors[events[:, t - 1], np.random.randint(0, 4, len(events))]
splits = Dataset.from_dict({"input_ids": events, "labels": events}).train_test_split(test_size=64, seed=42)

config = LlamaConfig(
    vocab_size=VOCAB,
    hidden_size=128,
    intermediate_size=352,
    num_hidden_layers=4,
    num_attention_heads=4,
    max_position_embeddings=SEQ_LEN,
    use_cache=False,
)
model = LlamaForCausalLM(config)

args = TrainingArguments(
    output_dir="event-lm",
    max_steps=280,
    per_device_train_batch_size=6,
    gradient_accumulation_steps=2,
    gradient_checkpointing=True,
    learning_rate=2e-3,
    lr_scheduler_type="cosine",
    warmup_steps=20,
    weight_decay=0.01,
    logging_steps=20,
    eval_strategy="steps",
    eval_steps=100,
    save_steps=100,
    save_total_limit=1,
    report_to="none",
    use_cpu=True,
)
trainer = Trainer(model=model, args=args, train_dataset=splits["train"], eval_dataset=splits["test"])
result = trainer.train()
trainer.save_metrics("train", result.metrics)
trainer.save_model("event-lm/final")
print(f"perplexity: {math.exp(trainer.evaluate()['eval_loss']):.2f}")
