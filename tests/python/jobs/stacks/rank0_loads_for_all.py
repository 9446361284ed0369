"""One of two ranks loads for both, as under accelerate's dispatch_batches. With `sharded`, each loads its half."""

import sys
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Costly(Dataset):  # every sample costs the same 3 ms of CPU
    def __len__(self):
        return 16 * 40

    def __getitem__(self, i):
        end = time.process_time() + 0.003
        while time.process_time() < end:
            pass
        return torch.randn(256)


dist.init_process_group("gloo")
rank = dist.get_rank()
model = nn.parallel.DistributedDataParallel(nn.Linear(256, 256))
opt = torch.optim.SGD(model.parameters(), 1e-3)
sharded = "sharded" in sys.argv  # the fix: each rank loads its own half
batches = iter(DataLoader(Costly(), 8 if sharded else 16)) if sharded or rank == 0 else None
for _ in range(40):
    x = next(batches) if batches else torch.empty(16, 256)
    if not sharded:
        dist.broadcast(x, 0)
        x = x.chunk(2)[rank]  # what accelerate's dispatch_batches does
    model(x).square().mean().backward()
    opt.step()
    opt.zero_grad()
dist.destroy_process_group()
