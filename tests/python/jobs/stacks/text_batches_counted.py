"""Its loader repeats text prompts, as GRPO's does. The model gets 320 samples and 20,480 tokens."""

import torch
from torch import nn
from torch.utils.data import DataLoader

model = nn.Sequential(nn.Embedding(64, 128), nn.Linear(128, 512), nn.GELU(), nn.Linear(512, 64))
opt = torch.optim.AdamW(model.parameters(), fused=True)
# As GRPO-style trainers do: the loader repeats a batch of 8 prompts once per micro-batch; only the first copy is used.
order = [i for s in range(40) for _ in range(2) for i in range(8 * s, 8 * s + 8)]
loader = DataLoader([{"prompt": f"p{i}"} for i in range(320)], 8, sampler=order, collate_fn=lambda rows: rows)
for k, prompts in enumerate(loader):
    if k % 2 == 0:
        halves = torch.randint(64, (len(prompts), 64)).chunk(2)
    ids = halves[k % 2]
    model(ids).square().mean().backward()
    if k % 2:
        opt.step()
        opt.zero_grad()
