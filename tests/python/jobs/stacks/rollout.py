"""It samples from the policy within each step. With `eval` it does so in eval mode, and `noloader` has no loader."""

import sys
import time

import torch
from torch import nn
from torch.utils.data import DataLoader

model = nn.Sequential(nn.Embedding(64, 128), nn.Linear(128, 512), nn.GELU(), nn.Linear(512, 64))
opt = torch.optim.AdamW(model.parameters(), fused=True)
use_eval, rollout_s, start = "eval" in sys.argv, 0, time.perf_counter()
prompts = torch.randint(64, (8 * 100, 4))
for seq in prompts.split(8) if "noloader" in sys.argv else DataLoader(prompts, 8):
    t = time.perf_counter()
    model.train(not use_eval)
    with torch.no_grad():
        for _ in range(32):  # sample 32 tokens from the policy
            seq = torch.cat([seq, model(seq)[:, -1].softmax(-1).multinomial(1)], 1)
    model.train()
    rollout_s += time.perf_counter() - t
    nn.functional.cross_entropy(model(seq[:, :-1]).flatten(0, 1), seq[:, 1:].flatten()).backward()
    opt.step()
    opt.zero_grad()
print(rollout_s / (time.perf_counter() - start))
