"""Convolutions and matrix products in float32, with PyTorch's defaults. It saves what the settings were."""

import time

import figures
import torch
from backend import DEVICE, choose
from torch import nn
from training import WIDTH, mlp

CHANNELS, SIZE, BATCH = choose(gpu=(128, 32, 256), cpu=(2, 4, 2))

torch.manual_seed(0)
convolutions = [nn.Conv2d(3 if i == 0 else CHANNELS, CHANNELS, 3, padding=1) for i in range(4)]
model = nn.Sequential(*convolutions, nn.Flatten(), nn.Unflatten(1, (-1, WIDTH)), mlp()).to(DEVICE)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
dtypes = set()
convolutions[0].register_forward_hook(lambda module, inputs, output: dtypes.add(str(output.dtype)))
batch = torch.randn(BATCH, 3, SIZE, SIZE)
for images in torch.utils.data.DataLoader([batch] * choose(gpu=100, cpu=20), batch_size=None):
    optimizer.zero_grad()
    (model(images.to(DEVICE, non_blocking=True)) - 1).square().mean().backward()
    optimizer.step()
    time.sleep(choose(gpu=0, cpu=0.1))  # So that a rehearsal has nothing to try.
figures.save(
    dtypes=sorted(dtypes), is_pinned=choose(gpu=images.is_pinned, cpu=bool)(), fused=optimizer.defaults["fused"]
)
