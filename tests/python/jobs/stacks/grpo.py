"""TRL's GRPO on the model of small_language_model.py. It prints what the model generated and was trained on."""

import json
import time

import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer


def brevity(completions, **columns):
    time.sleep(0.01)
    return [-float(len(text)) for text in completions]


arguments = GRPOConfig(
    "out", max_steps=8, per_device_train_batch_size=4, gradient_accumulation_steps=2, steps_per_generation=4,
    num_generations=4, max_completion_length=48, beta=0.1, bf16=False, gradient_checkpointing=False, use_cpu=True,
    save_strategy="no", report_to="none", disable_tqdm=True,
)  # fmt: skip
prompts = Dataset.from_dict({"prompt": 16 * ["the License", "You may", "any part of", "a copy"]})
trainer = GRPOTrainer("model", brevity, arguments, train_dataset=prompts)
truth = {"samples": 0, "tokens": 0, "generated_tokens": 0}


def count(model, args, kwargs):
    if torch.is_grad_enabled():
        truth["samples"] += len(kwargs["input_ids"])
        truth["tokens"] += kwargs["input_ids"].numel()
    elif kwargs.get("use_cache"):
        truth["generated_tokens"] += len(kwargs["input_ids"])


trainer.model.register_forward_pre_hook(count, with_kwargs=True)
trainer.train()
print(json.dumps(truth))
