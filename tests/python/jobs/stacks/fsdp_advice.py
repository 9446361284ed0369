"""FSDP on two ranks, with so little work that they mostly wait for each other. The argument is fsdp1 or fsdp2."""

import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy

dist.init_process_group("gloo")
model = nn.Sequential(*[nn.Linear(512, 512) for _ in range(4)])
if sys.argv[1] == "fsdp1":
    policy = ModuleWrapPolicy([nn.Linear])
    model = FullyShardedDataParallel(model, auto_wrap_policy=policy, device_id=torch.device("cpu"))
else:
    mesh = init_device_mesh("cpu", (2,))
    for m in [*model, model]:
        fully_shard(m, mesh=mesh)
opt = torch.optim.SGD(model.parameters(), 1e-3)
for _ in range(50):
    model(torch.randn(32, 512)).square().mean().backward()
    opt.step()
    opt.zero_grad()
dist.destroy_process_group()
