"""A loop with a slow get_batch() of its own, like nanoGPT's: 800 samples and 51,200 tokens."""

import time

import torch
from torch import nn

model = nn.Sequential(nn.Embedding(64, 128), nn.Linear(128, 512), nn.GELU(), nn.Linear(512, 64))
opt = torch.optim.AdamW(model.parameters(), fused=True)


def get_batch():
    time.sleep(0.02)  # a cold memmap on a network disk
    return torch.randint(64, (8, 64))


for _ in range(100):
    x = get_batch()
    nn.functional.cross_entropy(model(x).flatten(0, 1), x.flatten()).backward()
    opt.step()
    opt.zero_grad()
